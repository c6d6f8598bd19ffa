package signin_test

import (
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// TestMain keeps the sign-ins of nodgate login, which go by the gateway's address, out of the user's own directory.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "signin")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(home)
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "NODGATE_TOKEN": ""} {
		_ = os.Setenv(name, value)
	}
	rig.Overlap()
	m.Run()
}

// A site is a gateway that brokers for one provider.
type site struct {
	*rig.Rig
	*rig.Front
	idp *provider
	URL string
}

const brokered = `audiences: [api://nodgate], approver_clients: [web, cli, approver-client], sign_in: {client_id: web, cli_client_id: cli, broker: true}`

var ada = claims{"sub": "ada", "name": "Ada", "email": "ada@example.com", "roles": []string{"Read", "Ask", "Approve", intent.RoleAdmin, intent.RoleAudit}}

func prepare(t testing.TB, d dialect, settings, path string, strip bool) *site {
	s := &site{Rig: rig.Prepare(t, rig.Shop), idp: newProvider(t, d)}
	s.Front = s.Behind(path, strip)
	s.URL, s.Issuers = s.Front.URL, "  - {issuer: "+s.idp.URL+", "+settings+"}"
	s.idp.signsIn(ada)
	return s
}

func (s *site) start() *site {
	s.Node = s.Start()
	s.Use(s.Node)
	return s
}

func newSite(t testing.TB) *site { return prepare(t, plain, brokered, "", false).start() }

// staff returns somebody with a token of the provider's own.
func (s *site) staff(subject string, roles ...string) *rig.User {
	return s.User(s.idp.signer.Token(claims{"iss": s.idp.URL, "sub": subject, "azp": "approver-client", "roles": roles}))
}

func (s *site) browser() *rig.Browser {
	b := rig.NewBrowser(s.T)
	b.StopAt = rig.Callback
	return b
}

func (s *site) consent(page string) rig.Page { return s.browser().Open(page).Press("Allow") }

// inbox returns the account page of a new session.
func (s *site) inbox(b *rig.Browser) rig.Page {
	return b.Open(s.URL + "/inbox/account").Press("Continue with")
}

func (s *site) register(metadata string) rig.Response {
	return s.User("").Do(http.MethodPost, "/oauth/register", []byte(metadata))
}

// An app is an MCP client that speaks OAuth step by step.
type app struct {
	*site
	id, verifier string
}

func (s *site) app(name string) *app {
	registered := rig.As[struct {
		ID string `json:"client_id"`
	}](s.register(`{"client_name":"` + name + `","redirect_uris":["http://127.0.0.1/callback","https://app.example/back"]}`))
	return &app{site: s, id: registered.ID, verifier: oauth2.GenerateVerifier()}
}

func form(values url.Values, changes []string) url.Values {
	for pair := range slices.Chunk(changes, 2) {
		values.Set(pair[0], pair[1])
	}
	return values
}

// page is the authorization request, with some parameters changed.
func (a *app) page(changes ...string) string {
	return a.URL + "/oauth/authorize?" + form(url.Values{
		"response_type": {"code"}, "client_id": {a.id}, "redirect_uri": {rig.Callback}, "state": {"s &t"}, "resource": {a.URL + "/mcp"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(a.verifier)}, "code_challenge_method": {"S256"},
	}, changes).Encode()
}

type tokens struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token"`
	Error   string `json:"error"`
}

func (a *app) post(path string, values ...string) (answer tokens) {
	page := a.browser().Send(http.MethodPost, a.URL+path, form(url.Values{"client_id": {a.id}}, values))
	if err := json.Unmarshal([]byte(page.Text), &answer); err != nil {
		a.T.Errorf("%v: %s", err, page.Text)
	}
	return answer
}

func (a *app) code() string { return a.consent(a.page()).URL.Query().Get("code") }

func (a *app) redeem(code string, changes ...string) tokens {
	return a.post("/oauth/token", append([]string{"grant_type", "authorization_code", "code", code, "redirect_uri", rig.Callback, "code_verifier", a.verifier}, changes...)...)
}

func (a *app) connect() tokens {
	a.T.Helper()
	given := a.redeem(a.code())
	rig.Equal(a.T, given.Error, "")
	return given
}

func (a *app) refresh(given tokens) tokens {
	return a.post("/oauth/token", "grant_type", "refresh_token", "refresh_token", given.Refresh)
}

// status is that of a request to /mcp.
func (s *site) status(given tokens) int {
	return s.User(given.Access).Do(http.MethodPost, "/mcp", []byte(`{"jsonrpc":"2.0","id":1,"method":"ping"}`)).Status
}

// wantEnded requires that every replica refuses the access token, and that the refresh token gives no other.
func (a *app) wantEnded(given tokens) {
	a.T.Helper()
	rig.Eventually(a.T, "the token is refused", func() bool {
		first, next := a.status(given), a.status(given) // The proxy takes the replicas in turn.
		return first == http.StatusUnauthorized && next == first
	})
	rig.Equal(a.T, a.refresh(given).Error, "invalid_grant")
}

func (s *site) auditLog() string {
	return string(s.staff("auditor", intent.RoleAudit).Do(http.MethodGet, "/v1/audit/tail?limit=1000", nil).Body)
}

func (s *site) wantAudited(events ...string) {
	s.T.Helper()
	for _, event := range events {
		rig.Eventually(s.T, event+" is audited", func() bool { return strings.Contains(s.auditLog(), `"`+event+`"`) })
	}
}
