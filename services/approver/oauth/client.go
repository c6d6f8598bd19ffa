package oauth

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
)

const (
	maxNameRunes     = 80
	maxRedirects     = 10
	maxRedirectBytes = 2000
)

var grantTypes = []string{string(oidc.GrantTypeCode), string(oidc.GrantTypeRefreshToken)}

// metadata is all that is kept of what a client says about itself.
type metadata struct {
	Name         string   `json:"client_name,omitempty"`
	RedirectURIs []string `json:"redirect_uris"`
}

// check cuts the name short, and refuses redirect URIs to which no code should go.
func (m *metadata) check() error {
	m.Name = fmt.Sprintf("%.*s", maxNameRunes, strings.TrimSpace(m.Name))
	if len(m.RedirectURIs) == 0 || len(m.RedirectURIs) > maxRedirects || len(strings.Join(m.RedirectURIs, "")) > maxRedirectBytes {
		return fmt.Errorf("redirect_uris has to list from 1 to %d, of at most %d bytes together", maxRedirects, maxRedirectBytes)
	}
	if slices.ContainsFunc(m.RedirectURIs, func(uri string) bool { return parseRedirect(uri) == nil }) {
		return errors.New("a redirect URI has to be https, http on loopback or of an application's own scheme, in ASCII and without a user or a fragment")
	}
	return nil
}

// browserSchemes are those that a browser handles itself, instead of passing them to an application.
var browserSchemes = []string{"", "about", "blob", "data", "file", "filesystem", "ftp", "javascript", "vbscript", "view-source", "ws", "wss"}

// parseRedirect returns nil for a URI that is unsafe, or whose host a person and a browser could read differently.
func parseRedirect(uri string) *url.URL {
	u, err := url.Parse(uri)
	odd := func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' || r == '#' }
	switch {
	case err != nil, u.User != nil, u.Opaque != "", strings.ContainsFunc(uri+u.Host, odd), slices.Contains(browserSchemes, u.Scheme),
		u.Scheme == "https" && u.Hostname() == "", u.Scheme == "http" && !endpoint.IsLoopback(u.Hostname()):
		return nil
	}
	return u
}

// A client is public: nothing but its redirect URIs and PKCE tells it from another.
type client struct {
	id string
	metadata
}

// shortID is what tokens, rules and the audit log call the client.
func (c client) shortID() string {
	if isDocument(c.id) {
		return c.id
	}
	return "mcp-" + intent.Hash("client", c.id)[:20]
}

// redirectsTo is stricter than the library, which takes any loopback host and scheme for another.
func (c client) redirectsTo(uri string) bool {
	asked := parseRedirect(uri)
	return asked != nil && slices.ContainsFunc(c.metadata.RedirectURIs, func(registered string) bool {
		u := parseRedirect(registered)
		if u.Scheme == "http" && u.Hostname() == asked.Hostname() {
			u.Host = asked.Host
		}
		return *u == *asked
	})
}

// registrations seals a client's metadata into its ID, so that registering stores nothing.
// The keychain outlasts every rotation, and forging an ID would gain no more than registering.
func (b *Broker) registrations() keys.Box { return b.opts.Chain.Box("oauth client", nil) }

// register serves RFC 7591.
func (b *Broker) register(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	refuse := func(code string, err error) {
		w.WriteHeader(http.StatusBadRequest)
		_ = json.MarshalWrite(w, map[string]string{"error": code, "error_description": err.Error()}) // This fails only if the client has gone.
	}
	var m metadata
	if json.UnmarshalRead(r.Body, &m) != nil {
		refuse("invalid_client_metadata", fmt.Errorf("the body is not a client's metadata, in JSON of at most %d KiB", maxBodyBytes>>10))
		return
	}
	if err := m.check(); err != nil {
		refuse("invalid_redirect_uri", err)
		return
	}
	plain, _ := json.Marshal(m) // It was JSON before.
	w.WriteHeader(http.StatusCreated)
	_ = json.MarshalWrite(w, struct {
		metadata
		ID            string   `json:"client_id"`
		AuthMethod    string   `json:"token_endpoint_auth_method"`
		GrantTypes    []string `json:"grant_types"`
		ResponseTypes []string `json:"response_types"`
	}{m, base64.RawURLEncoding.EncodeToString(b.registrations().Seal(plain, nil)), string(oidc.AuthMethodNone), grantTypes, []string{"code"}})
}

func (b *Broker) registered(ctx context.Context, id string) (client, error) {
	c := client{id: id}
	sealed, _ := base64.RawURLEncoding.DecodeString(id) // A part does not open.
	plain, err := b.registrations().Open(ctx, sealed, nil)
	if errors.Is(err, keys.ErrUnopenable) {
		return c, oidc.ErrInvalidClient().WithDescription("This gateway does not know the client. Remove the server from it, and add it again.")
	}
	return c, cmp.Or(err, json.Unmarshal(plain, &c.metadata))
}

// The methods of op.Client.

func (c client) GetID() string                     { return c.id }
func (c client) RedirectURIs() []string            { return c.metadata.RedirectURIs }
func (client) ApplicationType() op.ApplicationType { return op.ApplicationTypeNative }
func (client) AuthMethod() oidc.AuthMethod         { return oidc.AuthMethodNone }
func (client) ResponseTypes() []oidc.ResponseType  { return []oidc.ResponseType{oidc.ResponseTypeCode} }

func (client) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeRefreshToken}
}

func (client) AccessTokenType() op.AccessTokenType                          { return op.AccessTokenTypeJWT }
func (client) PostLogoutRedirectURIs() []string                             { return nil }
func (client) LoginURL(string) string                                       { return "" }
func (client) IDTokenLifetime() time.Duration                               { return 0 }
func (client) ClockSkew() time.Duration                                     { return 0 }
func (client) DevMode() bool                                                { return false }
func (client) IsScopeAllowed(string) bool                                   { return false }
func (client) IDTokenUserinfoClaimsAssertion() bool                         { return false }
func (client) RestrictAdditionalIdTokenScopes() func([]string) []string     { return nil } //nolint:revive // The library names it.
func (client) RestrictAdditionalAccessTokenScopes() func([]string) []string { return nil }
