package inbox

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

func planPath(id intent.ID) string { return "/inbox/plans/" + string(id) }

// A list is a plan, and the steps of it that the viewer has ticked to leave out.
type list struct {
	plan intent.Plan
	out  []intent.ID
	// digest is the plan's when the viewer opened it.
	digest intent.Digest
	// query has both. It names steps by number, since it has to fit in a cookie during a sign-in.
	query url.Values
}

func (b *inbox) listOf(v *visit) (l list, err error) {
	id, ok := intent.ParseID(v.PathValue("id"))
	if !ok {
		return l, intent.ErrNotFound
	}
	if l.plan, err = b.Approver.Plan(v.Context(), v.Person, id); err != nil {
		return l, err
	}
	l.digest = cmp.Or(intent.Digest(v.field("digest")), l.plan.Digest())
	l.query = url.Values{"digest": {string(l.digest)}}
	for _, text := range v.Form["out"] {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > len(l.plan) {
			return l, intent.Refuse(intent.CodeInvalid, "The plan has no step %.20q.", text)
		}
		if step := l.plan[n-1]; !slices.Contains(l.out, step.ID) {
			l.out = append(l.out, step.ID)
			l.query.Add("out", strconv.Itoa(n))
		}
	}
	return l, nil
}

func (l list) kept() intent.Plan { return l.plan.Kept(l.out...) }

// purpose binds a step-up to exactly the steps that are kept.
func (l list) purpose() string { return stepup.Approving(l.plan.ID(), l.kept().Digest()) }

// A planStep is Out if it has been left out, or is ticked to be.
type planStep struct {
	viewed
	Number int
	Out    bool
	// Optional is whether the viewer can leave it out, and Linked whether they can open its page.
	Optional, Linked bool
}

// A planDetail is all that a plan's page shows.
type planDetail struct {
	api.PlanHandle
	First    *intent.Intent
	Standing string
	Groups   [][]planStep
	Totals   []api.Total
	Kept     int
	// Votes has each person's last.
	Votes []intent.Decision
	Voted bool

	// Open is whether the viewer can decide, and Barred why they have no say. Stale is set if the list is no longer the one that they opened.
	Open, Stale bool
	Barred      error
	Halted      *intent.Refusal
	// Clears is set if leaving steps out would clear votes.
	Clears  bool
	Approve *approval
}

func (b *inbox) planPage(v *visit) error {
	l, err := b.listOf(v)
	if err != nil {
		return err
	}
	d, state := b.describe(v, l)
	f := frame{Title: "Plan", Source: withQuery(planPath(d.ID), l.query, "proof", v.field("proof")), OwnAlert: true}
	if slices.ContainsFunc(l.plan, func(step *intent.Intent) bool { return !step.Status.Settled() }) {
		if f.Version = version(state...); v.unchanged(f.Version) {
			return nil
		}
	}
	return show(v, "plan", f, d)
}

// describe also returns what changes whenever the page would.
func (b *inbox) describe(v *visit, l list) (d planDetail, state []string) {
	shown := api.NewPlan(l.plan, nil, v.Person, "")
	d = planDetail{PlanHandle: shown.PlanHandle, First: l.plan[0], Standing: planStanding(l.plan)}
	deciding := d.Status == intent.Pending && l.plan.Whole()
	if d.Stale = deciding && l.digest != d.Digest; d.Stale || !deciding {
		l.out, deciding = nil, false
	}
	var needed, stepUp bool
	for _, group := range shown.Groups() {
		var steps []planStep
		for _, member := range group {
			in := l.plan[member.Step.Number-1]
			s := planStep{viewed: b.view(v, in), Number: member.Step.Number, Out: in.LeftOut() || slices.Contains(l.out, in.ID), Linked: in.VisibleTo(v.Person)}
			say := deciding && s.Barred == nil && !in.LeftOut()
			s.Optional = say && in.Terms.Quorum > 0
			if d.Open, d.Barred = d.Open || say, cmp.Or(d.Barred, s.Barred); !s.Out {
				d.Halted, needed, d.Voted = cmp.Or(d.Halted, s.Halted), needed || s.Needed, d.Voted || s.Vote != nil
				stepUp = stepUp || say && in.Terms.StepUp && (len(l.out) > 0 || in.Awaits(v.Person))
			}
			d.noteVotes(in)
			steps, state = append(steps, s), append(state, fmt.Sprint(s.state(), s.Out))
		}
		d.Groups = append(d.Groups, steps)
	}
	d.Kept, d.Totals, d.Clears = len(l.kept()), b.Approver.Totals(l.kept()), len(l.out) > 0 && len(d.Votes) > 0
	if d.Open && d.Halted == nil && d.Kept > 0 && (needed || len(l.out) > 0) {
		d.Approve = new(b.approval(v, "Approve "+count(d.Kept, "step"), planPath(d.ID), l.query, l.purpose(), stepUp))
		state = append(state, d.Approve.Proof)
	}
	return d, state
}

func (d *planDetail) noteVotes(step *intent.Intent) {
	for _, vote := range step.Decisions {
		switch i := slices.IndexFunc(d.Votes, func(other intent.Decision) bool { return other.By.Is(vote.By) }); {
		case vote.LeaveOut:
		case i < 0:
			d.Votes = append(d.Votes, vote)
		case vote.At.After(d.Votes[i].At):
			d.Votes[i] = vote
		}
	}
}

func (b *inbox) signInToApprovePlan(v *visit) error {
	l, err := b.listOf(v)
	if err != nil {
		return err
	}
	return b.signInToStepUp(v, withQuery(planPath(l.plan.ID()), l.query), l.purpose())
}

func (b *inbox) planChallenge(v *visit) (stepup.Challenge, error) {
	l, err := b.listOf(v)
	if err != nil {
		return stepup.Challenge{}, err
	} else if l.plan.Status() != intent.Pending {
		return stepup.Challenge{}, planTooLate(l.plan)
	}
	return b.StepUp.Ask(v.Context(), v.Session, l.purpose())
}

func planTooLate(plan intent.Plan) error {
	return intent.Refuse(intent.CodeWrongStatus, "That press changed nothing. %s", planStanding(plan))
}

func (b *inbox) decidePlan(v *visit) error {
	l, err := b.listOf(v)
	if err != nil {
		return err
	}
	vote := v.vote(l.plan.ID(), intent.Digest(v.field("digest")))
	if vote.Verdict != intent.Approve {
		l.out = nil
	}
	if err = b.stepUp(v, &vote, l.purpose()); err == nil {
		_, err = b.Approver.DecidePlan(v.Context(), vote, l.out)
	}
	if err != nil && l.plan.Status() != intent.Pending {
		err = planTooLate(l.plan)
	}
	return v.done(err, planPath(l.plan.ID())+atDecision)
}
