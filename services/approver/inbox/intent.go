package inbox

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

// atDecision leads to where the buttons were, which is where a page says what came of them.
const atDecision = "#decision"

func pathOf(id intent.ID) string { return "/inbox/intents/" + string(id) }

// A viewed is an intent as one person finds it.
type viewed struct {
	*intent.Intent
	// Barred says why the viewer has no say, if they have none. Needed is whether their approval would help.
	Barred error
	Needed bool
	// Vote is the viewer's own.
	Vote *intent.Decision
	// Halted is what would end the call if it were approved now.
	Halted      *intent.Refusal
	Description string
}

func (b *inbox) view(v *visit, in *intent.Intent) viewed {
	c := viewed{Intent: in, Barred: in.Terms.Admit(v.Person, in.Caller), Needed: in.Needs(v.Person)}
	if in.Status.Resolvable() {
		c.Barred = in.AdmitFinding(v.Person)
	}
	for _, d := range in.Decisions {
		if d.By.Is(v.Person) {
			c.Vote = &d
		}
	}
	if in.Waiting() {
		c.Halted = b.Approver.Halted(&in.Request)
	}
	if tool := b.Policy.Current().Tool(in.Tool); tool != nil {
		c.Description = tool.Description
	}
	return c
}

// Open reports whether the viewer can give a verdict on the call by itself.
func (c viewed) Open() bool { return c.Status == intent.Pending && c.Barred == nil && c.Place == nil }

// Approvable reports whether the viewer is asked to approve it.
func (c viewed) Approvable() bool { return c.Open() && c.Needed && c.Halted == nil }

// Amendable reports whether the viewer can approve a changed call in its place.
func (c viewed) Amendable() bool { return c.Open() && c.Halted == nil && len(c.Terms.Amendable) > 0 }

// state changes with every event of the call, and with a halt, which is none.
func (c viewed) state() string { return fmt.Sprint(c.ID, len(c.History), c.Halted) }

// A detail is all that a call's page shows.
type detail struct {
	viewed
	// Outcome is as much of it as the viewer may see.
	Outcome  *intent.Outcome
	Findings []finding
	// Successor is the call that an amendment made of this one, if it is there and the viewer may see it.
	Successor *intent.Intent
	Approve   approval
	Auditor   bool
}

// A finding is Replaced once its author has given another.
type finding struct {
	intent.Resolution
	Replaced bool
}

// Found counts the viewer's findings.
func (d detail) Found(viewer intent.Principal) int {
	return len(slices.DeleteFunc(slices.Clone(d.Findings), func(f finding) bool { return !f.By.Is(viewer) }))
}

func (b *inbox) get(v *visit, text string) (*intent.Intent, error) {
	id, ok := intent.ParseID(text)
	if !ok {
		return nil, intent.ErrNotFound
	}
	return b.Approver.Get(v.Context(), v.Person, id)
}

func (b *inbox) named(v *visit) (*intent.Intent, error) { return b.get(v, v.PathValue("id")) }

func (b *inbox) intentPage(v *visit) error {
	in, err := b.named(v)
	auditor := v.Person.Has(intent.RoleAudit)
	if id, ok := intent.ParseID(v.PathValue("id")); ok && auditor && errors.Is(err, intent.ErrNotFound) {
		return v.redirect(auditPath + "/calls/" + string(id)) // That page has every call, and outlasts retention.
	}
	if err != nil {
		return err
	}
	d := detail{viewed: b.view(v, in), Outcome: api.NewIntent(in, v.Person, "").Outcome, Auditor: auditor}
	d.Approve = b.approval(v, "Approve", pathOf(in.ID), nil, stepup.Approving(in.ID, in.Digest), in.Terms.StepUp)
	f, state := frame{Title: in.Tool, Source: withQuery(pathOf(in.ID), nil, "proof", d.Approve.Proof), OwnAlert: true}, d.state()
	live := !in.Status.Settled() || in.AwaitsFindings()
	if amendment := in.Amendment(); amendment != nil {
		if d.Successor, err = b.get(v, string(amendment.Successor)); err == nil {
			live, state = !d.Successor.Status.Settled(), state+string(d.Successor.Status)
		} else if !errors.Is(err, intent.ErrNotFound) {
			return err
		}
	}
	if live {
		if f.Version = version(state, d.Approve.Proof); v.unchanged(f.Version) {
			return nil
		}
	}
	given, err := b.Approver.Findings(v.Context(), in)
	if err != nil {
		return err
	}
	for i, r := range given {
		d.Findings = append(d.Findings, finding{r, slices.ContainsFunc(given[i+1:], func(later intent.Resolution) bool { return later.By.Is(r.By) })})
	}
	return show(v, "intent", f, d)
}

