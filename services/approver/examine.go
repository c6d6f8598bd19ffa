package approver

import (
	"context"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// Examine opens any call of their tenant for an auditor. Like the evidence in a receipt, that is recorded first.
func (a *Approver) Examine(ctx context.Context, auditor intent.Principal, id intent.ID) (*intent.Intent, error) {
	if !auditor.Has(intent.RoleAudit) {
		return nil, intent.ErrNotFound
	}
	in, err := a.opts.Intents.Get(ctx, intent.Ref{Tenant: auditor.Tenant, ID: id})
	if err == nil {
		err = a.opts.Notes.Record(ctx, entry.Activity{
			Action: entry.EvidenceExported, Tenant: auditor.Tenant, Subject: auditor.Subject, Client: auditor.Client, Tool: in.Tool, Intent: id,
		})
	}
	if err != nil {
		return nil, err
	}
	return in, nil
}
