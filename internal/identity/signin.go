package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// A Registration is one of nodgate's clients at a provider, and what it asks for. It holds no secret.
type Registration struct {
	Issuer   string   `json:"issuer"`
	ClientID string   `json:"client_id"`
	Scopes   []string `json:"scopes"`
	// OptionalScopes are asked for if the provider lists them.
	OptionalScopes []string          `json:"optional_scopes,omitempty"`
	Params         map[string]string `json:"params,omitempty"`
	// Token is which of the provider's tokens stands for the person: "access", "id", or with "auto" the first if it is for one of Audiences.
	Token     string   `json:"token"`
	Audiences []string `json:"audiences,omitempty"`
	// ACR is what to ask for when stepping up.
	ACR []string `json:"acr,omitempty"`
}

// Registered describes one of the clients of an issuer that has sign_in.
func Registered(cfg endpoint.Issuer, clientID string) Registration {
	r := Registration{
		Issuer: cfg.Issuer, ClientID: clientID, Scopes: union([]string{"openid"}, cfg.SignIn.Scopes),
		Params: cfg.SignIn.Params, Token: cfg.SignIn.Token, Audiences: cfg.Audiences,
	}
	if cfg.SignIn.Scopes == nil {
		r.Scopes, r.OptionalScopes = union([]string{"openid", "profile"}, cfg.Scopes), []string{"email", offlineAccess}
		if (&issuer{Issuer: cfg}).readsGroups() {
			r.OptionalScopes = append(r.OptionalScopes, "groups")
		}
	}
	if cfg.StepUp != nil {
		r.ACR = cfg.StepUp.ACR
	}
	return r
}

const offlineAccess = "offline_access"

// GoesByID reports whether the ID token that came with an access token stands for the person.
func (r Registration) GoesByID(accessToken string) bool {
	return r.Token == endpoint.IDToken || r.Token != endpoint.AccessToken && !MeantFor(accessToken, r.Audiences)
}

// MeantFor reports whether a token is a JWT that claims to be for one of the audiences.
func MeantFor(token string, audiences []string) bool {
	_, c := parseUnverified(token)
	return slices.ContainsFunc(list(c["aud"]), func(audience string) bool { return slices.Contains(audiences, audience) })
}

// A Client signs people in with a provider.
type Client struct {
	Registration
	config oauth2.Config
	http   *http.Client
	// asksConsent is set where OpenID Connect gives a refresh token only with prompt=consent.
	asksConsent bool
}

// Discover asks the provider for its endpoints. The secret is empty for a public client.
func (r Registration) Discover(ctx context.Context, secret string) (*Client, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	p, err := newProvider(r.Issuer)
	if err != nil {
		return nil, err
	}
	found, err := get[struct {
		Authorization string   `json:"authorization_endpoint"`
		Token         string   `json:"token_endpoint"`
		Device        string   `json:"device_authorization_endpoint"`
		Scopes        []string `json:"scopes_supported"`
		EntraCloud    string   `json:"cloud_instance_name"`
	}](ctx, p, p.discoveryURL())
	if err != nil {
		return nil, err
	}
	for _, address := range []string{found.Authorization, found.Token, cmp.Or(found.Device, found.Token)} {
		u, err := url.Parse(address)
		if err == nil {
			err = p.permit(u)
		}
		if err != nil {
			return nil, fmt.Errorf("an endpoint of the provider: %w", err)
		}
	}
	offered := slices.DeleteFunc(slices.Clone(r.OptionalScopes), func(scope string) bool { return !slices.Contains(found.Scopes, scope) })
	c := &Client{Registration: r, http: p.client, config: oauth2.Config{
		ClientID: r.ClientID, ClientSecret: secret, Scopes: union(slices.Clone(r.Scopes), offered),
		Endpoint: oauth2.Endpoint{AuthURL: found.Authorization, TokenURL: found.Token, DeviceAuthURL: found.Device},
	}}
	if secret == "" {
		c.config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	// Entra needs no such prompt, and answers one by asking for an administrator.
	c.asksConsent = slices.Contains(c.config.Scopes, offlineAccess) && found.EntraCloud == ""
	return c, nil
}

func (c *Client) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, c.http)
}

