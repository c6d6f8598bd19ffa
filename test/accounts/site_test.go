package accounts_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	m.Run()
}

const tools = `
tools:
  whoami: {backend: forge, request: GET /user, input: &none {type: object}, roles: [], approval: none}
  merge:
    backend: forge
    request: POST /merge
    input: {type: object, properties: {n: {type: integer}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve], amend: {fields: [n]}}
    preview: {request: GET /user}
  close: {backend: forge, request: POST /close, input: *none, roles: [], wait: 0s, approval: {roles: [Approve]}}
`

const connecting = `{by: connect, issuer: "{{idp}}", client_id: gate, client_secret: ` + standin.Secret + `}`

// A site is a gateway whose backend says whose token it was sent.
type site struct {
	*rig.Rig
	idp *standin.Provider
}

func prepare(t *testing.T, asCaller string) site {
	t.Parallel()
	return newSite(t, asCaller)
}

func newSite(t testing.TB, asCaller string) site {
	s := site{Rig: rig.Prepare(t, "")}
	s.idp = standin.New(t, s.Provider)
	forge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user := s.idp.Who(r.Header)
		if user == "" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprintf(w, `{"as":%q}`, user)
	}))
	t.Cleanup(forge.Close)
	s.YAML = "backends:\n  forge: {http: {base_url: " + forge.URL + ", as_caller: " + strings.ReplaceAll(asCaller, "{{idp}}", s.idp.URL) + "}}" + tools
	return s
}

func start(t *testing.T, asCaller string) site {
	s := prepare(t, asCaller)
	s.Node = s.Start()
	return s
}

// browser returns one in which a person is signed in to the inbox.
func (s site) browser(person string) *rig.Browser {
	b := rig.NewBrowser(s.T)
	b.Open(rig.As[api.InboxLink](s.Person(person).Do(http.MethodPost, "/v1/inbox/links", nil)).URL).Press("Open the inbox")
	return b
}

func (s site) accounts(person string) []api.Account {
	return rig.As[api.AccountList](s.Person(person).Do(http.MethodGet, "/v1/accounts", nil)).Accounts
}

// connect has a person connect the account of a user at the first backend.
func (s site) connect(person, user string) {
	s.T.Helper()
	s.idp.With(func(state *standin.State) { state.User = user })
	rig.Contains(s.T, s.browser(person).Open(s.accounts(person)[0].URL).Press("Connect").Text, "Connected as <bdi>"+user)
}

func (s site) approved(agent *rig.Agent, h api.Handle) rig.Result {
	s.T.Helper()
	s.Person("lead", "Approve").Approve(h)
	return agent.Await(h.ID)
}

func (s site) wantAudited(event, subject string, code intent.Code) {
	s.T.Helper()
	rig.Eventually(s.T, event+" is audited", func() bool {
		return slices.ContainsFunc(s.Audit(), func(e entry.Entry) bool {
			return e.Event == event && e.Subject == subject && e.Code == code && e.Tool == "forge"
		})
	})
}

var link = regexp.MustCompile(`http\S+`)
