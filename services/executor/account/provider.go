package account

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
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/accounts"
	"github.com/nodgate/nodgate/services/executor/credential"
)

const (
	requestTimeout = 15 * time.Second
	maxTokenBytes  = 32 << 10
	maxClaimsBytes = 2 << 10
)

// webClient follows no redirect, which would carry a secret elsewhere.
func webClient(spec *policy.Backend) *http.Client {
	var files *endpoint.ClientTLS
	if spec.HTTP != nil {
		files = spec.HTTP.TLS
	}
	client := credential.TokenClient(files)
	client.Timeout = requestTimeout
	return client
}

// A refusal is a provider's no, without its description, which can quote a token.
type refusal struct {
	code string
	// entra is the AADSTS number, and claims what Conditional Access asks for.
	entra, claims string
}

func (r *refusal) Error() string { return strings.TrimSpace(r.code + " " + r.entra) }

// endsGrant knows GitHub's word for it too.
func (r *refusal) endsGrant() bool {
	return slices.Contains([]string{"invalid_grant", "interaction_required", "consent_required", "bad_refresh_token"}, r.code)
}

var (
	entraCode = regexp.MustCompile(`AADSTS\d{1,10}`)
	errorCode = regexp.MustCompile(`^\w{1,64}$`)
)

func secretOf(spec *policy.Backend, c accounts.Client) (string, error) {
	if spec.AsCaller().ClientID == "" {
		return c.Secret, nil
	}
	return spec.AsCaller().ClientSecret.RevealToken()
}

// grant makes one token request. It returns the ID token too, if one came.
func grant(ctx context.Context, spec *policy.Backend, c accounts.Client, form url.Values) (_ accounts.Tokens, idToken string, err error) {
	secret, err := secretOf(spec, c)
	if err != nil {
		return accounts.Tokens{}, "", err
	}
	if c.Resource != "" {
		form.Set("resource", c.Resource)
	}
	// Only this part of the library sends any grant, once, in the way that it is told.
	request := clientcredentials.Config{TokenURL: c.TokenURL, ClientID: c.ID, ClientSecret: secret, EndpointParams: form, AuthStyle: oauth2.AuthStyleInHeader}
	if secret == "" || cmp.Or(c.SecretIn, spec.AsCaller().SecretIn) == "body" {
		request.AuthStyle = oauth2.AuthStyleInParams
	}
	client := webClient(spec)
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return accounts.Tokens{}, "", refusalOf(answer)
	} else if err != nil {
		return accounts.Tokens{}, "", err
	}
	if len(token.AccessToken)+len(token.RefreshToken) > maxTokenBytes || strings.ContainsFunc(token.AccessToken, endpoint.IllegalInHeader) || token.TokenType == "N_A" {
		return accounts.Tokens{}, "", &refusal{code: "no_usable_access_token"}
	}
	tokens := accounts.Tokens{ID: rand.Text(), Access: token.AccessToken, Refresh: token.RefreshToken, Received: time.Now(), Expires: token.Expiry}
	if expires, _ := unverifiedClaims(tokens.Access).GetExpirationTime(); tokens.Expires.IsZero() && expires != nil { // expires_in is only recommended.
		tokens.Expires = expires.Time
	}
	idToken, _ = token.Extra("id_token").(string)
	return tokens, idToken, nil
}

func refusalOf(answer *oauth2.RetrieveError) error {
	status := answer.Response.StatusCode
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || !errorCode.MatchString(answer.ErrorCode) {
		return fmt.Errorf("the token endpoint answered HTTP %d", status)
	}
	var body struct {
		Claims string `json:"claims"`
	}
	if json.Unmarshal(answer.Body, &body) != nil || len(body.Claims) > maxClaimsBytes {
		body.Claims = ""
	}
	return &refusal{code: answer.ErrorCode, entra: entraCode.FindString(answer.ErrorDescription), claims: body.Claims}
}

// unverifiedClaims returns a JWT's claims, or none. It is for tokens that have been verified, or came straight from their provider.
func unverifiedClaims(token string) jwt.MapClaims {
	claims := jwt.MapClaims{}
	if _, _, err := jwt.NewParser(jwt.WithJSONNumber()).ParseUnverified(token, claims); err != nil {
		return nil
	}
	return claims
}

// revoke ends a record's tokens at their provider, if that offers RFC 7009.
func revoke(ctx context.Context, spec *policy.Backend, r accounts.Record) error {
	token := cmp.Or(r.Tokens.Refresh, r.Tokens.Access)
	secret, err := secretOf(spec, r.Client)
	if r.Client.RevocationURL == "" || token == "" || err != nil {
		return err
	}
	form, inHeader := url.Values{"token": {token}}, secret != "" && cmp.Or(r.Client.SecretIn, spec.AsCaller().SecretIn) != "body"
	if !inHeader {
		form.Set("client_id", r.Client.ID)
	}
	if !inHeader && secret != "" {
		form.Set("client_secret", secret)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.Client.RevocationURL, strings.NewReader(form.Encode()))
	if err != nil {
		return err
	}
	if request.Header.Set("Content-Type", "application/x-www-form-urlencoded"); inHeader {
		request.SetBasicAuth(url.QueryEscape(r.Client.ID), url.QueryEscape(secret))
	}
	response, err := webClient(spec).Do(request)
	if err != nil {
		return err
	}
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("the revocation endpoint answered HTTP %d", response.StatusCode)
	}
	return nil
}

// withParams adds the configuration's parameters to a form.
func withParams(form url.Values, as *endpoint.AsCaller) url.Values {
	for name, value := range as.Params {
		form.Set(name, value)
	}
	maps.DeleteFunc(form, func(_ string, values []string) bool { return values[0] == "" })
	return form
}