// params returns what a sign-in asks for. A fresh one has the person authenticate again.
func (c *Client) params(fresh bool) (options []oauth2.AuthCodeOption) {
	params := map[string]string{}
	if c.asksConsent {
		params["prompt"] = "consent"
	}
	if maps.Copy(params, c.Params); fresh && !strings.Contains(params["prompt"], "login") {
		params["prompt"] = "login"
		if c.asksConsent {
			params["prompt"] = "login consent"
		}
	}
	for name, value := range params {
		if value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	if fresh {
		options = append(options, freshSignIn(c.ACR)...)
	}
	return options
}

// resource is the one parameter that RFC 8707 has token requests repeat.
func (c *Client) resource() (options []oauth2.AuthCodeOption) {
	if resource := c.Params["resource"]; resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", resource))
	}
	return options
}

// An Attempt is the secrets of one sign-in by the code flow.
type Attempt struct{ State, Nonce, Verifier string }

// NewAttempt returns random ones.
func NewAttempt() Attempt { return Attempt{rand.Text(), rand.Text(), oauth2.GenerateVerifier()} }

// Page returns where the person signs in.
func (c *Client) Page(a Attempt, redirectURI string, fresh bool) string {
	return c.config.AuthCodeURL(a.State, append(c.params(fresh),
		oauth2.SetAuthURLParam("redirect_uri", redirectURI), oauth2.SetAuthURLParam("nonce", a.Nonce), oauth2.S256ChallengeOption(a.Verifier))...)
}

// Redeem trades a code for tokens.
func (c *Client) Redeem(ctx context.Context, a Attempt, redirectURI, code string) (*oauth2.Token, error) {
	return discreet(c.config.Exchange(c.context(ctx), code, append(c.resource(), oauth2.SetAuthURLParam("redirect_uri", redirectURI), oauth2.VerifierOption(a.Verifier))...))
}

// ByDevice signs in by the device flow. prompt tells the person where to enter a code.
func (c *Client) ByDevice(ctx context.Context, fresh bool, prompt func(page, code string)) (*oauth2.Token, error) {
	if c.config.Endpoint.DeviceAuthURL == "" {
		return nil, errors.New("the provider has no device flow")
	}
	device, err := c.config.DeviceAuth(c.context(ctx), c.params(fresh)...)
	if err != nil {
		return discreet(nil, err)
	}
	prompt(device.VerificationURI, device.UserCode)
	return discreet(c.config.DeviceAccessToken(c.context(ctx), device, c.resource()...))
}

// Refresh trades a refresh token for new tokens, among which is the refresh token to use next.
func (c *Client) Refresh(ctx context.Context, refreshToken string) (*oauth2.Token, error) {
	// Only this part of the library can send more parameters with a grant.
	request := clientcredentials.Config{
		ClientID: c.ClientID, ClientSecret: c.config.ClientSecret, TokenURL: c.config.Endpoint.TokenURL, AuthStyle: c.config.Endpoint.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {refreshToken}},
	}
	if resource := c.Params["resource"]; resource != "" {
		request.EndpointParams.Set("resource", resource)
	}
	return discreet(request.Token(c.context(ctx)))
}

// ErrGrantRefused means that the provider no longer honours a code or a refresh token.
var ErrGrantRefused = errors.New("the provider has ended the sign-in")

// discreet drops the rest of a provider's refusal, which can quote a code or a secret.
func discreet(tokens *oauth2.Token, err error) (*oauth2.Token, error) {
	refused, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return tokens, err
	}
	answer := strings.TrimSpace(fmt.Sprintf("%s %.60s %s", refused.Response.Status, refused.ErrorCode, entraCode.FindString(refused.ErrorDescription)))
	if slices.Contains([]string{"invalid_grant", "interaction_required", "unauthorized_client"}, refused.ErrorCode) {
		return nil, fmt.Errorf("%w: %s", ErrGrantRefused, answer)
	}
	return nil, errors.New("the provider answered " + answer)
}

var entraCode = regexp.MustCompile(`AADSTS\d{1,10}`)

// IDTokenOf returns the ID token that came with the others, or "".
func IDTokenOf(tokens *oauth2.Token) string {
	raw, _ := tokens.Extra("id_token").(string)
	return raw
}
