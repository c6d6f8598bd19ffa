package signin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	flowLife = 10 * time.Minute
	// skew is how far behind ours a provider's clock may be when it says that a sign-in is fresh.
	skew          = 10 * time.Second
	rediscovery   = time.Hour
	exchangeLimit = 15 * time.Second
	// backdating is how long before a sign-in Entra can date its tokens.
	backdating = 5*time.Minute + identity.Leeway
)

// A Provider is an issuer with which people sign in.
type Provider struct {
	endpoint.Issuer
	Label  string
	secret string
	known  atomic.Pointer[discovery]
}

type discovery struct {
	*identity.Client
	at time.Time
}

func newProvider(issuer endpoint.Issuer) (p *Provider, err error) {
	address, _ := url.Parse(issuer.Issuer) // The configuration checked it.
	p = &Provider{Issuer: issuer, Label: cmp.Or(issuer.SignIn.Label, address.Hostname())}
	p.secret, err = issuer.SignIn.ClientSecret.Reveal()
	return p, err
}

// Providers returns the issuers that have a sign-in page.
func (d *Desk) Providers() []*Provider { return d.providers }

// Provider returns the issuer with that name, or nil if it has no sign-in page.
func (d *Desk) Provider(issuer string) *Provider {
	for _, p := range d.providers {
		if p.Issuer.Issuer == issuer {
			return p
		}
	}
	return nil
}

// Logins describes the issuers that the command line can sign in with.
func (d *Desk) Logins() (all api.Logins) {
	for _, p := range d.providers {
		if id := p.SignIn.CLIClientID; id != "" {
			all.Logins = append(all.Logins, api.Login{Registration: identity.Registered(p.Issuer, id), RedirectURI: p.SignIn.CLIRedirectURI})
		}
	}
	return all
}

// A ProviderError is a fault between nodgate and a provider. Its cause is for the log.
type ProviderError struct{ error }

func (d *Desk) client(ctx context.Context, issuer string) (*identity.Client, error) {
	p := d.Provider(issuer)
	if p == nil {
		return nil, intent.Refuse(intent.CodeNotFound, "Nobody signs in here with that provider.")
	}
	if known := p.known.Load(); known == nil || time.Since(known.at) > rediscovery {
		client, err := identity.Registered(p.Issuer, p.SignIn.ClientID).Discover(ctx, p.secret)
		if err != nil {
			return nil, ProviderError{err}
		}
		p.known.Store(&discovery{Client: client, at: time.Now()})
	}
	return p.known.Load().Client, nil
}

// Address is where browsers reach the gateway.
func (d *Desk) Address() string { return d.opts.Address }

func (d *Desk) callback() string { return d.opts.Address + "/inbox/callback" }

// An Errand is what a sign-in is for.
type Errand struct {
	// Next is the page to return to.
	Next string
	// Purpose, unless it is empty, makes the person with this Tenant and Subject authenticate again.
	Purpose         string
	Tenant, Subject string
	// Consented is the request of an MCP client that the person has agreed to. Such a sign-in opens no session.
	Consented jsontext.Value `json:",omitzero"`
}

// A flow is a sign-in under way. Only the browser that began it has it.
type flow struct {
	Errand
	identity.Attempt
	Issuer string
	Began  time.Time
}

// Begin returns the provider's page for a sign-in by the code flow.
func (d *Desk) Begin(w http.ResponseWriter, r *http.Request, issuer string, errand Errand) (string, error) {
	client, err := d.client(r.Context(), issuer)
	if err != nil {
		return "", err
	}
	f := flow{Errand: errand, Attempt: identity.NewAttempt(), Issuer: issuer, Began: time.Now()}
	d.flowCookie(f.State).set(w, d.flows.Seal(f, f.Began.Add(flowLife)), flowLife)
	return client.Page(f.Attempt, d.callback(), errand.Purpose != ""), nil
}

