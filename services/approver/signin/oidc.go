package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	flowCookie = "nodgate-flow"
	flowLife   = 10 * time.Minute
	// skew is how far behind ours a provider's clock may be when it says that a sign-in is fresh.
	skew          = 10 * time.Second
	rediscovery   = time.Hour
	exchangeLimit = 15 * time.Second
)

// A Provider is an issuer with which people sign in.
type Provider struct {
	endpoint.Issuer
	Label  string
	secret string
	known  atomic.Pointer[discovery]
}

type discovery struct {
	identity.Endpoints
	at time.Time
}

func newProvider(issuer endpoint.Issuer) (p *Provider, err error) {
	address, _ := url.Parse(issuer.Issuer) // The configuration checked it.
	p = &Provider{Issuer: issuer, Label: cmp.Or(issuer.SignIn.Label, address.Hostname())}
	if secret := issuer.SignIn.ClientSecret; secret.Template() != "" {
		p.secret, err = secret.Reveal()
	}
	return p, err
}

func (p *Provider) scopes() []string {
	scopes := p.SignIn.Scopes
	if scopes == nil {
		scopes = append([]string{"profile"}, p.Scopes...)
	}
	return append([]string{"openid"}, slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return scope == "openid" })...)
}

func (p *Provider) contexts() []string {
	if p.StepUp == nil {
		return nil
	}
	return p.StepUp.ACR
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
			all.Logins = append(all.Logins, api.Login{Issuer: p.Issuer.Issuer, ClientID: id, Scopes: p.scopes(), Token: p.SignIn.Token, ACR: p.contexts()})
		}
	}
	return all
}

// A ProviderError is a fault between nodgate and a provider. Its cause is for the log.
type ProviderError struct{ error }

func (d *Desk) client(ctx context.Context, issuer string) (*Provider, *oauth2.Config, error) {
	p := d.Provider(issuer)
	if p == nil {
		return nil, nil, intent.Refuse(intent.CodeNotFound, "Nobody signs in here with that provider.")
	}
	if known := p.known.Load(); known == nil || time.Since(known.at) > rediscovery {
		endpoints, err := identity.Discover(ctx, issuer)
		if err != nil {
			return nil, nil, ProviderError{err}
		}
		p.known.Store(&discovery{Endpoints: endpoints, at: time.Now()})
	}
	known := p.known.Load()
	return p, &oauth2.Config{
		ClientID: p.SignIn.ClientID, ClientSecret: p.secret, Scopes: p.scopes(), RedirectURL: d.opts.Origin + "/inbox/callback",
		Endpoint: oauth2.Endpoint{AuthURL: known.Authorization, TokenURL: known.Token},
	}, nil
}

// An Errand is what a sign-in is for.
type Errand struct {
	// Next is the page to return to.
	Next string
	// Purpose, unless it is empty, makes the person with this Tenant and Subject authenticate again.
	Purpose         string
	Tenant, Subject string
}

// A flow is a sign-in under way. Only the browser that began it has it.
type flow struct {
	Errand
	Issuer                 string
	State, Nonce, Verifier string
	Began                  time.Time
}

// Begin returns the provider's page for a sign-in by the code flow.
func (d *Desk) Begin(w http.ResponseWriter, r *http.Request, issuer string, errand Errand) (string, error) {
	p, client, err := d.client(r.Context(), issuer)
	if err != nil {
		return "", err
	}
	f := flow{Errand: errand, Issuer: issuer, State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), Began: time.Now()}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(f.Verifier), oauth2.SetAuthURLParam("nonce", f.Nonce)}
	if errand.Purpose != "" {
		options = append(append(options, oauth2.SetAuthURLParam("prompt", "login")), identity.FreshSignIn(p.contexts())...)
	}
	// Named by its state, so that two tabs can each be signing in.
	d.setCookie(w, flowCookie+"-"+f.State, d.flows.Seal(f, f.Began.Add(flowLife)), flowLife)
	return client.AuthCodeURL(f.State, options...), nil
}

// Finish takes the provider's answer, and opens a session. If the errand has a
// purpose, that same person has authenticated since Begin.
func (d *Desk) Finish(w http.ResponseWriter, r *http.Request) (Session, Errand, error) {
	answer := r.URL.Query()
	name := flowCookie + "-" + answer.Get("state")
	f, err := d.flows.Open(d.cookie(r, name))
	if err != nil || f.State != answer.Get("state") || answer.Has("iss") && !d.sameIssuer(answer.Get("iss"), f.Issuer) {
		return Session{}, Errand{}, intent.Refuse(intent.CodeInvalid, "This sign-in did not begin in this browser, or took too long. Start again.")
	}
	d.setCookie(w, name, "", -time.Second)
	if answer.Has("error") {
		return Session{}, f.Errand, intent.Refuse(intent.CodeUnauthenticated, "Your identity provider did not sign you in. It said: %.60s", answer.Get("error"))
	}
	c, err := d.redeem(r.Context(), f, answer.Get("code"))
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
	d.opts.Saw(c)
	s, err := sessionOf(c)
	if err == nil {
		s, err = d.open(w, r, s)
	}
	return s, f.Errand, err
}

// sameIssuer is RFC 9207's check against one provider's code being sent to
// another. A multi-tenant issuer answers under a name that is not configured.
func (d *Desk) sameIssuer(answering, asked string) bool {
	return answering == asked || d.Provider(answering) == nil
}

// redeem trades a code for the person's credential.
func (d *Desk) redeem(ctx context.Context, f flow, code string) (identity.Credential, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeLimit)
	defer cancel()
	p, client, err := d.client(ctx, f.Issuer)
	if err != nil {
		return identity.Credential{}, err
	}
	tokens, err := client.Exchange(context.WithValue(ctx, oauth2.HTTPClient, p.known.Load().Client), code, oauth2.VerifierOption(f.Verifier))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// The rest of the answer can quote the code or the secret.
		err = errors.New("the token endpoint answered " + refused.Response.Status + " " + refused.ErrorCode)
	}
	if err != nil {
		return identity.Credential{}, ProviderError{err}
	}
	raw, _ := tokens.Extra("id_token").(string)
	id, err := d.opts.Verifier.InspectID(ctx, f.Issuer, client.ClientID, raw)
	switch {
	case err != nil:
		return id, err
	case id.Nonce != f.Nonce:
		return id, intent.Refuse(intent.CodeUnauthenticated, "The ID token belongs to another sign-in. Start again.")
	case p.SignIn.Token == "id":
		return id.Alone(tokens.AccessToken)
	}
	access, err := d.opts.Verifier.Inspect(ctx, tokens.AccessToken)
	if failure, ok := errors.AsType[*identity.Error](err); ok {
		return access, intent.Refuse(intent.CodeUnauthenticated,
			"Your identity provider's access token was refused: %s. Whoever runs this gateway has to check sign_in.scopes, or set sign_in.token to id.", failure)
	}
	if err == nil && access.Tenant != id.Tenant {
		err = intent.Refuse(intent.CodeUnauthenticated, "The ID token and the access token are of different tenants.")
	}
	// An access token need not say these.
	access.Name, access.IssuedAt = cmp.Or(access.Name, id.Name), cmp.Or(access.IssuedAt, id.IssuedAt)
	access.Names = slices.Concat(id.Names, access.Names)
	// Only an ID token has to say when the person authenticated. Entra may sign the access token as its other issuer.
	access.Issuer, access.AuthTime, access.Contexts = id.Issuer, id.AuthTime, slices.Concat(id.Contexts, access.Contexts)
	return access, err
}
