package approver

import (
	"context"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// disclose opens, for an auditor, what the audit service cannot.
func (a *Approver) disclose(ask relay.Inquiry) relay.Disclosure {
	found, err := a.lookUp(a.alive, ask)
	if err == nil {
		return found
	}
	refusal := intent.AsRefusal(err)
	if refusal == nil {
		a.opts.Log.Error("opening an intent for an auditor", "error", err)
		refusal = intent.Refuse(intent.CodeUnavailable, "The store is unavailable. Try again later.")
	}
	return relay.Disclosure{Refusal: refusal}
}

func (a *Approver) lookUp(ctx context.Context, ask relay.Inquiry) (found relay.Disclosure, err error) {
	auditor, err := a.opts.Verifier.Verify(ctx, ask.Token)
	if err != nil || !auditor.Has(intent.RoleAudit) || a.opts.Directives.Known(auditor.Tenant).Void(auditor.Principal, time.Now()) || !ask.Intent.Valid() {
		return found, a.Audited(auditor.Principal, intent.Refuse(intent.CodeMissingRole, "The approver service does not take this token for an auditor's."))
	}
	ref := intent.Ref{Tenant: auditor.Tenant, ID: ask.Intent}
	if opening, err := intents.OpenOpening(ctx, a.opts.Keys.Chain, ref, ask.Opening); err == nil {
		found.Opening = *opening
	} else if !errors.Is(err, keys.ErrUnopenable) {
		return found, err
	}
	if !ask.Evidence {
		return found, nil
	}
	if err := a.opts.Notes.Record(ctx, entry.Activity{
		Action: entry.EvidenceExported, Tenant: auditor.Tenant, Subject: auditor.Subject, Client: auditor.Client, Tool: ask.Tool, Intent: ask.Intent,
	}); err != nil {
		return found, err
	}
	in, err := a.opts.Intents.Get(ctx, ref)
	if errors.Is(err, intent.ErrNotFound) || err == nil && !in.HasText() {
		return found, nil
	} else if err != nil {
		return found, err
	}
	found.Call = &proof.Call{Call: in.Call, Summary: in.Summary, Salt: in.Salt, Amends: in.Amends, Place: in.Place}
	for _, d := range in.Decisions {
		found.Approvers = append(found.Approvers, proof.Approver{Subject: d.By.Subject, Name: d.By.Name, Verdict: d.Verdict, Reason: d.Reason})
	}
	findings, err := a.Findings(ctx, in)
	for _, r := range findings {
		found.Findings = append(found.Findings, proof.Finding{Subject: r.By.Subject, Name: r.By.Name, Outcome: r.Status, Reason: r.Reason})
	}
	return found, err
}
