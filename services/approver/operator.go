package approver

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
)

const gatewayHaltPrefix = "gateway-"

// requireOperator admits those whom the file names, and their monitors, but not their agents.
func (a *Approver) requireOperator(by intent.Principal) error {
	if !a.opts.Verifier.IsOperator(by) {
		return intent.Refuse(intent.CodeMissingRole, "Only those whom the configuration lists under operators can halt or resume the whole gateway.")
	}
	if by.Kind == intent.App {
		return nil
	}
	return by.InPerson()
}

// operate appends an operator's directive, which is for every tenant.
func (a *Approver) operate(ctx context.Context, by intent.Principal, step directive) error {
	if err := a.requireOperator(by); err != nil {
		return a.Audited(by, err)
	}
	author := by
	author.Tenant = ""
	return a.Audited(by, a.give(ctx, author, step))
}
