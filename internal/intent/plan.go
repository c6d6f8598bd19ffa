package intent

import (
	"errors"
	"slices"
	"time"
)

// MaxSteps is how many calls a plan can have.
const MaxSteps = 100

// A Place is where an intent stands in a plan. A plan has no record of its own: it is its steps, and has the ID of the first.
type Place struct {
	Plan  ID  `json:"plan"`
	Index int `json:"index"`
	Count int `json:"count"`
	// Before and Next are empty at the ends.
	Before ID `json:"before,omitempty"`
	Next   ID `json:"next,omitempty"`
	// Fingerprint is what identical plans have in common.
	Fingerprint Key `json:"fingerprint"`
	// Title is the agent's own words.
	Title string `json:"title,omitempty"`
}

// maxPlanTime bounds how long the steps before one may take.
const maxPlanTime = 12 * time.Hour

// Stretch returns a step's terms with time for the other steps to be decided, and for those before it to run.
// The step still has to start within the tool's own RunWithin once its turn has come.
func (p *Place) Stretch(t Terms) Terms {
	t.RunWithin = t.DecideWithin + min(time.Duration(p.Index+1)*t.RunWithin, maxPlanTime)
	return t
}

// LeftOut reports whether an approver took the step out of its plan. A step that was simply denied stops the plan.
func (in *Intent) LeftOut() bool {
	return in.Status == Denied && in.Decisions[len(in.Decisions)-1].LeaveOut
}

// A Plan is its steps, in order. It has at least the first.
type Plan []*Intent

// LoadPlan gets the steps of the plan with an ID. A plan that is still being stored has only the first few.
func LoadPlan(id ID, get func(ID) (*Intent, error)) (plan Plan, err error) {
	for next := id; next != "" && len(plan) < MaxSteps; {
		step, err := get(next)
		// One that has been decided or started was whole, so retention has taken this step. The rest must not look as if it waited.
		if errors.Is(err, ErrNotFound) && len(plan) > 0 && !plan.Started() && !slices.ContainsFunc(plan, func(step *Intent) bool { return !step.VotedOn("") }) {
			break
		} else if err != nil {
			return nil, err
		}
		if step.Place == nil || step.Place.Plan != id || step.Place.Index != len(plan) {
			return nil, ErrNotFound
		}
		plan, next = append(plan, step), step.Place.Next
	}
	return plan, nil
}

// ID is that of the first step.
func (p Plan) ID() ID { return p[0].ID }

// Whole reports whether every step is there.
func (p Plan) Whole() bool { return len(p) == p[0].Place.Count }

// Kept returns the steps that have not been left out, nor are among more.
func (p Plan) Kept(more ...ID) Plan {
	return slices.DeleteFunc(slices.Clone(p), func(step *Intent) bool { return step.LeftOut() || slices.Contains(more, step.ID) })
}

// Digest identifies the exact list of the steps that are kept.
func (p Plan) Digest() Digest {
	parts := []string{"nodgate plan v1"}
	for _, step := range p.Kept() {
		parts = append(parts, string(step.Digest))
	}
	return Digest("sha256:" + Hash(parts...))
}

// Stopper returns the first step that keeps the plan from succeeding, or nil.
func (p Plan) Stopper() *Intent {
	var stopper *Intent
	for _, step := range p.Kept() {
		// A step that was only stopped by another comes second, wherever it stands.
		if !step.Status.Open() && !step.Status.Done() && (stopper == nil || stopper.Outcome.Code == CodePlanStopped && step.Outcome.Code != CodePlanStopped) {
			stopper = step
		}
	}
	return stopper
}

// Done reports whether the call went as asked.
func (s Status) Done() bool { return s == Succeeded || s == Permitted }

// Started reports whether any step has been claimed.
func (p Plan) Started() bool {
	return slices.ContainsFunc(p, func(step *Intent) bool { return len(step.Claims) > 0 })
}

// Status is that of the step which stopped the plan, or else how far all of its steps have come.
func (p Plan) Status() Status {
	has := func(status Status) bool {
		return slices.ContainsFunc(p, func(step *Intent) bool { return step.Status == status })
	}
	switch stopper := p.Stopper(); {
	case has(Running), p.Started() && stopper == nil && has(Approved):
		return Running
	case stopper != nil:
		return stopper.Status
	case has(Pending) || !p.Whole():
		return Pending
	case has(Approved):
		return Approved
	case len(p.Kept()) == 0:
		return Denied
	}
	return Succeeded
}

// VisibleTo reports whether p may read the plan. Whoever decides on one step has to see the list that it is part of.
func (p Plan) VisibleTo(viewer Principal) bool {
	return slices.ContainsFunc(p, func(step *Intent) bool { return step.VisibleTo(viewer) })
}

// StoppedBy is the refusal of the steps that one which did not succeed leaves without a turn.
func StoppedBy(step *Intent) *Refusal {
	return Refuse(CodePlanStopped, "Its plan stopped at step %d, whose status is %s.", step.Place.Index+1, step.Status)
}

// VotedOn reports whether every decision on the step was given on the list with this digest.
func (in *Intent) VotedOn(list Digest) bool {
	return !slices.ContainsFunc(in.Decisions, func(d Decision) bool { return d.Plan != list })
}

// Approval returns the step that last approved an intent, which has to have been.
func (in *Intent) Approval() (approval Step) {
	for _, step := range in.History {
		if step.Status == Approved {
			approval = step
		}
	}
	return approval
}

// WasInDoubt reports whether the outcome was ever unknown or errored. That stops a plan, whatever is found out later.
func (in *Intent) WasInDoubt() bool {
	return slices.ContainsFunc(in.History, func(step Step) bool { return step.Status.Resolvable() })
}
