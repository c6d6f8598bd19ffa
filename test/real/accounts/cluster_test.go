//go:build unix

package accounts_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/accounts/standin"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

// Each service has only its own keys and NATS account here, and two executors compete.
func TestTheBrokerAndAccountsInACluster(t *testing.T) {
	rig.Real(t, "sign-in")
	t.Parallel()
	signer := identitytest.New(t)
	idp := standin.New(t, signer)
	idp.With(func(s *standin.State) { s.User = "ada" })
	address := standin.Upstream(t, idp.URL, func(header http.Header, _ string) string { return idp.Who(header) })
	c := cluster.Prepare(t, `backends:
  notes: {mcp: {url: "`+address+`", as_caller: {by: connect}}, expose: [{match: whoami, roles: [], approval: none}]}
  orders:
    mcp: {url: "`+address+`", as_caller: {by: exchange, token_url: "`+idp.URL+`/token", client_id: nodgate, client_secret: `+standin.Secret+`, params: {audience: orders}}}
    expose: [{match: write, roles: [], wait: 0s, approval: {roles: [Approve]}}]`)
	issuers := "\nissuers:\n  - {issuer: " + idp.URL + ", audiences: [\"" + identitytest.Audience + "\"], approver_clients: [" + identitytest.ApproverClient + "], sign_in: {broker: true, client_id: " +
		identitytest.ApproverClient + ", client_secret: " + standin.Secret + "}}\n"
	for _, service := range append([]gateway.Service{cluster.Provisioner, cluster.Operator}, gateway.Services...) {
		file := filepath.Join(c.Home(service), "nodgate.yaml")
		text, err := os.ReadFile(file)
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(file, regexp.MustCompile(`\nissuers:\n.*\n`).ReplaceAllLiteral(text, []byte(issuers)), 0o600))
	}
	cluster.Start(c.NATS...)
	rig.Output(t, c.Command(cluster.Provisioner, "provision"))
	var members []*cluster.Member
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", members[1].Address
		if strings.Contains(r.In.URL.Path, "/mcp") {
			r.Out.URL.Host = members[0].Address
		}
	}})
	t.Cleanup(func() { front.CloseClientConnections(); front.Close() })
	for _, service := range []gateway.Service{gateway.MCP, gateway.Approver, gateway.Executor, gateway.Executor, gateway.Audit} {
		members = append(members, c.Define(service, "NODGATE_PUBLIC_URL="+front.URL))
	}
	cluster.Start(members...)

	browser := rig.NewBrowser(t)
	browser.StopAt = rig.Callback
	session := rig.SignIn(t, front.URL+"/mcp", func(page string) rig.Page { return browser.Open(page).Press("Allow") })
	agent := &rig.Agent{ClientSession: session}
	call := func(tool, arguments string) rig.Result {
		result, err := agent.Try(t.Context(), tool, arguments, nil)
		rig.Must(t, err)
		return result
	}
	page := browser.Open(link.FindString(call("connect_notes", `{}`).Text))
	if strings.Contains(page.Text, "Continue with") {
		page = page.Press("Continue with")
	}
	rig.Contains(t, page.Press("Connect").Text, "Connected as <bdi>ada")
	rig.Eventually(t, "both upstreams are listed", func() bool { return strings.Contains(rig.ToolNames(t, session), "whoami write") })
	asked := call("write", `{}`)
	rig.Equal(t, asked.Status, intent.Pending)
	exchanged := jwt.MapClaims{}
	_, _, err := jwt.NewParser().ParseUnverified(idp.Read().Exchanged[0], exchanged)
	rig.Must(t, err)
	rig.Equal[any](t, exchanged["azp"], identitytest.ApproverClient)

	rig.Contains(t, rig.Output(t, c.Command(cluster.Operator, "keys", "rotate", "account", "--secrets", filepath.Join(c.Dir, "secrets"))), "account.2.pub goes to approver")
	person := func(subject, role string) *rig.User {
		return c.At(front.URL).User(signer.Token(identitytest.Claims{"iss": idp.URL, "sub": subject, "azp": identitytest.ApproverClient, "roles": role}))
	}
	person("lead", "Approve").Approve(asked.Handle)
	rig.Contains(t, call(api.ToolAwait, rig.ByID(asked.ID)).Text, "write ran as ada")
	rig.Contains(t, call("whoami", `{}`).Text, "ran as ada")
	rig.Equal(t, call("write", `{}`).Status, intent.Pending)

	rig.As[api.Revoked](person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/revocations", map[string]string{"subject": "ada", "reason": "left"}))
	rig.Eventually(t, "the account is removed", func() bool { return idp.Read().Revocations > 0 })
}
