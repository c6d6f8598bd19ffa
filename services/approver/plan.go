package approver

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// Plan returns a plan that the viewer may see.
func (a *Approver) Plan(ctx context.Context, viewer intent.Principal, id intent.ID) (intent.Plan, error) {
	plan, err := a.opts.Intents.Settle(ctx, intent.Ref{Tenant: viewer.Tenant, ID: id})
	if err == nil && !plan.VisibleTo(viewer) {
		return nil, intent.ErrNotFound
	}
	// A say in one step shows what the others ask for, and not what their backends answered.
	for i, step := range plan {
		if step.Outcome != nil && !step.VisibleTo(viewer) {
			plan[i] = new(*step)
			plan[i].Outcome = &intent.Outcome{Status: step.Outcome.Status, Code: step.Outcome.Code}
		}
	}
	return plan, err
}

// Totals adds up the steps that a plan has kept.
func (a *Approver) Totals(plan intent.Plan) (totals []api.Total) {
	var calls []intent.Call
	for _, step := range plan.Kept() {
		calls = append(calls, step.Call)
	}
	for _, t := range a.opts.Policy.Current().Totals(calls) {
		digits, _ := t.Amount.FloatPrec() // A sum of decimals is one.
		totals = append(totals, api.Total{Of: t.Of, Sum: t.Sum, For: t.For, Amount: t.Amount.FloatString(digits), Steps: t.Steps})
	}
	return totals
}

// DecidePlan casts a vote, whose Intent and Digest are a plan's, on each step that the person has a say in. An approval can leave steps out.
// A crash in the middle leaves some steps without the vote. Nothing runs then, and the same decision can be given again.
func (a *Approver) DecidePlan(ctx context.Context, v Vote, leaveOut []intent.ID) (_ intent.Plan, err error) {
	if v.By, err = a.WithAlias(ctx, v.By); err != nil {
		return nil, err
	}
	plan, err := a.Plan(ctx, v.By, v.Intent)
	if err == nil {
		err = a.checkPlanVote(plan, v, leaveOut)
	}
	if err == nil {
		err = a.castPlanVote(ctx, plan, v, leaveOut)
	}
	if refusal := intent.AsRefusal(err); refusal != nil {
		activity := entry.Refusal(entry.DecisionRefused, v.By, refusal.Code)
		if activity.Channel = v.Channel; plan != nil {
			activity.Intent, activity.Tool = plan.ID(), api.ToolPlan
		}
		a.opts.Notes.Note(activity)
	}
	if err != nil {
		return nil, err
	}
	return a.Plan(ctx, v.By, v.Intent)
}

// checkPlanVote finds what would refuse the vote on any step, before it is cast on the first.
func (a *Approver) checkPlanVote(plan intent.Plan, v Vote, leaveOut []intent.ID) error {
	kept := plan.Kept(leaveOut...)
	switch {
	case a.opts.Directives.Known(v.By.Tenant).Void(v.By, time.Now()):
		return errRevoked
	case v.Verdict != intent.Approve && (v.Verdict != intent.Deny || len(leaveOut) > 0):
		return intent.Refuse(intent.CodeInvalid, "The verdict on a plan must be %q or %q, and only the first can leave steps out.", intent.Approve, intent.Deny)
	case plan.Status() != intent.Pending || !plan.Whole():
		return intent.Refuse(intent.CodeWrongStatus, "The plan cannot be decided: its status is %s, with %d of its %d steps on record.", plan.Status(), len(plan), plan[0].Place.Count)
	case v.Digest != plan.Digest():
		return intent.Refuse(intent.CodeWrongDigest, "The digest is not that of the steps which the plan has now. Read the plan again and decide on what it shows.")
	case len(kept) == 0 || len(kept)+len(leaveOut) != len(plan.Kept()):
		return intent.Refuse(intent.CodeInvalid, "Name each step to leave out once, by its ID, and keep at least one. To leave out all, deny the plan.")
	}
	var refusal error
	var say bool
	for _, step := range plan.Kept() {
		err := step.Terms.Admit(v.By, step.Caller)
		switch {
		case slices.Contains(leaveOut, step.ID) && err != nil:
			return intent.Refuse(intent.AsRefusal(err).Code, "You cannot leave out step %d. %v", step.Place.Index+1, err)
		case slices.Contains(leaveOut, step.ID) && step.Terms.Quorum == 0:
			return intent.Refuse(intent.CodeInvalid, "Step %d takes no vote, so it cannot be left out. To keep it from running, deny the plan.", step.Place.Index+1)
		case err != nil:
			refusal = cmp.Or(refusal, err)
		case len(leaveOut) == 0 && v.Verdict == intent.Approve && !step.Awaits(v.By):
			refusal = intent.Refuse(intent.CodeAlreadyDecided, "The steps that you have a say in need nothing more from you.")
		case v.Verdict == intent.Approve && step.Terms.StepUp && v.StepUp == "" && !slices.Contains(leaveOut, step.ID):
			return intent.Refuse(intent.CodeStepUpRequired, "Approving step %d takes a passkey or a fresh sign-in.", step.Place.Index+1)
		default:
			say = true
		}
	}
	switch {
	case !say:
		return refusal
	case v.Regardless, v.Verdict == intent.Deny:
	case slices.ContainsFunc(kept, func(step *intent.Intent) bool { return a.Halted(&step.Request) != nil }):
		return errHalted
	case len(leaveOut) == 0 && !slices.ContainsFunc(kept, func(step *intent.Intent) bool { return step.Needs(v.By) }):
		return errFutile
	}
	return checkReason(v.Reason)
}

