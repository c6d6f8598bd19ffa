// Package reports answers auditors. It joins the audit log, which has no text, with the summaries and names that the approver service can open.
package reports

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/quota"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/store/roster"
)

// Each report under way holds some thousand calls, and keeps the store reading.
const (
	reportsPerCaller = 2
	reportsPerTenant = 4
	reportsInAll     = 8
)

// catchUpTime is how long a report waits for the audit log to cover what has happened.
const catchUpTime = 2 * time.Second

// Options are what a Reporter needs.
type Options struct {
	Audit   *auditlog.Log
	Intents *intents.Store
	People  *roster.Roster
	Notes   *notes.Notebook
}

// A Reporter is safe for concurrent use.
type Reporter struct {
	opts        Options
	directories *lru.Cache[string, *Directory]
	underWay    quota.Nested
	allUnderWay quota.Quota[struct{}]
}

// New returns a reporter.
func New(opts Options) *Reporter {
	return &Reporter{opts: opts, directories: log.NewCache[string, *Directory](cachedDirectories)}
}

func (r *Reporter) refuse(viewer intent.Principal, code intent.Code, message string) error {
	r.opts.Notes.Note(entry.Refusal(entry.AccessRefused, viewer, code))
	return intent.Refuse(code, "%s", message)
}

// Admit refuses anybody but an auditor, and audits that.
func (r *Reporter) Admit(viewer intent.Principal) error {
	if viewer.Has(intent.RoleAudit) {
		return nil
	}
	return r.refuse(viewer, intent.CodeMissingRole, "Reading the audit log takes the role "+intent.RoleAudit+".")
}

// begin admits an auditor in person, so that no agent that acts for one reads every call of the tenant.
func (r *Reporter) begin(viewer intent.Principal) (end func(), err error) {
	if err := r.Admit(viewer); err != nil {
		return nil, err
	}
	if refusal := intent.AsRefusal(viewer.InPerson()); refusal != nil {
		return nil, r.refuse(viewer, refusal.Code, "A report is for an auditor in person, and this token is not from one of the issuer's approver_clients, or not a person's. Run nodgate login.")
	}
	if end = r.underWay.Take(viewer, 1, reportsPerCaller, reportsPerTenant); end != nil {
		end = quota.Both(end, r.allUnderWay.Take(struct{}{}, 1, reportsInAll))
	}
	if end == nil {
		return nil, intent.Refuse(intent.CodeRateLimited, "A person may have %d reports under way, a tenant %d, and all together %d. Retry when one has ended.",
			reportsPerCaller, reportsPerTenant, reportsInAll)
	}
	return end, nil
}

// record has a reading of text on disk before any is shown.
func (r *Reporter) record(ctx context.Context, viewer intent.Principal, a entry.Activity) error {
	a.Tenant, a.Subject, a.Client = viewer.Tenant, viewer.Subject, viewer.Client
	return r.opts.Notes.Record(ctx, a)
}

// Behind waits a moment for the audit log to cover what has happened so far, and reports whether it still does not.
func (r *Reporter) Behind(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, catchUpTime)
	defer cancel()
	_ = r.opts.Notes.Flush(ctx) // A refusal that waits in memory is written within a second anyway.
	backlog, err := r.opts.Audit.Backlog(ctx, r.opts.Intents)
	for end := backlog.End; err == nil && backlog.End-backlog.Records < end; backlog, err = r.opts.Audit.Backlog(ctx, r.opts.Intents) {
		if backlog.Age > catchUpTime || !pace.Sleep(ctx, 20*time.Millisecond) {
			return true
		}
	}
	return err != nil
}
