package inbox

import (
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

func pathOf(id intent.ID) string { return "/inbox/intents/" + string(id) }

// A detail is an intent, and what the viewer can do about it.
type detail struct {
	*intent.Intent
	// Outcome is as much of it as the viewer may see.
	Outcome *intent.Outcome
	// Barred says why the viewer has no say, if they have none.
	Barred error
	Voted  bool
	Halted *intent.Refusal

	// These are the ways in which the viewer can step up. Proof is set once they have signed in again.
	Passkey, SignIn bool
	Proof           string
}

func (b *inbox) named(v *visit) (*intent.Intent, error) {
	id, ok := intent.ParseID(v.PathValue("id"))
	if !ok {
		return nil, intent.ErrNotFound
	}
	return b.Approver.Get(v.Context(), v.Person, id)
}

func (b *inbox) intentPage(v *visit) error {
	in, err := b.named(v)
	if err != nil {
		return err
	}
	state := b.Directives.Known(v.Person.Tenant)
	d := detail{
		Intent: in, Outcome: api.NewIntent(in, v.Person, "").Outcome,
		Barred: in.Terms.Admit(v.Person, in.Caller), Voted: in.DecidedBy(v.Person),
		Passkey: b.StepUp.Passkeys() && len(state.PasskeysOf(v.Person)) > 0, SignIn: b.stepsUpBySignIn(v),
	}
	if in.Waiting() {
		d.Halted = state.Halted(in.Caller, in.Tool, b.Policy.Current().Names(in.Tool)...)
	}
	f := frame{Title: in.Tool, Source: pathOf(in.ID)}
	if proof := v.field("proof"); b.StepUp.Holds(v.Context(), v.Session, stepup.Approving(in.ID, in.Digest), proof) {
		d.Proof, f.Source = proof, f.Source+"?proof="+proof
	}
	if !in.Status.Settled() {
		f.Version = version(in)
	}
	if d.Halted != nil {
		f.Version += "-halted" // A halt is no event of the intent's.
	}
	if f.Version != "" && v.unchanged(f.Version) {
		return nil
	}
	return show(v, "intent", f, d)
}

func (b *inbox) stepsUpBySignIn(v *visit) bool {
	p := b.Desk.Provider(v.Issuer)
	return p != nil && p.StepUp != nil
}

func (b *inbox) signInToApprove(v *visit) error {
	in, err := b.named(v)
	if err != nil {
		return err
	}
	if !b.stepsUpBySignIn(v) {
		return intent.Refuse(intent.CodeStepUpRequired, "Signing in again does not count as step-up here. Use a passkey.")
	}
	return b.signInAgain(v, pathOf(in.ID), stepup.Approving(in.ID, in.Digest))
}

func (b *inbox) signInAgain(v *visit, next, purpose string) error {
	address, err := b.Desk.Begin(v.w, v.Request, v.Issuer, signin.Errand{Next: next, Purpose: purpose, Tenant: v.Person.Tenant, Subject: v.Person.Subject})
	return v.done(err, address)
}

// challenge is for the digest that the page showed, which Decide holds against the intent's.
func (b *inbox) challenge(v *visit) (stepup.Challenge, error) {
	in, err := b.named(v)
	if err != nil {
		return stepup.Challenge{}, err
	}
	if in.Status != intent.Pending || in.Overdue(time.Now()) {
		return stepup.Challenge{}, intent.Refuse(intent.CodeWrongStatus, "This call is no longer waiting for a decision.")
	}
	return b.StepUp.Ask(v.Context(), v.Session, stepup.Approving(in.ID, intent.Digest(v.field("digest"))))
}

func (v *visit) answer() stepup.Answer {
	return stepup.Answer{Ticket: v.field("ticket"), Credential: v.field("credential")}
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
	switch purpose := stepup.Approving(id, vote.Digest); {
	case vote.Verdict != intent.Approve:
	case v.field("credential") != "":
		vote.StepUp, err = approver.StepUpPasskey, b.StepUp.Check(v.Context(), v.Session, purpose, v.answer())
	case v.field("proof") != "":
		vote.StepUp, err = approver.StepUpSignIn, b.StepUp.SpendSignIn(v.Context(), v.Session, purpose, v.field("proof"))
	}
	if err != nil {
		return b.Approver.Audited(v.Person, err)
	}
	_, err = b.Approver.Decide(v.Context(), vote)
	return v.done(err, pathOf(id))
}

func (b *inbox) resolve(v *visit) error {
	id, ok := intent.ParseID(v.PathValue("id"))
	if !ok {
		return intent.ErrNotFound
	}
	finding := intent.Resolution{Status: intent.Status(v.field("outcome")), By: v.Person, Reason: v.field("reason")}
	_, err := b.Approver.Resolve(v.Context(), channel, id, finding)
	return v.done(err, pathOf(id))
}
