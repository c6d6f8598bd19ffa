package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/accounts"
)

// A server is where people connect their accounts for one backend, and what nodgate is there.
type server struct {
	accounts.Client
	authorizationURL string
	scopes           []string
}

// discover finds out what the configuration does not say, and registers a client unless that names one.
// Each connection has a registration of its own, so none is left with one that the server has forgotten.
func discover(ctx context.Context, spec *policy.Backend, redirectURI string) (s server, err error) {
	as, client := spec.AsCaller(), webClient(spec)
	s = server{Client: accounts.Client{ID: as.ClientID, Issuer: as.Issuer, TokenURL: as.TokenURL}, authorizationURL: as.AuthorizationURL, scopes: as.Scopes}
	if spec.MCP != nil {
		resource := describeResource(ctx, client, spec.MCP.URL)
		if s.Resource, s.Issuer = resource.Resource, cmp.Or(as.Issuer, resource.AuthorizationServers[0]); s.scopes == nil {
			s.scopes = resource.ScopesSupported
		}
	}
	if resource, set := as.Params["resource"]; set {
		s.Resource = resource
	}
	if as.TokenURL != "" {
		s.Issuer = as.Issuer
		return s, nil
	}
	from := cmp.Or(as.Issuer, s.Resource, s.Issuer)
	if err := permit(from, s.Issuer); err != nil {
		return s, err
	}
	meta, err := auth.GetAuthServerMetadata(ctx, s.Issuer, client)
	switch {
	case err != nil:
		return s, err
	case meta == nil:
		return s, fmt.Errorf("%.200s publishes no metadata; give authorization_url, token_url and client_id", s.Issuer)
	case as.Issuer == "" && !slices.Contains(meta.CodeChallengeMethodsSupported, "S256"):
		return s, fmt.Errorf("%.200s does not say that it supports PKCE; name it as the issuer if you trust that it does", s.Issuer)
	}
	if err := permit(from, meta.AuthorizationEndpoint, meta.TokenEndpoint, cmp.Or(meta.RegistrationEndpoint, from), cmp.Or(meta.RevocationEndpoint, from)); err != nil {
		return s, err
	}
	s.authorizationURL, s.TokenURL, s.RevocationURL = meta.AuthorizationEndpoint, meta.TokenEndpoint, meta.RevocationEndpoint
	s.Issuer, s.SaysIssuer = meta.Issuer, meta.AuthorizationResponseIssParameterSupported
	if as.Scopes == nil && slices.Contains(meta.ScopesSupported, offlineAccess) && !slices.Contains(s.scopes, offlineAccess) {
		s.scopes = append(s.scopes, offlineAccess)
	}
	if s.ID == "" {
		err = s.register(ctx, client, meta, redirectURI)
	}
	return s, err
}

// permit refuses an address without TLS, and one on this machine that a server elsewhere has named.
func permit(from string, addresses ...string) error {
	source, err := url.Parse(from)
	if err != nil {
		return err
	}
	for _, address := range addresses {
		address, _, _ = strings.Cut(address, "?")
		if u, err := endpoint.ParseSecureURL(address); err != nil {
			return fmt.Errorf("the address %.200q %w", address, err)
		} else if endpoint.IsLoopback(u.Hostname()) && !endpoint.IsLoopback(source.Hostname()) {
			return fmt.Errorf("%s names an address on the gateway's own machine", source.Host)
		}
	}
	return nil
}

// describeResource reads an MCP server's RFC 9728 metadata. One of revision 2025-03-26 has none, and is its own authorization server.
func describeResource(ctx context.Context, client *http.Client, address string) *oauthex.ProtectedResourceMetadata {
	const wellKnown = "/.well-known/oauth-protected-resource"
	u, _ := url.Parse(address) // The configuration has checked it.
	origin, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	own, challenge := origin+u.EscapedPath(), challengeOf(ctx, client, address)
	for _, place := range []string{challenge["resource_metadata"], origin + wellKnown + path, origin + wellKnown} {
		if permit(own, place) != nil {
			continue
		}
		// Metadata about anything else would get this server a token that is meant for another.
		for _, resource := range slices.Compact([]string{own, origin + path, origin, origin + "/"}) {
			if found, err := oauthex.GetProtectedResourceMetadata(ctx, place, resource, client); err == nil && found != nil && len(found.AuthorizationServers) > 0 {
				if scope := challenge["scope"]; scope != "" {
					found.ScopesSupported = strings.Fields(scope)
				}
				return found
			}
		}
	}
	return &oauthex.ProtectedResourceMetadata{Resource: own, AuthorizationServers: []string{origin}, ScopesSupported: strings.Fields(challenge["scope"])}
}

// challengeOf returns the parameters with which a server turns away a request without a token, if it gives any.
func challengeOf(ctx context.Context, client *http.Client, address string) map[string]string {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := client.Do(request)
	if err != nil {
		return nil
	}
	_ = response.Body.Close()                                                                 // Only its header matters.
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // The well-known places remain.
	for _, challenge := range challenges {
		if strings.EqualFold(challenge.Scheme, "bearer") {
			return challenge.Params
		}
	}
	return nil
}

func (s *server) register(ctx context.Context, client *http.Client, meta *oauthex.AuthServerMeta, redirectURI string) error {
	if meta.RegistrationEndpoint == "" {
		return errors.New("the authorization server registers no clients by itself; register one with the redirect URI " + redirectURI + ", and give its client_id and the issuer")
	}
	asked := &oauthex.ClientRegistrationMetadata{
		ClientName: "nodgate", RedirectURIs: []string{redirectURI}, ResponseTypes: []string{"code"}, GrantTypes: []string{"authorization_code"}, ApplicationType: "web",
	}
	if meta.GrantTypesSupported == nil || slices.Contains(meta.GrantTypesSupported, "refresh_token") {
		asked.GrantTypes = append(asked.GrantTypes, "refresh_token")
	}
	if strings.HasPrefix(redirectURI, "http:") {
		asked.ApplicationType = "native"
	}
	for _, method := range []string{"client_secret_post", "client_secret_basic", "none"} { // The last that is supported wins.
		if slices.Contains(meta.TokenEndpointAuthMethodsSupported, method) {
			asked.TokenEndpointAuthMethod = method
		}
	}
	registered, err := oauthex.RegisterClient(ctx, meta.RegistrationEndpoint, asked, client)
	if err != nil {
		return fmt.Errorf("registering a client: %w", err)
	}
	s.ID, s.Secret, s.SecretIn = registered.ClientID, registered.ClientSecret, "header"
	switch cmp.Or(registered.TokenEndpointAuthMethod, asked.TokenEndpointAuthMethod) {
	case "none":
		s.Secret = ""
	case "client_secret_post":
		s.SecretIn = "body"
	}
	return nil
}

// Registers reports whether an MCP server asks for a sign-in that needs no client to be registered by hand.
func Registers(ctx context.Context, address string) bool {
	client := webClient(&policy.Backend{})
	issuer := describeResource(ctx, client, address).AuthorizationServers[0]
	if challengeOf(ctx, client, address) == nil || permit(address, issuer) != nil {
		return false
	}
	meta, _ := auth.GetAuthServerMetadata(ctx, issuer, client) // Without it, nobody can connect.
	return meta != nil && meta.RegistrationEndpoint != "" && slices.Contains(meta.CodeChallengeMethodsSupported, "S256")
}
