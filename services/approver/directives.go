package approver

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
)

const maxHalts = 1000

func newDirectiveID() string { return strings.ToLower(rand.Text()[:12]) }

// Audited records why somebody was refused a directive or a read, or by a channel, and returns err.
func (a *Approver) Audited(by intent.Principal, err error) error {
	if refusal := intent.AsRefusal(err); refusal != nil {
		a.opts.Notes.Note(entry.Refusal(entry.AccessRefused, by, refusal.Code))
	}
	return err
}

// A directive returns the event to append to a tenant's state, or nil if there is nothing to do.
type directive func(state control.State, now time.Time) (*control.Event, error)

// administer appends an administrator's directive.
func (a *Approver) administer(ctx context.Context, by intent.Principal, step directive) error {
	if err := requireAdmin(by); err != nil {
		return a.Audited(by, err)
	}
	return a.Audited(by, a.give(ctx, by, step))
}

func (a *Approver) give(ctx context.Context, by intent.Principal, step directive) error {
	return a.opts.Directives.Give(ctx, by.Tenant, func(state control.State) (*control.Event, error) {
		now := time.Now().UTC()
		event, err := step(state, now)
		if event != nil {
			event.At, event.By = now, by
		}
		return event, err
	})
}

func requireAdmin(by intent.Principal) error {
	if !by.Has(intent.RoleAdmin) {
		return intent.Refuse(intent.CodeMissingRole, "This takes the role %s.", intent.RoleAdmin)
	}
	return nil
}

func requireReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return intent.Refuse(intent.CodeInvalid, "Give a reason.")
	}
	return checkReason(reason)
}

// Halt stops every matching attempt that has not passed its final check, and shows the calls of the person's
// tenant that may have. Any credential with the role will do, so that monitors can halt.
func (a *Approver) Halt(ctx context.Context, by intent.Principal, ask api.HaltRequest) (halted api.Halted, err error) {
	give, id := a.administer, newDirectiveID()
	var whom people.Match
	switch {
	case ask.Gateway && (ask.Tool != "" || ask.Subject != ""):
		return halted, intent.Refuse(intent.CodeInvalid, "A halt of the whole gateway takes no tool and no subject.")
	case ask.Gateway:
		give, id = a.operate, gatewayHaltPrefix+id
	case ask.Subject != "":
		if whom, err = a.Whom(ctx, by, ask.Subject); err != nil {
			return halted, err
		}
	}
	halted = api.Halted{Tenant: by.Tenant, Whom: api.NewWhom(whom)}
	err = give(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if err := requireReason(ask.Reason); err != nil {
			return nil, err
		}
		// A misspelt halt would stop nothing.
		if ask.Tool != "" && a.opts.Policy.Current().Tool(ask.Tool) == nil {
			return nil, intent.Refuse(intent.CodeInvalid, "There is no tool %.128q.", ask.Tool)
		}
		halt := control.Halt{ID: id, Tool: ask.Tool, Subject: whom.Subject, Alias: whom.Alias, Gateway: ask.Gateway, Reason: ask.Reason, By: by.Label(), At: now}
		if i := slices.IndexFunc(state.Halts, halt.Repeats); i >= 0 {
			halt = state.Halts[i].Seconded(halt.By, halt.Reason)
		} else if len(state.Halts) >= maxHalts && (ask.Tool != "" || ask.Subject != "") {
			return nil, intent.Refuse(intent.CodeTooManyOpen, "There are %d halts, which is the limit. Halt the tenant, or resume some.", maxHalts)
		}
		if halted.Halt = halt; slices.Contains(state.Halts, halt) {
			return nil, nil
		}
		return &control.Event{Halt: &halt}, nil
	})
	if err != nil {
		return halted, err
	}
	err = a.opts.View.CatchUp(ctx) // The halt is in force already.
	for in := range a.outlines(by.Tenant, intent.Running) {
		if halted.Covers(in.Caller, in.Tool, a.opts.Policy.Current().Names(in.Tool)...) {
			halted.UnderWay = append(halted.UnderWay, api.NewUnderWay(in))
		}
	}
	return halted, err
}

// Resume lifts a halt. Unlike halting, it takes a person.
func (a *Approver) Resume(ctx context.Context, by intent.Principal, id string) error {
	give := a.administer
	if strings.HasPrefix(id, gatewayHaltPrefix) {
		give = a.operate
	}
	return give(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if err := by.InPerson(); err != nil {
			return nil, err
		}
		halt, ok := state.Resumable(id)
		if !ok {
			return nil, intent.Refuse(intent.CodeNotFound, "There is no such halt in force.")
		}
		return &control.Event{Resume: &halt}, nil
	})
}

// Halts returns the halts in force. An operator who is no administrator sees those of the whole gateway.
func (a *Approver) Halts(ctx context.Context, by intent.Principal) ([]control.Halt, error) {
	refusal := requireAdmin(by)
	if refusal != nil && a.requireOperator(by) != nil {
		return nil, a.Audited(by, refusal)
	}
	state, err := a.opts.Directives.Current(ctx, by.Tenant, 0)
	if refusal != nil {
		return slices.DeleteFunc(slices.Clone(state.Halts), func(h control.Halt) bool { return !h.Gateway }), err
	}
	return state.Halts, err
}

// HaltsOn returns the halts in force that name a subject. Any with exactly that text come first, so that each can be lifted as it was made.
func (a *Approver) HaltsOn(ctx context.Context, by intent.Principal, subject string) ([]control.Halt, error) {
	halts, err := a.Halts(ctx, by)
	if err != nil {
		return nil, err
	}
	on := func(p intent.Principal) []control.Halt {
		return slices.DeleteFunc(slices.Clone(halts), func(h control.Halt) bool { return !p.Named(h.Subject) })
	}
	exact := on(intent.Principal{Subject: subject})
	whom, err := a.Whom(ctx, by, subject)
	if err != nil && len(exact) == 0 {
		return nil, err
	}
	return append(exact, slices.DeleteFunc(on(whom.Principal()), func(h control.Halt) bool { return h.Subject == subject })...), nil
}

// Revoke voids a subject's earlier tokens, intents and decisions.
func (a *Approver) Revoke(ctx context.Context, by intent.Principal, ask control.Revocation) (api.Revoked, error) {
	whom, err := a.Whom(ctx, by, ask.Subject)
	if err != nil {
		return api.Revoked{}, err
	}
	ask.Subject, ask.Alias = whom.Subject, whom.Alias
	revoked := api.Revoked{Revocation: ask, Tenant: by.Tenant, Whom: api.NewWhom(whom)}
	err = a.administer(ctx, by, func(_ control.State, now time.Time) (*control.Event, error) {
		revoked.At = now
		return &control.Event{Revocation: &ask}, requireReason(ask.Reason)
	})
	if err == nil {
		revoked.UnderWay, err = a.endVoided(ctx, by.Tenant)
	}
	return revoked, err
}
