// Package standin is an authorization server with what RFC 8693, Keycloak and Entra document, and an MCP server that takes its tokens.
package standin

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/identity/identitytest"
)

// Secret is that of every client that has one.
const Secret = "s3cret"

// A Provider lets whoever is signed in straight through. Each code and refresh token works once.
type Provider struct {
	URL    string
	signer *identitytest.Provider

	mu sync.Mutex
	State
	grants map[string]grant
	access map[string]string
}

// State is what tests set and read, within [Provider.With].
type State struct {
	// User is signed in at the provider.
	User string
	// Lifetime is that of access tokens, in seconds. With zero, expires_in is left out.
	Lifetime int
	// Delay is how long a refresh takes.
	Delay time.Duration
	// Echo has an exchange return its subject token.
	Echo bool
	// Refreshes and Revocations count, and Exchanged has each subject token or assertion.
	Refreshes, Revocations int
	Exchanged              []string
}

type grant struct {
	user  string
	asked url.Values
}

type answer = map[string]any

// New starts one that signs with the keys of signer.
func New(t testing.TB, signer *identitytest.Provider) *Provider {
	p, mux := &Provider{signer: signer, State: State{Lifetime: 3600}, grants: map[string]grant{}, access: map[string]string{}}, http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	p.URL = server.URL
	for pattern, serve := range map[string]func(*http.Request) answer{
		"GET /.well-known/openid-configuration": func(*http.Request) answer {
			return answer{
				"issuer": p.URL, "jwks_uri": signer.URL + "/keys", "authorization_endpoint": p.URL + "/authorize", "token_endpoint": p.URL + "/token",
				"registration_endpoint": p.URL + "/register", "revocation_endpoint": p.URL + "/revoke", "code_challenge_methods_supported": []string{"S256"},
			}
		},
		"POST /register":                   func(*http.Request) answer { return answer{"client_id": rand.Text(), "client_secret": Secret} },
		"POST /revoke":                     func(*http.Request) answer { p.Revocations++; return answer{} },
		"POST /token":                      p.token,
		"POST /{tenant}/oauth2/v2.0/token": p.token,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			p.With(func(*State) {
				body := serve(r)
				if w.Header().Set("Content-Type", "application/json"); body["error"] != nil {
					w.WriteHeader(http.StatusBadRequest)
				}
				_ = json.MarshalWrite(w, body)
			})
		})
	}
	mux.HandleFunc("GET /authorize", func(w http.ResponseWriter, r *http.Request) {
		code := rand.Text()
		p.With(func(s *State) { p.grants[code] = grant{s.User, r.URL.Query()} })
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+url.Values{"code": {code}, "state": {r.FormValue("state")}, "iss": {p.URL}}.Encode(), http.StatusFound)
	})
	return p
}

// With runs do while no request is being served.
func (p *Provider) With(do func(*State)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	do(&p.State)
}

// Read returns the state as it is.
func (p *Provider) Read() (state State) {
	p.With(func(s *State) { state = *s })
	return state
}

// Who returns the user of an Authorization header, or "" if its token is not good.
func (p *Provider) Who(header http.Header) (user string) {
	p.With(func(*State) { user = p.access[strings.TrimPrefix(header.Get("Authorization"), "Bearer ")] })
	return user
}

// EndAccess ends every access token, and EndGrants every refresh token too.
func (p *Provider) EndAccess() { p.With(func(*State) { clear(p.access) }) }

func (p *Provider) EndGrants() { p.With(func(*State) { clear(p.access); clear(p.grants) }) }

func refuse(code, description string) answer {
	return answer{"error": code, "error_description": description}
}

