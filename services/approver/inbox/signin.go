package inbox

import (
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/nodgate/nodgate/services/approver/signin"
)

// askedCookie remembers which page led to signing in, for a link that comes from the command line and cannot know.
const askedCookie, askedLife = "nodgate-asked", 15 * time.Minute

// ownPage returns the address of one of the inbox's pages as it is, and home for any other.
func ownPage(address string) string {
	const longest = 2000 // It has to fit in a cookie.
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(u.Path+"/", home+"/") || path.Clean(u.Path) != u.Path || len(u.RequestURI()) > longest {
		return home
	}
	return u.RequestURI()
}

// next is the page to go to after signing in.
func (v *visit) next() string { return ownPage(v.field("next")) }

// cameFrom is the page whose form was sent.
func (v *visit) cameFrom() string {
	u, err := url.Parse(v.Referer())
	if err != nil {
		return home
	}
	return ownPage(strings.TrimPrefix(u.RequestURI(), v.base))
}

func (b *inbox) rememberAsked(v *visit, page string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: askedCookie, Value: url.QueryEscape(page), Path: v.base + "/inbox/enter", MaxAge: int(life.Seconds()),
		Secure: strings.HasPrefix(b.Address, "https:"), HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (b *inbox) signInPage(v *visit) error {
	if _, err := b.Desk.Current(v.Request); err == nil {
		return v.redirect(v.next())
	}
	if v.next() != home {
		b.rememberAsked(v, v.next(), askedLife)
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
		next, err := url.Parse(errand.Next)
		if err != nil {
			return err
		}
		query := next.Query()
		query.Set("proof", b.StepUp.SignedIn(session, errand.Purpose))
		next.RawQuery = query.Encode()
		errand.Next = next.String()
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
	if err := b.Desk.Enter(v.w, v.Request, v.PathValue("ticket")); err != nil {
		return err
	}
	var asked string
	if cookie, err := v.Cookie(askedCookie); err == nil {
		asked, _ = url.QueryUnescape(cookie.Value) // What cannot be read leads home.
		b.rememberAsked(v, "", -time.Second)
	}
	return v.redirect(ownPage(asked))
}

func (b *inbox) signOut(v *visit) error {
	return v.done(b.Desk.SignOut(v.Context(), v.w, v.Session), "/inbox/signin?done=signed-out")
}
