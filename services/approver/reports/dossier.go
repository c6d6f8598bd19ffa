package reports

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/internal/intent"
)

// maxSteps bounds a dossier. Retries and refused votes can give a call any number of entries.
const maxSteps = 1000

// A Dossier is all that an auditor may read of one call.
type Dossier struct {
	*report.Call
	// Request is nil once it is erased.
	Request *intent.Request
	// Steps are the call's latest entries, oldest first. Cut is set if it has earlier ones.
	Steps []Step
	Cut   bool
	// Visible is set if the auditor may also see the call as its caller, an approver or an administrator.
	Visible bool
}

// A Step is an entry, with its actor's name, and their reason while that is retained.
type Step struct {
	entry.Entry
	Name, Reason string
}

// Dossier returns the call whose ID begins with a prefix. Reading its text is audited as exporting evidence is.
func (r *Reporter) Dossier(ctx context.Context, viewer intent.Principal, prefix string) (d Dossier, err error) {
	end, err := r.begin(viewer)
	if err != nil {
		return d, err
	}
	defer end()
	r.Behind(ctx)
	if d.Call, err = r.call(ctx, viewer.Tenant, strings.ToLower(prefix)); err != nil {
		return d, err
	}
	names, err := r.Directory(ctx, viewer)
	if err == nil {
		_, err = r.join(ctx, names, []*report.Call{d.Call}, nil)
	}
	if err != nil {
		return d, err
	}
	entries, err := r.opts.Audit.Browse(ctx, entry.Filter{Tenant: viewer.Tenant, Intent: string(d.ID)}, "", maxSteps)
	if err != nil {
		return d, err
	}
	d.Steps, d.Cut = make([]Step, len(entries.Entries)), entries.Next != ""
	steps := map[uint64]*Step{}
	for i, logged := range entries.Entries {
		step := &d.Steps[len(d.Steps)-1-i]
		if *step = (Step{Entry: logged, Name: names.Name(logged.Subject)}); logged.OfIntent() && logged.Subject != "" {
			steps[logged.Record()] = step
		}
	}
	if d.Erased {
		return d, nil
	}
	if err := r.record(ctx, viewer, entry.Activity{Action: entry.EvidenceExported, Tool: d.Tool, Intent: d.ID}); err != nil {
		return d, err
	}
	in, err := r.opts.Intents.Get(ctx, intent.Ref{Tenant: viewer.Tenant, ID: d.ID})
	if d.Erased = errors.Is(err, intent.ErrNotFound); d.Erased {
		return d, nil
	} else if err != nil {
		return d, err
	}
	d.Request, d.Visible = &in.Request, in.VisibleTo(viewer)
	return d, r.opts.Intents.EventsAt(ctx, slices.Collect(maps.Keys(steps)), func(e *intent.Event) {
		if _, text := e.Split(); text != nil && e.About.Tenant == viewer.Tenant && e.About.Intent == d.ID {
			step := steps[e.Seq]
			step.Name, step.Reason = cmp.Or(text.Name, step.Name), text.Reason
		}
	})
}

// Erased reports whether the store no longer has a call that the log names.
func (r *Reporter) Erased(ctx context.Context, ref intent.Ref) (bool, error) {
	_, err := r.opts.Intents.Get(ctx, ref)
	if errors.Is(err, intent.ErrNotFound) {
		return true, nil
	}
	return false, err
}

func (r *Reporter) call(ctx context.Context, tenant, prefix string) (*report.Call, error) {
	var found []*report.Call
	for cursor, more := "", len(prefix) >= intent.ShortLength; more && len(found) < 2; more = cursor != "" {
		calls, next, err := r.opts.Audit.Calls(ctx, entry.Filter{Tenant: tenant, Intent: prefix}, cursor, 2)
		if err != nil {
			return nil, err
		}
		found, cursor = append(found, slices.DeleteFunc(calls, func(c *report.Call) bool { return !c.ID.Valid() })...), next
	}
	switch len(found) {
	case 0:
		return nil, intent.Refuse(intent.CodeNotFound, "The audit log has no such call in your tenant.")
	case 1:
		return found[0], nil
	}
	return nil, intent.Refuse(intent.CodeInvalid, "More than one call's ID starts that way; give more of it.")
}
