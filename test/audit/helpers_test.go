package audit_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	m.Run()
}

const tools = `
backends:
  shop: {http: {base_url: "{{backend}}", headers: {Authorization: backend-secret}}}
tools:
  read:
    backend: shop
    request: GET /orders
    input: {type: object, properties: {order: {type: string}, amount: {type: number}, memo: {type: string}}}
    roles: []
    audit_fields: [order]
    approval: none
  pay:
    backend: shop
    request: POST /payments
    input: {type: object, properties: {order: {type: string}, amount: {type: number}, memo: {type: string}}}
    roles: []
    audit_fields: [order]
    wait: 0s
    preview: {request: GET /balance}
    approval: {roles: [Approve]}
`

// An auditor runs nodgate audit against a node.
type auditor struct {
	t          *testing.T
	url, token string
}

func auditorAt(t *testing.T, n *rig.Node) auditor {
	return auditor{t, n.URL, n.Person("auditor", intent.RoleAudit).Token}
}

func (a auditor) try(args ...string) (out, problems string, code int) {
	if args[0] != "verify" && args[0] != "rotate-key" {
		args = append(args, "--url", a.url, "--token", a.token)
	}
	var stdout, stderr strings.Builder
	code = cli.Main(a.t.Context(), append([]string{"audit"}, args...), strings.NewReader(""), &stdout, &stderr)
	return stdout.String(), stderr.String(), code
}

func (a auditor) run(args ...string) string {
	a.t.Helper()
	out, problems, code := a.try(args...)
	if code != 0 {
		a.t.Fatalf("audit %s ended with %d: %s", args[0], code, problems)
	}
	return out
}

func (a auditor) fails(phrase string, args ...string) {
	a.t.Helper()
	if _, problems, code := a.try(args...); code == 0 || !strings.Contains(problems, phrase) {
		a.t.Errorf("audit %s ended with %d and %q, want %q", args[0], code, problems, phrase)
	}
}

func (a auditor) save(text string) string {
	path := filepath.Join(a.t.TempDir(), "saved")
	rig.Must(a.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// verified returns an export that has passed verify with the arguments.
func (a auditor) verified(args ...string) string {
	a.t.Helper()
	export := a.run("export")
	a.run(append([]string{"verify", "--key", a.run("key"), a.save(export)}, args...)...)
	return export
}

func pay(n *rig.Node, arguments string) api.Handle {
	agent := n.Agent("requester")
	asked := agent.Ask("pay", arguments)
	n.Person("approver", "Approve").Approve(asked)
	return agent.Await(asked.ID).Want(intent.Succeeded).Handle
}

func knock(n *rig.Node) { n.User("").Do(http.MethodGet, "/v1/intents", nil) }