func (p *Provider) token(r *http.Request) answer {
	client, secret, _ := r.BasicAuth()
	if client = cmp.Or(client, r.FormValue("client_id")); cmp.Or(secret, r.FormValue("client_secret")) != Secret {
		return refuse("invalid_client", "")
	}
	switch r.FormValue("grant_type") {
	case "urn:ietf:params:oauth:grant-type:token-exchange":
		return p.exchange(r)
	case "urn:ietf:params:oauth:grant-type:jwt-bearer":
		return p.onBehalfOf(r, client)
	case "refresh_token":
		p.Refreshes++
		time.Sleep(p.Delay)
	}
	key := r.FormValue("code") + r.FormValue("refresh_token")
	g, known := p.grants[key]
	if delete(p.grants, key); !known || r.Form.Has("code") && oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != g.asked.Get("code_challenge") {
		return refuse("invalid_grant", key)
	}
	if r.FormValue("resource") != g.asked.Get("resource") {
		return refuse("invalid_target", "")
	}
	tokens := p.issue(g, true)
	tokens["id_token"] = p.signer.Token(identitytest.Claims{"iss": p.URL, "aud": client, "azp": nil, "scp": nil, "sub": g.user, "nonce": g.asked.Get("nonce")})
	if client == identitytest.ApproverClient {
		tokens["access_token"] = p.signer.Token(identitytest.Claims{"iss": p.URL, "azp": client, "sub": g.user})
	}
	return tokens
}

func (p *Provider) issue(g grant, offline bool) answer {
	access, refresh := "access-"+rand.Text(), "refresh-"+rand.Text()
	tokens := answer{"token_type": "Bearer", "access_token": access}
	if p.access[access] = g.user; p.Lifetime > 0 {
		tokens["expires_in"] = p.Lifetime
	}
	if offline {
		tokens["refresh_token"], p.grants[refresh] = refresh, g
	}
	return tokens
}

// read returns no claims for a token that the provider has not issued.
func (p *Provider) read(token string) jwt.MapClaims {
	claims := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(token, claims)
	if p.Exchanged = append(p.Exchanged, token); err != nil || claims["iss"] != p.URL && claims["iss"] != p.signer.URL {
		return nil
	}
	return claims
}

// exchange is RFC 8693 as Keycloak has it: no resource, and no refresh token.
func (p *Provider) exchange(r *http.Request) answer {
	switch claims := p.read(r.FormValue("subject_token")); {
	case claims == nil || claims["ended"] != nil || r.FormValue("subject_token_type") != "urn:ietf:params:oauth:token-type:access_token":
		return refuse("invalid_request", r.FormValue("subject_token"))
	case r.FormValue("audience") != "orders" || r.Form.Has("resource"):
		return refuse("invalid_target", "")
	case p.Echo:
		return answer{"token_type": "Bearer", "access_token": r.FormValue("subject_token")}
	default:
		return p.issue(grant{user: fmt.Sprint(claims["sub"])}, false)
	}
}

// StepUp is what Conditional Access asks of a token with the claim risky.
const StepUp = `{"access_token":{"capolids":{"essential":true,"values":["01234567"]}}}`

func (p *Provider) onBehalfOf(r *http.Request, client string) answer {
	switch claims := p.read(r.FormValue("assertion")); {
	case claims == nil || r.FormValue("requested_token_use") != "on_behalf_of" || r.PathValue("tenant") != claims["tid"]:
		return refuse("invalid_request", "AADSTS90002: Tenant not found.")
	case claims["aud"] != "api://"+client:
		return refuse("invalid_grant", "AADSTS500131: Assertion audience does not match the Client app presenting the assertion.")
	case claims["ended"] != nil:
		return refuse("invalid_grant", "AADSTS500133: Assertion is not within its valid time range.")
	case !strings.Contains(r.FormValue("scope"), "Mail.Send"):
		return refuse("invalid_grant", "AADSTS65001: The user or administrator has not consented to use the application.")
	case claims["risky"] != nil:
		return answer{"error": "interaction_required", "error_description": "AADSTS50079: You must enroll in multi-factor authentication.", "claims": StepUp}
	default:
		return p.issue(grant{user: fmt.Sprint(claims["sub"])}, strings.Contains(r.FormValue("scope"), "offline_access"))
	}
}
