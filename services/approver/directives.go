package approver

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
)

const maxHalts = 1000

var errNoHalt = intent.Refuse(intent.CodeNotFound, "There is no such halt in force.")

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

// An Effect is whom a halt or a revocation turned out to be for, and the calls that were under way.
type Effect struct {
	Whom    people.Match
	Running []*intent.Intent
}

// Halt stops every matching attempt that has not passed its final check, and
// returns the calls that may have. Any credential with the role will do, so that monitors can halt.
func (a *Approver) Halt(ctx context.Context, by intent.Principal, tool, subject, reason string) (halt control.Halt, effect Effect, err error) {
	if subject != "" {
		if effect.Whom, err = a.Whom(ctx, by, subject); err != nil {
			return halt, effect, err
		}
	}
	halt = control.Halt{Tool: tool, Subject: effect.Whom.Subject, Alias: effect.Whom.Alias}
	err = a.administer(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if err := requireReason(reason); err != nil {
			return nil, err
		}
		// A misspelt halt would stop nothing.
		if tool != "" && a.opts.Policy.Current().Tool(tool) == nil {
			return nil, intent.Refuse(intent.CodeInvalid, "There is no tool %.128q.", tool)
		}
		// A halt that is redone after a gap or a restore has to outlast the resumption of that.
		same := func(h control.Halt) bool {
			return h.Tool == tool && h.Subject == halt.Subject && h.Alias == halt.Alias && !control.IsGap(h.ID) && h.ID != control.RestoreHalt && !h.Gateway
		}
		if i := slices.IndexFunc(state.Halts, same); i >= 0 {
			return second(&halt, state.Halts[i], by, reason), nil
		}
		if len(state.Halts) >= maxHalts && (tool != "" || subject != "") {
			return nil, intent.Refuse(intent.CodeTooManyOpen, "There are %d halts, which is the limit. Halt the tenant, or resume some.", maxHalts)
		}
		halt.ID, halt.Reason, halt.By, halt.At = newDirectiveID(), reason, by.Label(), now
		return &control.Event{Halt: &halt}, nil
	})
	if err != nil {
		return halt, effect, err
	}
	err = a.opts.View.CatchUp(ctx) // The halt is in force already.
	for in := range a.outlines(by.Tenant, intent.Running) {
		if halt.Covers(in.Caller, in.Tool, a.opts.Policy.Current().Names(in.Tool)...) {
			effect.Running = append(effect.Running, in)
		}
	}
	return halt, effect, err
}

// second sets halt to the one in force, and returns the directive that adds a new reason to that, if one is needed.
func second(halt *control.Halt, inForce control.Halt, by intent.Principal, reason string) *control.Event {
	seconded := inForce.Seconded(by.Label(), reason)
	if *halt = *cmp.Or(seconded, &inForce); seconded == nil {
		return nil
	}
	return &control.Event{Halt: seconded}
}

// Resume lifts a halt. Unlike halting, it takes a person.
func (a *Approver) Resume(ctx context.Context, by intent.Principal, id string) error {
	if strings.HasPrefix(id, gatewayHaltPrefix) {
		return a.resumeGateway(ctx, by, id)
	}
	return a.administer(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if err := by.InPerson(); err != nil {
			return nil, err
		}
		halt, ok := state.Resumable(id)
		if !ok {
			return nil, errNoHalt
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

// Revoke voids a subject's earlier tokens, intents and decisions, and returns when.
func (a *Approver) Revoke(ctx context.Context, by intent.Principal, subject, reason string) (at time.Time, effect Effect, err error) {
	if effect.Whom, err = a.Whom(ctx, by, subject); err != nil {
		return at, effect, err
	}
	err = a.administer(ctx, by, func(_ control.State, now time.Time) (*control.Event, error) {
		at = now
		return &control.Event{Revocation: &control.Revocation{Subject: effect.Whom.Subject, Alias: effect.Whom.Alias, Reason: reason}}, requireReason(reason)
	})
	if err != nil {
		return at, effect, err
	}
	effect.Running, err = a.endVoided(ctx, by.Tenant)
	return at, effect, err
}
