// Package signin gives a browser a session, by OIDC or by a one-time link.
package signin

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/store/roster"
	"github.com/nodgate/nodgate/services/approver/seal"
)

const (
	channel  = "inbox"
	linkLife = 10 * time.Minute
)

// ErrSignedOut stands for a session that is missing, over or revoked.
var ErrSignedOut = intent.Refuse(intent.CodeUnauthenticated, "Your session has ended. Sign in again.")

// Options are what a Desk needs.
type Options struct {
	// Address is where browsers reach the inbox.
	Address    string
	Issuers    []endpoint.Issuer
	SessionFor time.Duration
	Verifier   *identity.Verifier
	Directives *directives.Book
	Tickets    seal.Press
	Notes      *notes.Notebook
	People     *roster.Roster
}

// A Desk signs people in. What one replica's begins, another's can finish.
type Desk struct {
	opts      Options
	providers []*Provider
	sessions  Store[Session, *Session]
	// A link carries only the secret of a stored invitation, so whoever reads the key that seals it still cannot make one.
	links       seal.Box[string]
	invitations Store[Session, *Session]
	flows       seal.Box[flow]
}

// A Session is a person as their token described them.
type Session struct {
	// ID is a hash of the cookie, and cannot stand in for it.
	ID      string
	Person  intent.Principal
	Issuer  string
	Expires time.Time
	Tokens  Tokens `json:",omitzero"`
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
		if rules := fmt.Sprint(issuer.Tenant, issuer.SamePeopleAs, issuer.SubjectClaim, issuer.GrantRoles); rules != "[]" {
			trusted = append(trusted, issuer.Issuer+rules)
		}
		if issuer.SignIn != nil {
			p, err := newProvider(issuer)
			if err != nil {
				return nil, err
			}
			d.providers = append(d.providers, p)
		}
	}
	trust := intent.Hash(slices.Sorted(slices.Values(trusted))...)
	d.sessions = NewStore[Session](d, channels.Sessions, "session "+trust)
	d.links, d.invitations = seal.New[string](opts.Tickets, "entry "+trust), NewStore[Session](d, channels.Invitations, "invitation "+trust)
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
	if latest := time.Now().Add(d.opts.SessionFor); s.Expires.After(latest) || s.Tokens.Refresh != "" {
		s.Expires = latest
	}
	if err := d.sessions.End(r.Context(), d.sessionID(r)); err != nil {
		return s, err
	}
	secret := rand.Text()
	s.ID = intent.Hash("session", secret)
	if err := d.sessions.Add(r.Context(), s); err != nil {
		return s, err
	}
	d.sessionCookie().set(w, secret, time.Until(s.Expires))
	d.opts.Notes.Note(entry.Access(entry.SignedIn, s.Person, channel))
	return s, nil
}

func (d *Desk) sessionID(r *http.Request) string {
	return intent.Hash("session", d.sessionCookie().read(r))
}

// Current returns the request's session, or ErrSignedOut. It renews one whose token has expired.
func (d *Desk) Current(r *http.Request) (Session, error) {
	if d.sessionCookie().read(r) == "" {
		return Session{}, ErrSignedOut
	}
	s, err := d.sessions.Current(r.Context(), d.sessionID(r), func(t Tokens) bool { return time.Now().After(t.Vouched) })
	if err != nil {
		return Session{}, err
	}
	return s, nil
}

// SignOut ends a session for every copy of its cookie.
func (d *Desk) SignOut(ctx context.Context, w http.ResponseWriter, s Session) error {
	if err := d.sessions.End(ctx, s.ID); err != nil {
		return err
	}
	d.sessionCookie().clear(w)
	d.opts.Notes.Note(entry.Access(entry.SignedOut, s.Person, channel))
	return nil
}

// Link returns where the holder of a token finds the inbox. If their issuer has
// no sign-in page, the link signs them in, once.
func (d *Desk) Link(ctx context.Context, c identity.Credential) (api.InboxLink, error) {
	s, err := sessionOf(c)
	if err != nil || c.Issuer.SignIn != nil {
		return api.InboxLink{URL: d.opts.Address + "/inbox"}, err
	}
	expires := time.Now().Add(min(linkLife, time.Until(s.Expires)))
	secret := rand.Text()
	s.ID = intent.Hash("invitation", secret)
	if err := d.invitations.Add(ctx, s); err != nil {
		return api.InboxLink{}, err
	}
	return api.InboxLink{URL: d.opts.Address + "/inbox/enter/" + d.links.Seal(secret, expires), ExpiresAt: expires.UTC()}, nil
}

// Invited returns whom a one-time link would sign in.
func (d *Desk) Invited(ctx context.Context, ticket string) (intent.Principal, error) {
	secret, err := d.links.Peek(ctx, ticket)
	if err != nil {
		return intent.Principal{}, err
	}
	s, _, err := d.invitations.Get(ctx, intent.Hash("invitation", secret))
	return s.Person, err
}

// Enter spends a one-time link.
func (d *Desk) Enter(w http.ResponseWriter, r *http.Request, ticket string) error {
	secret, err := d.links.Spend(r.Context(), ticket)
	if err != nil {
		return err
	}
	s, _, err := d.invitations.Get(r.Context(), intent.Hash("invitation", secret))
	if err == nil {
		err = d.invitations.End(r.Context(), s.ID)
	}
	if err == nil {
		_, err = d.open(w, r, s)
	}
	return err
}