func (a *Approver) castPlanVote(ctx context.Context, plan intent.Plan, v Vote, leaveOut []intent.ID) error {
	kept := plan.Kept(leaveOut...)
	v.plan = kept.Digest()
	cast := func(steps intent.Plan, v Vote) error {
		return a.opts.Intents.ChangeSteps(ctx, steps, func(in *intent.Intent) (*intent.Event, error) {
			if in.Terms.Admit(v.By, in.Caller) != nil || in.Status == intent.Approved || v.Verdict == intent.Approve && in.DecidedBy(v.By) {
				return nil, nil //nolint:nilerr // The step is for somebody else, or has the vote.
			}
			v := v
			v.Digest = in.Digest
			return a.vote(ctx, v)(in)
		})
	}
	// A vote on a longer list is no vote on this one: a step may be safe only after another. A denial has to find its steps pending.
	if err := a.clearVotes(ctx, plan.Kept(), func(in *intent.Intent) bool {
		return !in.VotedOn(v.plan) || v.Verdict == intent.Deny && in.Status == intent.Approved && in.Terms.Admit(v.By, in.Caller) == nil
	}); err != nil {
		return err
	}
	denial := v
	denial.Verdict, denial.leaveOut = intent.Deny, true
	left := slices.DeleteFunc(slices.Clone(plan), func(step *intent.Intent) bool { return !slices.Contains(leaveOut, step.ID) })
	// The first step comes last, since its approval is what has an executor look at the plan.
	err := cast(left, denial)
	for _, steps := range []intent.Plan{kept[1:], kept[:1]} {
		if err == nil {
			err = cast(steps, v)
		}
	}
	if err != nil {
		return err
	}
	// Somebody else may have left a step out meanwhile.
	now, err := a.opts.Intents.Plan(ctx, plan[0].Ref())
	if err != nil {
		return err
	}
	list := now.Digest()
	return cmp.Or(a.clearVotes(ctx, now, func(in *intent.Intent) bool { return !in.VotedOn(list) }), unheeded(now, v.Verdict, leaveOut))
}

// unheeded keeps a person from believing that they have stopped what still runs. A step takes no
// denial once it is approved, as it is after another's vote at the same moment, or if its tool is only observed.
func unheeded(plan intent.Plan, verdict intent.Verdict, leaveOut []intent.ID) error {
	if verdict == intent.Deny && plan.Stopper() == nil {
		return intent.Refuse(intent.CodeWrongStatus, "The plan was not denied: the steps that you have a say in are approved, or take no vote. An administrator can halt it.")
	}
	for _, step := range plan {
		if slices.Contains(leaveOut, step.ID) && (step.Status.Open() || step.Status.MayHaveHadEffect()) {
			return intent.Refuse(intent.CodeWrongStatus, "Step %d was not left out: its status is %s.", step.Place.Index+1, step.Status)
		}
	}
	return nil
}

// clearVotes takes those of the waiting steps back to pending whose votes are stale.
func (a *Approver) clearVotes(ctx context.Context, steps intent.Plan, stale func(*intent.Intent) bool) error {
	void := func(in *intent.Intent) bool {
		return in.Waiting() && len(in.Decisions) > 0 && (stale(in) || a.opts.Directives.Keys().VotesVoid(in))
	}
	steps = slices.DeleteFunc(slices.Clone(steps), func(in *intent.Intent) bool { return !void(in) })
	return a.opts.Intents.ChangeSteps(ctx, steps, func(in *intent.Intent) (*intent.Event, error) {
		if !void(in) {
			return nil, nil
		}
		return in.VoidVotes(time.Now())
	})
}