// result sends a backend's bytes as a file that no browser opens by itself, whatever type the backend gave.
func (b *inbox) result(v *visit) error {
	in, err := b.named(v)
	if err != nil {
		return err
	} else if in.Outcome == nil || in.Outcome.Result.Binary == nil {
		return errNoPage
	}
	v.w.Header().Set("Content-Type", "application/octet-stream")
	v.w.Header().Set("Content-Disposition", `attachment; filename="result-`+in.ID.Short()+`.bin"`)
	_, _ = v.w.Write(in.Outcome.Result.Binary) // This fails only if the client has gone.
	return nil
}

func (b *inbox) signInToApprove(v *visit) error {
	in, err := b.named(v)
	if err != nil {
		return err
	}
	return b.signInToStepUp(v, pathOf(in.ID), stepup.Approving(in.ID, in.Digest))
}

// challenge is for the digest that the page showed, which Decide holds against the intent's.
func (b *inbox) challenge(v *visit) (stepup.Challenge, error) {
	in, err := b.named(v)
	if err != nil {
		return stepup.Challenge{}, err
	}
	if in.Status != intent.Pending || in.Overdue(time.Now()) {
		return stepup.Challenge{}, tooLate(in)
	}
	return b.StepUp.Ask(v.Context(), v.Session, stepup.Approving(in.ID, intent.Digest(v.field("digest"))))
}

func (v *visit) vote(id intent.ID, digest intent.Digest) approver.Vote {
	return approver.Vote{By: v.Person, Channel: channel, Intent: id, Digest: digest, Verdict: intent.Verdict(v.field("verdict")), Reason: v.field("reason")}
}

func (b *inbox) decide(v *visit) (err error) {
	id, ok := intent.ParseID(v.PathValue("id"))
	if !ok {
		return intent.ErrNotFound
	}
	vote := v.vote(id, intent.Digest(v.field("digest")))
	if err = b.stepUp(v, &vote, stepup.Approving(id, vote.Digest)); err == nil {
		_, err = b.cast(v, vote)
	}
	return v.done(err, pathOf(id)+atDecision)
}

// cast tells a vote that comes late who was first.
func (b *inbox) cast(v *visit, vote approver.Vote) (*intent.Intent, error) {
	in, err := b.Approver.Decide(v.Context(), vote)
	if refusal := intent.AsRefusal(err); refusal != nil && (refusal.Code == intent.CodeWrongStatus || refusal.Code == intent.CodeTooLate) {
		if ended, getErr := b.get(v, string(vote.Intent)); getErr == nil {
			return nil, tooLate(ended)
		}
	}
	return in, err
}

func tooLate(in *intent.Intent) error {
	if in.Status == intent.Pending {
		return intent.Refuse(intent.CodeTooLate, "That press changed nothing. The time to decide had run out.")
	}
	return intent.Refuse(intent.CodeWrongStatus, "That press changed nothing. %s", standing(in))
}

func (b *inbox) resolve(v *visit) error {
	id, ok := intent.ParseID(v.PathValue("id"))
	if !ok {
		return intent.ErrNotFound
	}
	finding := intent.Resolution{Status: intent.Status(v.field("outcome")), By: v.Person, Reason: v.field("reason")}
	_, err := b.Approver.Resolve(v.Context(), channel, id, finding)
	return v.done(err, pathOf(id)+atDecision)
}
