package browser_test

import (
	"crypto/ed25519"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/services/approver/seal"
	"github.com/nodgate/nodgate/test/rig"
)

const tools = `
backends:
  shop: {http: {base_url: "{{backend}}"}}
tools:
  cancel_order:
    backend: shop
    request: POST /orders/{order_id}/cancel
    summary: Cancel order {args.order_id}
    preview: {request: "GET /orders/{order_id}", fields: [status, total_cents], show: [customer]}
    input: {type: object, required: [order_id], properties: {order_id: {type: string}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  send_note:
    backend: shop
    request: POST /notes
    input: {type: object, additionalProperties: true}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  send_payment:
    backend: shop
    request: POST /payments
    summary: Pay {money(args.amount_cents, "EUR")} to {args.payee}
    input: {type: object, required: [amount_cents, payee], properties: {amount_cents: {type: integer}, payee: {type: string}, memo: {type: string}}}
    roles: []
    wait: 0s
    approval:
      roles: [Approve]
      rules:
        - {name: large, when: args.amount_cents > 100000, quorum: 2, step_up: true}
        - {name: medium, when: args.amount_cents > 1000, step_up: true}
  refund:
    backend: shop
    description: Pay part of an order back to the card that it was paid with.
    request: POST /refunds
    summary: Refund {money(args.amount_cents, "EUR")} of order {args.order_id}
    preview: {request: "GET /orders/{order_id}", fields: [status, total_cents]}
    input: {type: object, required: [order_id, amount_cents], properties: {order_id: {type: string}, amount_cents: {type: integer}, note: {type: string}}}
    roles: []
    wait: 0s
    approval:
      any_of: [Approve, Lead]
      exclude: "['author']"
      escalate: [{after: 10m, any_of: [OnCall]}]
      require_reason: true
      amend: {fields: [amount_cents, note], when: amended.amount_cents <= args.amount_cents}
  write_file:
    backend: shop
    request: POST /files
    preview: {request: GET /file, fields: [content]}
    input: {type: object, additionalProperties: true}
    roles: []
    wait: 0s
    approval: {roles: [Approve], amend: {fields: ["*"]}}
  release: &release
    backend: shop
    request: POST /notes
    input: {type: object, additionalProperties: true}
    roles: []
    wait: 0s
    approval: {roles: [Approve], one_from_each: [Legal, Finance], decide_within: 5m}
  page: {<<: *release, approval: {roles: [Lead], escalate: [{after: 100ms, any_of: [OnCall]}]}}
  tidy: {<<: *release, request: POST /tidy, approval: {roles: [Watch], quorum: 2, observe: true}}
  export: {<<: *release, request: POST /exports, approval: {roles: [Approve]}, poll: {id: body.job, request: "GET /jobs/{job.id}", succeeded: body.state == "done"}}
  deploy: {permit: true, input: {type: object}, roles: [], wait: 0s, approval: {roles: [Approve]}}
`

var accessToken = regexp.MustCompile(`"access_token":"[^"]*"`)

// A site is a gateway with three issuers: the rig's, the local one, and mockoidc for signing in.
type site struct {
	*rig.Rig
	oidc      *mockoidc.MockOIDC
	issuerKey string
	// turn is held through a sign-in, since the provider has one queue of users.
	turn sync.Mutex
	// asked is the query of the latest request to authorize.
	asked chan url.Values
	// access, if it is set, replaces the provider's access tokens, which have no roles.
	access atomic.Pointer[string]
}

func newSite(t *testing.T) *site { return newSiteWith(t, "token: id", "strong") }

