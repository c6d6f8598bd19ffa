package inbox

import (
	"net/url"
	"path"
	"strings"

	"github.com/nodgate/nodgate/services/approver/signin"
)

// next is the page to go to after signing in, which is always one of the inbox's.
func (v *visit) next() string {
	const longest = 2000 // It has to fit in a cookie.
	u, err := url.Parse(v.field("next"))
	if err != nil || !strings.HasPrefix(u.Path, home+"/") || path.Clean(u.Path) != u.Path || len(u.RequestURI()) > longest {
		return home
	}
	return u.RequestURI()
}

func (b *inbox) signInPage(v *visit) error {
	if _, err := b.Desk.Current(v.Request); err == nil {
		return v.redirect(v.next())
	}
	return show(v, "signin", frame{Title: "Sign in", Bare: true}, struct {
		Providers []*signin.Provider
		Next      string
	}{b.Desk.Providers(), v.next()})
}

func (b *inbox) startSignIn(v *visit) error {
	address, err := b.Desk.Begin(v.w, v.Request, v.field("issuer"), signin.Errand{Next: v.next()})
	return v.done(err, address)
}

// finishSignIn is a GET, as OIDC has it, so a step-up only returns to the page with its proof.
func (b *inbox) finishSignIn(v *visit) error {
	session, errand, err := b.Desk.Finish(v.w, v.Request)
	if err != nil {
		return b.Approver.Audited(session.Person, err)
	}
	if errand.Consented != nil {
		if b.Broker == nil {
			return errNoPage
		}
		v.leadsAway()
		address, err := b.Broker.Grant(v.Context(), session, errand.Consented)
		return v.done(err, address)
	}
	if errand.Purpose != "" {
		errand.Next += "?proof=" + b.StepUp.SignedIn(session, errand.Purpose)
	}
	return v.redirect(errand.Next)
}

// enterPage spends nothing, because chat and mail programs follow links by themselves.
func (b *inbox) enterPage(v *visit) error {
	person, err := b.Desk.Invited(v.Context(), v.PathValue("ticket"))
	if err != nil {
		return err
	}
	return show(v, "enter", frame{Title: "Sign in", Bare: true}, person)
}

func (b *inbox) enter(v *visit) error {
	return v.done(b.Desk.Enter(v.w, v.Request, v.PathValue("ticket")), home)
}

func (b *inbox) signOut(v *visit) error {
	return v.done(b.Desk.SignOut(v.Context(), v.w, v.Session), "/inbox/signin?done=signed-out")
}
