package approver

import (
	"context"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
)

const (
	allowChannel = "allow"
	// maxAllowances is for each person, and bounds the conditions that one call is tried against.
	maxAllowances = 100
	maxCondition  = 2000
)

// Allow records a standing vote. It also applies to the calls that are already waiting.
func (a *Approver) Allow(ctx context.Context, by intent.Principal, ask api.AllowRequest) (given api.Allowance, err error) {
	allowance, lasts, err := a.draft(by, ask)
	if err != nil {
		return given, a.Audited(by, err)
	}
	whom, err := a.address(ctx, &allowance, ask.Subject)
	if err != nil {
		return given, a.Audited(by, err)
	}
	err = a.give(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if len(state.AllowancesBy(by, now)) >= maxAllowances {
			return nil, intent.Refuse(intent.CodeTooManyOpen, "You have %d allowances in force, which is the limit. Revoke some.", maxAllowances)
		}
		allowance.At, allowance.Deadline = now, now.Add(lasts)
		return &control.Event{Allow: &allowance}, nil
	})
	if err != nil {
		return given, a.Audited(by, err)
	}
	a.attendSoon(by.Tenant, allowance.MayFit)
	given = api.NewAllowance(allowance)
	given.Whom = api.NewWhom(whom)
	return given, nil
}

// address says whose calls an allowance is for. Only those who may give it get this far, and learn who has been seen.
func (a *Approver) address(ctx context.Context, allowance *control.Allowance, subject string) (whom people.Match, err error) {
	if whom.Subject = allowance.By.Subject; subject != "" {
		if whom, err = a.whom(ctx, allowance.By.Tenant, subject); err != nil {
			return whom, err
		}
	}
	allowance.Subject = whom.Subject
	if allowance.By, err = a.WithAlias(ctx, allowance.By); err != nil {
		return whom, err
	}
	if tool := a.opts.Policy.Current().Tool(allowance.Tool); tool != nil && allowance.By.Named(whom.Subject) && !tool.Spec.Approval.AllowSelf {
		return whom, intent.Refuse(intent.CodeSelfApproval, "You cannot approve your own calls of %s. Name the subject whose calls you allow.", tool.Name)
	}
	return whom, nil
}

// draft refuses an allowance that could never cast a vote, so that nobody relies on one.
func (a *Approver) draft(by intent.Principal, ask api.AllowRequest) (allowance control.Allowance, lasts time.Duration, err error) {
	if err := by.InPerson(); err != nil {
		return allowance, 0, err
	}
	tool, err := a.approvable(by, ask.Tool)
	if err != nil {
		return allowance, 0, err
	}
	lasts, err = time.ParseDuration(ask.For)
	switch {
	case tool.MaxAllow() == 0:
		return allowance, 0, intent.Refuse(intent.CodeInvalid, "The configuration of %s permits no allowances. To permit them, set its approval.max_allow.", tool.Name)
	case err != nil || lasts <= 0 || lasts > tool.MaxAllow():
		return allowance, 0, intent.Refuse(intent.CodeInvalid, "An allowance for %s must last a duration of at most %s, its approval.max_allow.", tool.Name, tool.MaxAllow())
	case strings.TrimSpace(ask.When) == "" || len(ask.When) > maxCondition:
		return allowance, 0, intent.Refuse(intent.CodeInvalid, "Give a CEL condition of at most %d bytes; true allows every call.", maxCondition)
	}
	if _, err := tool.Condition(ask.When); err != nil {
		return allowance, 0, intent.Refuse(intent.CodeInvalid, "The condition cannot be used: %.500s.", err.Error())
	}
	return control.Allowance{ID: newDirectiveID(), Tool: tool.Name, Definition: tool.Definition, When: ask.When, By: by}, lasts, nil
}

// mayManage leaves out agents, to whom a condition would say what passes unread.
func mayManage(p intent.Principal, allowance control.Allowance) bool {
	return p.InPerson() == nil && (p.Is(allowance.By) || p.Has(intent.RoleAdmin))
}

// Allowances returns the person's own that are in force, or for an administrator everyone's.
func (a *Approver) Allowances(ctx context.Context, by intent.Principal) ([]control.Allowance, error) {
	if err := by.InPerson(); err != nil {
		return nil, a.Audited(by, err)
	}
	state, err := a.opts.Directives.Current(ctx, by.Tenant, 0)
	if by.Has(intent.RoleAdmin) {
		return state.Allowances(time.Now()), err
	}
	return state.AllowancesBy(by, time.Now()), err
}

// Disallow ends an allowance, and with it the calls that it approved and that have not started.
func (a *Approver) Disallow(ctx context.Context, by intent.Principal, id string) error {
	err := a.give(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		allowance, ok := state.Allowance(id)
		if !ok || !mayManage(by, allowance) {
			return nil, intent.Refuse(intent.CodeNotFound, "You have no such allowance.")
		}
		return &control.Event{Disallow: &allowance}, nil
	})
	if err != nil {
		return a.Audited(by, err)
	}
	_, err = a.endVoided(ctx, by.Tenant)
	return err
}

// useAllowances casts the standing votes that fit the intent. One that is
// revoked meanwhile is caught by the executor's final check.
func (a *Approver) useAllowances(ctx context.Context, in *intent.Intent) error {
	tool := a.opts.Policy.Current().Tool(in.Tool)
	if tool == nil || tool.MaxAllow() == 0 {
		return nil
	}
	for _, allowance := range a.opts.Directives.Known(in.Caller.Tenant).AllowancesFor(in, time.Now()) {
		// The limit may have been lowered since the allowance was given.
		if !allowance.MayFit(in, time.Now()) || time.Since(allowance.At) >= tool.MaxAllow() {
			continue
		}
		if holds, err := tool.Condition(allowance.When); err != nil || !holds(in.Call) {
			continue
		}
		voted, err := a.opts.Intents.Change(ctx, in.Ref(), a.vote(ctx, Vote{
			By: allowance.By, Channel: allowChannel, Digest: in.Digest, Verdict: intent.Approve, allowance: allowance.ID,
		}))
		if err == nil {
			in = voted
		} else if intent.AsRefusal(err) == nil { // A refusal means that another replica cast the vote, or the intent has ended.
			return err
		}
	}
	return nil
}