// newSiteWith takes the rest of the sign_in of the provider, and its step_up.acr.
func newSiteWith(t *testing.T, signIn, acr string) *site {
	s := &site{Rig: rig.Prepare(t, ""), asked: make(chan url.Values, 1)}
	var err error
	s.oidc, err = mockoidc.NewServer(nil)
	rig.Must(t, err)
	s.oidc.ClientID = "inbox"
	var serial sync.Mutex
	rig.Must(t, s.oidc.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			serial.Lock()
			defer serial.Unlock()
			if r.URL.Path == mockoidc.AuthorizationEndpoint {
				s.asked <- r.URL.Query()
			}
			access := s.access.Load()
			if access == nil || r.URL.Path != mockoidc.TokenEndpoint {
				next.ServeHTTP(w, r)
				return
			}
			answer := httptest.NewRecorder()
			next.ServeHTTP(answer, r)
			rig.Reply(answer.Code, accessToken.ReplaceAllLiteralString(answer.Body.String(), `"access_token":"`+*access+`"`), "Content-Type", "application/json")(w, r)
		})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	rig.Must(t, s.oidc.Start(listener, nil))
	t.Cleanup(func() { _ = s.oidc.Server.Close() })

	s.issuerKey = filepath.Join(s.Dir, "issuer.key")
	_, err = identity.CreateLocal(s.issuerKey, filepath.Join(s.Dir, "issuer.pub"))
	rig.Must(t, err)
	var tenants []string
	for n := range 20 {
		tenants = append(tenants, fmt.Sprintf("00000000-0000-0000-0000-%012d", n))
	}
	s.YAML = fmt.Sprintf(`  - {issuer: %[1]q, audiences: [nodgate], tenants: [%[2]s], approver_clients: [nodgate-cli], public_key: issuer.pub}
  - issuer: %[3]q
    audiences: [inbox]
    tenants: [%[2]s]
    approver_clients: [inbox]
    sign_in: {client_id: inbox, client_secret: %[4]q, label: Example ID, %[5]s}
    step_up: {acr: [%[6]s]}
`, identity.LocalIssuer, strings.Join(tenants, ", "), s.oidc.Issuer(), s.oidc.ClientSecret, signIn, acr) + tools
	s.Node = s.Start()
	return s
}

// A user is whom the provider signs in next.
type user jwt.MapClaims

func (u user) ID() string                        { return u["sub"].(string) }
func (u user) Userinfo([]string) ([]byte, error) { return []byte("{}"), nil }

func (u user) Claims(_ []string, base *mockoidc.IDTokenClaims) (jwt.Claims, error) {
	claims := jwt.MapClaims{"iss": base.Issuer, "aud": base.Audience, "iat": base.IssuedAt, "exp": base.ExpiresAt, "nonce": base.Nonce, "auth_time": base.IssuedAt}
	maps.Copy(claims, u)
	return claims, nil
}

// approver authenticates when the provider is asked, in the way that step_up asks for.
func approver(r *rig.Rig, changes user) user {
	u := user{"sub": "approver", "name": "Approver", "tid": r.Tenant, "roles": []string{"Approve"}, "acr": "strong"}
	maps.Copy(u, changes)
	return u
}

// as follows a link to the provider, which signs the user in, and returns what it was asked.
func (s *site) as(t testing.TB, u user, follow func()) url.Values {
	t.Helper()
	s.turn.Lock()
	defer s.turn.Unlock()
	s.oidc.QueueUser(u)
	follow()
	select {
	case asked := <-s.asked:
		return asked
	case <-time.After(rig.Patience):
		t.Fatal("the provider was not asked")
		return nil
	}
}

func entry(u *rig.User) string {
	return rig.As[api.InboxLink](u.Do(http.MethodPost, "/v1/inbox/links", nil)).URL
}

func revoke(admin *rig.User, subject string) {
	rig.As[api.Revoked](admin.Do(http.MethodPost, "/v1/revocations", control.Revocation{Subject: subject, Reason: "lost phone"}))
}

// later has a token from after any revocation so far. Tokens count in whole seconds.
func later(r *rig.Rig, subject string) *rig.User {
	return r.User(r.Token(subject, []string{"Approve"}, identitytest.Claims{"azp": identitytest.ApproverClient, "iat": time.Now().Unix() + 2}))
}

// linkURL is what a chat channel offers a user whom it does not know.
func (s *site) linkURL(t *testing.T) string {
	key, err := keyfile.ReadPrivate(filepath.Join(s.Dir, "data", "keys", "decision.key"))
	rig.Must(t, err)
	account := control.Account{Channel: "slack", Team: "T0123", User: "U0123", Name: "approver"}
	return s.URL + "/inbox/link/" + seal.New[control.Account](seal.Press{Keys: func() []ed25519.PrivateKey { return []ed25519.PrivateKey{key} }}, "link").Seal(account, time.Now().Add(time.Hour))
}