// Finish takes the provider's answer, and opens a session unless the errand is a client's.
// If the errand has a purpose, that same person has authenticated since Begin.
func (d *Desk) Finish(w http.ResponseWriter, r *http.Request) (Session, Errand, error) {
	answer := r.URL.Query()
	cookie := d.flowCookie(answer.Get("state"))
	f, err := d.flows.Open(cookie.read(r))
	if err != nil || f.State != answer.Get("state") || answer.Has("iss") && !d.sameIssuer(answer.Get("iss"), f.Issuer) {
		return Session{}, Errand{}, intent.Refuse(intent.CodeInvalid, "This sign-in did not begin in this browser, or took too long. Start again.")
	}
	cookie.clear(w)
	if answer.Has("error") {
		return Session{}, f.Errand, intent.Refuse(intent.CodeUnauthenticated, "Your identity provider did not sign you in. It said: %.60s", answer.Get("error"))
	}
	c, tokens, err := d.redeem(r.Context(), f, answer.Get("code"))
	if failure, ok := errors.AsType[*identity.Error](err); ok {
		err = intent.Refuse(intent.CodeUnauthenticated, "Your identity provider's token was refused: %s.", failure)
	}
	switch {
	case err != nil:
		return Session{}, f.Errand, err
	case f.Purpose != "" && (c.Tenant != f.Tenant || !c.Named(f.Subject)):
		return Session{}, f.Errand, intent.Refuse(intent.CodeStepUpRequired, "You signed in as somebody else. Use the account that you began with.")
	case f.Purpose != "" && !c.SignedInSince(f.Began.Add(-skew)):
		return Session{}, f.Errand, intent.Refuse(intent.CodeStepUpRequired,
			"Your identity provider's token does not show that you signed in just now, in the way that is required (auth_time, acr).")
	}
	d.opts.People.Saw(c.Principal, c.Names...)
	s, err := sessionOf(c)
	if err != nil {
		return s, f.Errand, err
	}
	s.Tokens = keep(tokens, c.Expires)
	// The nonce proves that the provider vouched for the person after the sign-in began, whatever date it gave.
	if early := f.Began.Sub(c.IssuedAt); f.Consented != nil || early > 0 && early <= backdating {
		s.Person.IssuedAt = f.Began.UTC()
	}
	if f.Consented != nil {
		return s, f.Errand, d.flows.Mark(r.Context(), f.State, f.Began.Add(flowLife))
	}
	s, err = d.open(w, r, s)
	return s, f.Errand, err
}

// sameIssuer is RFC 9207's check against one provider's code being sent to
// another. A multi-tenant issuer answers under a name that is not configured.
func (d *Desk) sameIssuer(answering, asked string) bool {
	return answering == asked || d.Provider(answering) == nil
}

// redeem trades a code for the person's credential.
func (d *Desk) redeem(ctx context.Context, f flow, code string) (c identity.Credential, tokens *oauth2.Token, err error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeLimit)
	defer cancel()
	client, err := d.client(ctx, f.Issuer)
	if err != nil {
		return c, nil, err
	}
	if tokens, err = client.Redeem(ctx, f.Attempt, d.callback(), code); err != nil {
		return c, nil, ProviderError{err}
	}
	id, err := d.opts.Verifier.VerifyID(ctx, f.Issuer, client.ClientID, identity.IDTokenOf(tokens))
	switch {
	case err != nil:
		return c, nil, err
	case id.Nonce != f.Nonce:
		return c, nil, intent.Refuse(intent.CodeUnauthenticated, "The ID token belongs to another sign-in. Start again.")
	case client.GoesByID(tokens.AccessToken):
		c, err = id.Alone(tokens.AccessToken)
		return c, tokens, err
	}
	access, err := d.opts.Verifier.Verify(ctx, tokens.AccessToken)
	if failure, ok := errors.AsType[*identity.Error](err); ok {
		return c, nil, intent.Refuse(intent.CodeUnauthenticated,
			"Your identity provider's access token was refused: %s. Whoever runs this gateway has to check sign_in.scopes, or set sign_in.token to id.", failure)
	}
	if err == nil && access.Tenant != id.Tenant {
		err = intent.Refuse(intent.CodeUnauthenticated, "The ID token and the access token are of different tenants.")
	}
	// An access token need not say these.
	access.Name, access.Email, access.IssuedAt = cmp.Or(access.Name, id.Name), cmp.Or(access.Email, id.Email), cmp.Or(access.IssuedAt, id.IssuedAt)
	access.Names, access.Principal = slices.Concat(id.Names, access.Names), access.AlsoCalled(id.OtherNames...)
	// Only an ID token has to say when the person authenticated. Entra may sign the access token as its other issuer.
	access.Issuer, access.AuthTime, access.Contexts = id.Issuer, id.AuthTime, slices.Concat(id.Contexts, access.Contexts)
	return access, tokens, err
}
