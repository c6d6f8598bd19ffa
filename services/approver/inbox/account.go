package inbox

import (
	"cmp"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/oauth"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

const accountPath = "/inbox/account"

type account struct {
	Expires     time.Time
	Passkeys    []control.Passkey
	Links       []control.Link
	Brokers     bool
	Connections []oauth.Connection
	Backends    bool
	// Unavailable says why no passkey can be added.
	Unavailable error
	// SignIn is whether signing in again can stand in for a code, and Proof is set once it has.
	SignIn bool
	Proof  string
}

func (b *inbox) accountPage(v *visit) error {
	state, err := b.Directives.Current(v.Context(), v.Person.Tenant, 0)
	if err != nil {
		return err
	}
	a := account{
		Expires: v.Expires, Passkeys: state.PasskeysOf(v.Person), Links: state.LinksOf(v.Person, time.Now()),
		SignIn: b.Desk.Provider(v.Issuer) != nil, Backends: len(b.Policy.Current().Connectable()) > 0,
	}
	if a.Brokers = b.Broker != nil; a.Brokers {
		if a.Connections, err = b.Broker.Connections(v.Context(), v.Person); err != nil {
			return err
		}
	}
	if a.Unavailable = approver.RoomForPasskey(len(a.Passkeys)); !b.StepUp.Passkeys() {
		a.Unavailable = stepup.ErrNoHostName
	}
	if proof := cmp.Or(v.field("proof"), v.field("code")); b.StepUp.Holds(v.Context(), v.Session, stepup.Enrolling, proof) {
		a.Proof = proof
	}
	return show(v, "account", frame{Title: "Your account", Tab: accountPath, Source: accountPath}, a)
}

func (b *inbox) signInToEnrol(v *visit) error { return b.signInAgain(v, accountPath, stepup.Enrolling) }

func (b *inbox) beginEnrolment(v *visit) (stepup.Challenge, error) {
	challenge, err := b.StepUp.BeginEnrolment(v.Context(), v.Session, v.field("code"), v.field("name"))
	return challenge, b.Approver.Audited(v.Person, err)
}

func (b *inbox) enrol(v *visit) error {
	return v.done(b.StepUp.Enrol(v.Context(), v.Session, v.field("code"), v.field("name"), v.answer()), accountPath+"?done=enrolled")
}

func (b *inbox) confirmRemoval(v *visit) error {
	state, err := b.Directives.Current(v.Context(), v.Person.Tenant, 0)
	if err != nil {
		return err
	}
	held := state.PasskeysOf(v.Person)
	i := slices.IndexFunc(held, func(key control.Passkey) bool { return key.ID == v.PathValue("id") })
	if i < 0 {
		return v.redirect(accountPath)
	}
	return show(v, "remove", frame{Title: "Remove a passkey", Tab: accountPath, Bare: true}, struct {
		control.Passkey
		Last bool
	}{held[i], len(held) == 1})
}

func (b *inbox) removePasskey(v *visit) error {
	return v.done(b.Approver.RemovePasskey(v.Context(), v.Person, v.PathValue("id")), accountPath+"?done=removed")
}

func (b *inbox) linkPage(v *visit) error {
	offered, err := b.Approver.Offered(v.Context(), v.PathValue("offer"))
	if err != nil {
		return err
	}
	return show(v, "link", frame{Title: "Link a chat account", Bare: true}, struct {
		control.Account
		// Stale says why the session cannot link it. Provider is nil if there is none to sign in with again.
		Stale    error
		Provider *signin.Provider
		Here     string
	}{offered, approver.MayLink(v.Person), b.Desk.Provider(v.Issuer), v.URL.Path})
}

func (b *inbox) link(v *visit) error {
	return v.done(b.Approver.Link(v.Context(), v.Person, v.PathValue("offer")), accountPath+"?done=linked")
}

func (b *inbox) unlink(v *visit) error {
	return v.done(b.Approver.Unlink(v.Context(), v.Person, v.PathValue("id")), accountPath+"?done=unlinked")
}
