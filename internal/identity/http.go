package identity

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
)

// From returns the principal that [Verifier.Require] authenticated. Outside
// such a request it returns the zero Principal, which has no tenant and no roles.
func From(ctx context.Context) intent.Principal {
	return CredentialFrom(ctx).Principal
}

// Require passes only authenticated requests to next. It answers the others
// itself, after telling refused, which may be nil.
func (v *Verifier) Require(resourceMetadataURL string, refused func(*Error), next http.Handler) http.Handler {
	challenge := "Bearer " + parameter("resource_metadata", resourceMetadataURL)
	if _, scopes := advertised("", v.configured); len(scopes) > 0 {
		challenge += ", " + parameter("scope", strings.Join(scopes, " "))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r, err := v.authenticate(r)
		if err == nil {
			next.ServeHTTP(w, r)
			return
		}
		if refused != nil {
			refused(err)
		}
		status := http.StatusUnauthorized
		switch err.Code {
		case MissingToken: // RFC 6750 wants no error code here.
			w.Header().Set("WWW-Authenticate", challenge)
		case InvalidToken:
			w.Header().Set("WWW-Authenticate", challenge+`, error="invalid_token", `+parameter("error_description", err.Error()))
		case IssuerUnavailable:
			status = http.StatusServiceUnavailable
			w.Header().Set("Retry-After", "5")
		}
		problem.Write(w, status, string(err.Code), err.Error())
	})
}

// Token returns the request's bearer token, unchecked, or "".
func Token(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// authenticate returns the request with its credential in its context.
func (v *Verifier) authenticate(r *http.Request) (*http.Request, *Error) {
	if len(r.Header.Values("Authorization")) > 1 {
		return nil, invalid("", "the request has more than one Authorization header")
	}
	token := Token(r)
	if token == "" {
		return nil, &Error{Code: MissingToken, Reason: "send a token in the header Authorization: Bearer TOKEN"}
	}
	c, err := v.verify(r.Context(), token)
	if err != nil {
		return nil, err
	}
	return r.WithContext(context.WithValue(r.Context(), credentialKey{}, c)), nil
}

var quotedPairs = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func parameter(name, value string) string {
	return name + `="` + quotedPairs.Replace(value) + `"`
}

func union(have, more []string) []string {
	for _, s := range more {
		if !slices.Contains(have, s) {
			have = append(have, s)
		}
	}
	return have
}

// advertised returns where MCP clients get tokens. They go to the first, which would refuse another's scopes.
func advertised(publicURL string, issuers []endpoint.Issuer) (servers, scopes []string) {
	if slices.ContainsFunc(issuers, endpoint.Issuer.Brokers) {
		return []string{publicURL}, nil
	}
	for _, i := range issuers {
		if i.PublicKey == "" && len(i.Audiences) > 0 {
			if servers = append(servers, authority(i.Issuer)); len(servers) == 1 {
				scopes = i.Scopes
			}
		}
	}
	return servers, scopes
}

// ResourceMetadata serves the RFC 9728 document that tells clients where to get a token for a path of the gateway.
func ResourceMetadata(publicURL, path string, issuers []endpoint.Issuer) http.Handler {
	metadata := &oauthex.ProtectedResourceMetadata{Resource: publicURL + path, ResourceName: "nodgate", BearerMethodsSupported: []string{"header"}}
	metadata.AuthorizationServers, metadata.ScopesSupported = advertised(publicURL, issuers)
	return auth.ProtectedResourceMetadataHandler(metadata)
}
