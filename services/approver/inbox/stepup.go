package inbox

import (
	"net/url"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

// An approval is the button that approves, and the ways in which the viewer can step up for it.
type approval struct {
	Label  string
	StepUp bool
	// Challenge and SignIn are the paths at which those ways begin, or empty. Proof is set once the viewer has signed in again.
	Challenge, SignIn, Proof string
}

// approval is for the page at path. query is what that page needs to show the same after a sign-in.
func (b *inbox) approval(v *visit, label, path string, query url.Values, purpose string, stepUp bool) approval {
	a := approval{Label: label, StepUp: stepUp}
	if b.StepUp.Passkeys() && len(b.Directives.Known(v.Person.Tenant).PasskeysOf(v.Person)) > 0 {
		a.Challenge = path + "/challenge"
	}
	if b.stepsUpBySignIn(v) {
		a.SignIn = withQuery(path+"/signin", query)
	}
	if proof := v.field("proof"); b.StepUp.Holds(v.Context(), v.Session, purpose, proof) {
		a.Proof = proof
	}
	return a
}

func (b *inbox) stepsUpBySignIn(v *visit) bool {
	p := b.Desk.Provider(v.Issuer)
	return p != nil && p.StepUp != nil
}

func (b *inbox) signInToStepUp(v *visit, next, purpose string) error {
	if !b.stepsUpBySignIn(v) {
		return intent.Refuse(intent.CodeStepUpRequired, "Signing in again does not count as step-up here. Use a passkey.")
	}
	return b.signInAgain(v, next+atDecision, purpose)
}

func (b *inbox) signInAgain(v *visit, next, purpose string) error {
	address, err := b.Desk.Begin(v.w, v.Request, v.Issuer, signin.Errand{Next: next, Purpose: purpose, Tenant: v.Person.Tenant, Subject: v.Person.Subject})
	return v.done(err, address)
}

func (v *visit) answer() stepup.Answer {
	return stepup.Answer{Ticket: v.field("ticket"), Credential: v.field("credential")}
}

// stepUp spends the proof that came with an approval, if one did, and marks the vote with it.
func (b *inbox) stepUp(v *visit, vote *approver.Vote, purpose string) (err error) {
	switch {
	case vote.Verdict != intent.Approve:
	case v.field("credential") != "":
		vote.StepUp, err = approver.StepUpPasskey, b.StepUp.Check(v.Context(), v.Session, purpose, v.answer())
	case v.field("proof") != "":
		vote.StepUp, err = approver.StepUpSignIn, b.StepUp.SpendSignIn(v.Context(), v.Session, purpose, v.field("proof"))
	}
	return b.Approver.Audited(v.Person, err)
}
