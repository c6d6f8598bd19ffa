package approver

import (
	"context"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/control"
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

// HaltGateway is Halt for every call of every tenant. Of the calls under way, it shows those of the operator's own.
func (a *Approver) HaltGateway(ctx context.Context, by intent.Principal, reason string) (halt control.Halt, effect Effect, err error) {
	err = a.operate(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if err := requireReason(reason); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(state.Halts, func(h control.Halt) bool { return h.Gateway }); i >= 0 {
			return second(&halt, state.Halts[i], by, reason), nil
		}
		halt = control.Halt{ID: gatewayHaltPrefix + newDirectiveID(), Gateway: true, Reason: reason, By: by.Label(), At: now}
		return &control.Event{Halt: &halt}, nil
	})
	if err != nil {
		return halt, effect, err
	}
	err = a.opts.View.CatchUp(ctx) // The halt is in force already.
	effect.Running = slices.Collect(a.outlines(by.Tenant, intent.Running))
	return halt, effect, err
}

func (a *Approver) resumeGateway(ctx context.Context, by intent.Principal, id string) error {
	return a.operate(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		halt, ok := state.Resumable(id)
		if !ok {
			return nil, errNoHalt
		}
		return &control.Event{Resume: &halt}, by.InPerson()
	})
}
