package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// checkLineage checks what an intent rests on besides its own votes: the call that it amends, or its turn in a plan.
// It comes before the spend, under every claim. An error that is no Refusal leaves the answer open.
func (r *run) checkLineage() error {
	switch {
	case r.in.Amends != nil:
		return r.persist(r.checkAmendment)
	case r.in.Place != nil:
		return r.persist(r.checkTurn)
	}
	return nil
}

func getter(ctx context.Context, from *intents.Store, tenant string) func(intent.ID) (*intent.Intent, error) {
	return func(id intent.ID) (*intent.Intent, error) { return from.Get(ctx, intent.Ref{Tenant: tenant, ID: id}) }
}

// signed reports whether the decision that ended an intent is genuine, and its own.
func (e *Executor) signed(in *intent.Intent) bool {
	d := in.Decisions[len(in.Decisions)-1]
	return d.Origin == in.Origin() && d.SignedBy(e.Directives.Keys().VoteKeys(in))
}

func (r *run) checkAmendment(ctx context.Context) error {
	of := intent.Ref{Tenant: r.ref.Tenant, ID: r.in.Amends.Of}
	first, err := r.Intents.Get(ctx, of)
	if err == nil && first.Status.Open() {
		first, err = r.Intents.Proven().Get(ctx, of)
	}
	if err != nil && !errors.Is(err, intent.ErrNotFound) {
		return err
	}
	if err != nil || first.Amendment() == nil || first.Amendment().Successor != r.in.ID || !r.signed(first) || !first.Caller.Is(r.in.Caller) || first.Tool != r.in.Tool ||
		r.in.Amends.WaitedMS > first.AsAmended().WaitedMS {
		return intent.Refuse(intent.CodeBadDecision, "The amendment that this call comes from cannot be verified.")
	}
	if _, err := r.tool.Amend(first, r.in.Arguments); err != nil {
		return intent.Refuse(intent.CodePolicyChanged, "The current policy does not allow this amendment. %v", err)
	}
	return nil
}

var errNotItsTurn = intent.Refuse(intent.CodePlanStopped, "It was taken up before its turn in its plan.")

// A turn is how things stand for one step of a plan.
type turn struct {
	// since is when the step could first have started. plan is set if it is the first that is kept.
	since time.Time
	plan  intent.Plan
}

// turnOf returns errNotItsTurn for a step that has to wait, and another Refusal for one whose turn will never come.
// The first step looks at the whole plan, and each later one only at the step before, which vouches for the rest.
func (e *Executor) turnOf(ctx context.Context, from *intents.Store, in *intent.Intent) (t turn, err error) {
	get, changed := getter(ctx, from, in.Caller.Tenant), intent.Refuse(intent.CodeBadDecision, "It was not approved as a step of the list that its plan now has.")
	for id, index := in.Place.Before, in.Place.Index; id != ""; {
		before, err := get(id)
		switch {
		case errors.Is(err, intent.ErrNotFound) || err == nil && (before.Place == nil || before.Place.Index != index-1):
			return t, intent.Refuse(intent.CodePlanStopped, "An earlier step of its plan is no longer on record.")
		case err != nil:
			return t, err
		case before.LeftOut() && !e.signed(before):
			return t, changed
		case before.LeftOut() && len(in.Decisions) > 0 && before.Latest() > in.Approval().Seq:
			return t, errNotItsTurn // Its votes are on the longer list, and have yet to be cleared.
		case before.LeftOut():
			id, index = before.Place.Before, before.Place.Index
		case before.Status.Open():
			return t, errNotItsTurn
		case !before.Status.Done() || before.WasInDoubt():
			return t, intent.StoppedBy(before)
		case len(before.Decisions) > 0 && !in.VotedOn(before.Decisions[0].Plan):
			return t, changed
		default:
			return turn{since: before.Became().At}, nil
		}
	}
	if t.plan, err = from.Plan(ctx, intent.Ref{Tenant: in.Caller.Tenant, ID: in.Place.Plan}); err != nil {
		return t, err
	} else if stopper := t.plan.Stopper(); stopper != nil {
		return t, intent.StoppedBy(stopper)
	} else if !t.plan.Whole() || slices.ContainsFunc(t.plan, func(step *intent.Intent) bool { return step.Status == intent.Pending }) {
		return t, errNotItsTurn
	}
	list := t.plan.Digest()
	for _, step := range t.plan.Kept() {
		if !step.VotedOn(list) {
			// A step has just been left out, and the votes on the longer list have yet to be cleared.
			return t, errNotItsTurn
		}
		if at := step.Approval().At; at.After(t.since) {
			t.since = at
		}
	}
	return t, nil
}

func (r *run) checkTurn(ctx context.Context) error {
	t, err := r.turnOf(ctx, r.Intents, r.in)
	if errors.Is(err, errNotItsTurn) {
		t, err = r.turnOf(ctx, r.Intents.Proven(), r.in) // After a claim, that answer would end the plan.
	}
	switch {
	case err != nil:
		return err
	case r.tool.Gated() && time.Since(t.since) >= r.tool.Spec.Approval.RunWithin:
		return intent.Refuse(intent.CodeTooLate, "The step could not start in time once its turn had come.")
	case t.plan == nil:
		return nil
	}
	// Nothing runs unless all could, as far as can be told now.
	var calls []intent.Call
	controls := r.Directives.Known(r.ref.Tenant)
	for _, step := range t.plan.Kept() {
		tool, terms, err := r.policy.Review(step, time.Now())
		if err == nil {
			err = step.Authorize(terms, r.Directives.Keys().VoteKeys(step), time.Now())
		}
		refusal := intent.AsRefusal(err)
		if err == nil {
			refusal = controls.Check(step, tool.Names...)
		}
		if refusal != nil {
			return intent.Refuse(refusal.Code, "Step %d of its plan could not run. %s", step.Place.Index+1, refusal.Message)
		}
		calls = append(calls, step.Call)
	}
	// An earlier claim may or may not have reserved this step's share. Once that is certain, the others have to fit beside it.
	if len(r.in.Claims) > 1 {
		if err := r.reserve(); err != nil {
			return err
		}
		calls = calls[1:]
	}
	charges, err := r.policy.Charges(calls)
	if err != nil {
		return err
	}
	return r.Budgets.Afford(ctx, r.ref.Tenant, charges)
}

// passTurn has the next step looked at as soon as one has ended. Without it, that would take until the step's own next look.
func (e *Executor) passTurn(ref intent.Ref) {
	get := getter(e.draining, e.Intents, ref.Tenant)
	in, err := get(ref.ID)
	for steps := 0; err == nil && !in.Status.Open() && in.Place != nil && in.Place.Next != "" && steps < intent.MaxSteps; steps++ {
		if in, err = get(in.Place.Next); err == nil && in.Status == intent.Approved {
			e.agenda.Advance(in.Ref(), time.Now())
		}
	}
}
