// Package signin gives a browser a session, by OIDC or by a one-time link.
package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/services/approver/seal"
)

const (
	sessionCookie = "nodgate-session"
	linkLife      = 10 * time.Minute
)

// ErrSignedOut stands for a session that is missing, over or revoked.
var ErrSignedOut = intent.Refuse(intent.CodeUnauthenticated, "Your session has ended. Sign in again.")

// Options are what a Desk needs.
type Options struct {
	// Origin is where browsers reach the inbox.
	Origin     string
	Issuers    []endpoint.Issuer
	SessionFor time.Duration
	Verifier   *identity.Verifier
	Directives *directives.Book
	Tickets    seal.Press
	// Saw is told of each person who signs in with a provider.
	Saw func(identity.Credential)
}

// A Desk signs people in. What one replica's begins, another's can finish.
type Desk struct {
	opts      Options
	providers []*Provider
	// A session is stored, so that signing out ends it, and sealed, because the bucket is not authority.
	stored   channels.Bucket[string]
	sessions seal.Box[Session]
	links    seal.Box[Session]
	flows    seal.Box[flow]
}

// A Session is a person as their token described them.
type Session struct {
	// ID is a hash of the cookie, and cannot stand in for it.
	ID      string
	Person  intent.Principal
	Issuer  string
	Expires time.Time
}

// FormToken is what the session's forms carry against cross-site requests.
func (s Session) FormToken() string { return intent.Hash("form", s.ID) }

// New reads the client secrets. It does not use the network.
func New(opts Options) (*Desk, error) {
	// A change in who is trusted to decide ends the sessions from before it.
	var trusted []string
	d := &Desk{opts: opts}
	for _, issuer := range opts.Issuers {
		trusted = append(trusted, fmt.Sprint(issuer.Issuer, issuer.Tenants, issuer.ApproverClients, issuer.RolesClaim))
		if issuer.SignIn != nil {
			p, err := newProvider(issuer)
			if err != nil {
				return nil, err
			}
			d.providers = append(d.providers, p)
		}
	}
	trust := intent.Hash(slices.Sorted(slices.Values(trusted))...)
	d.stored = channels.NewBucket[string](opts.Tickets.Channels, "session")
	d.sessions = seal.New[Session](opts.Tickets, "session "+trust)
	d.links = seal.New[Session](opts.Tickets, "entry "+trust)
	d.flows = seal.New[flow](opts.Tickets, "flow")
	return d, nil
}

func sessionOf(c identity.Credential) (Session, error) {
	return Session{Person: c.Principal, Issuer: c.Issuer.Issuer, Expires: c.Expires}, c.InPerson()
}

func (d *Desk) revoked(s Session) bool {
	return d.opts.Directives.Known(s.Person.Tenant).Void(s.Person, time.Now())
}

// open replaces the browser's session.
func (d *Desk) open(w http.ResponseWriter, r *http.Request, s Session) (Session, error) {
	if d.revoked(s) {
		return s, intent.Refuse(intent.CodeRevoked, "Your access was revoked after this sign-in began.")
	}
	if latest := time.Now().Add(d.opts.SessionFor); s.Expires.After(latest) {
		s.Expires = latest
	}
	if err := d.forget(r); err != nil {
		return s, err
	}
	secret := rand.Text()
	s.ID = intent.Hash("session", secret)
	if _, err := d.stored.Put(r.Context(), s.ID, 0, d.sessions.Seal(s, s.Expires), time.Until(s.Expires)); err != nil {
		return s, err
	}
	d.setCookie(w, sessionCookie, secret, time.Until(s.Expires))
	return s, nil
}

// Current returns the request's session, or ErrSignedOut.
func (d *Desk) Current(r *http.Request) (Session, error) {
	s, _, err := d.read(r)
	if err == nil && d.revoked(s) {
		return Session{}, ErrSignedOut
	}
	return s, err
}

func (d *Desk) read(r *http.Request) (Session, uint64, error) {
	secret := d.cookie(r, sessionCookie)
	if secret == "" {
		return Session{}, 0, ErrSignedOut
	}
	id := intent.Hash("session", secret)
	sealed, revision, err := d.stored.Get(r.Context(), id)
	if err != nil || sealed == nil {
		return Session{}, 0, cmp.Or[error](err, ErrSignedOut)
	}
	s, err := d.sessions.Open(*sealed)
	if err != nil || s.ID != id {
		return Session{}, 0, ErrSignedOut
	}
	return s, revision, nil
}

// SignOut ends the session for every copy of its cookie.
func (d *Desk) SignOut(w http.ResponseWriter, r *http.Request) error {
	if err := d.forget(r); err != nil {
		return err
	}
	d.setCookie(w, sessionCookie, "", -time.Second)
	return nil
}

func (d *Desk) forget(r *http.Request) error {
	s, revision, err := d.read(r)
	if err == nil {
		_, err = d.stored.Put(r.Context(), s.ID, revision, "", time.Until(s.Expires))
	}
	if errors.Is(err, ErrSignedOut) || errors.Is(err, log.ErrConflict) {
		return nil
	}
	return err
}

// Link returns where the holder of a token finds the inbox. If their issuer has
// no sign-in page, the link signs them in, once.
func (d *Desk) Link(c identity.Credential) (api.InboxLink, error) {
	s, err := sessionOf(c)
	if err != nil || c.Issuer.SignIn != nil {
		return api.InboxLink{URL: d.opts.Origin + "/inbox"}, err
	}
	expires := time.Now().Add(min(linkLife, time.Until(s.Expires)))
	return api.InboxLink{URL: d.opts.Origin + "/inbox/enter/" + d.links.Seal(s, expires), ExpiresAt: expires.UTC()}, nil
}

// Invited returns whom a one-time link would sign in.
func (d *Desk) Invited(ctx context.Context, ticket string) (intent.Principal, error) {
	s, err := d.links.Peek(ctx, ticket)
	return s.Person, err
}

// Enter spends a one-time link.
func (d *Desk) Enter(w http.ResponseWriter, r *http.Request, ticket string) error {
	s, err := d.links.Spend(r.Context(), ticket)
	if err == nil {
		_, err = d.open(w, r, s)
	}
	return err
}

// secure is false only on loopback, which the configuration sees to.
func (d *Desk) secure() bool { return strings.HasPrefix(d.opts.Origin, "https:") }

// cookieName has the prefix that keeps a neighbouring host from planting the cookie.
func (d *Desk) cookieName(name string) string {
	if d.secure() {
		return "__Host-" + name
	}
	return name
}

func (d *Desk) setCookie(w http.ResponseWriter, name, value string, life time.Duration) {
	// Lax, because people arrive by links in chat, and from their provider.
	http.SetCookie(w, &http.Cookie{
		Name: d.cookieName(name), Value: value, Path: "/", MaxAge: int(life.Seconds()),
		Secure: d.secure(), HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (d *Desk) cookie(r *http.Request, name string) string {
	if cookie, err := r.Cookie(d.cookieName(name)); err == nil {
		return cookie.Value
	}
	return ""
}
