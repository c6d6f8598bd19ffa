//go:build unix

// Package keys_test replaces, leaks and loses the keys of real gateways.
package keys_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

const bank = `
backends:
  bank: {http: {base_url: "{{backend}}"}}
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: {type: object, properties: {amount: {type: integer}, to: {type: string}}}
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve], max_allow: 1h}
  pair: {<<: *pay, approval: {roles: [Approve], quorum: 2}}
  auto: &auto {<<: *pay, wait: 1m, approval: {roles: [Approve], quorum: 0}}
  stopped: *auto
  capped: {<<: *auto, budgets: [{sum: args.amount, max: 100, per: 1h}]}
  invoice: {<<: *auto, unique: {key: args.to, for: 1h}}
`

// try runs a command with input, and returns all that it wrote.
func try(t testing.TB, input string, args ...string) (said string, code int) {
	var out rig.Buffer
	code = cli.Main(t.Context(), args, strings.NewReader(input), &out, &out)
	return out.String(), code
}

func run(t testing.TB, args ...string) string {
	t.Helper()
	said, code := try(t, "", args...)
	if code != 0 {
		t.Fatalf("%v ended with %d: %s", args, code, said)
	}
	return said
}

func refused(t testing.TB, args ...string) string {
	t.Helper()
	said, code := try(t, "", args...)
	if code != 1 {
		t.Fatalf("%v ended with %d: %s", args, code, said)
	}
	return said
}

// on returns the arguments of a keys command for the rig.
func on(r *rig.Rig, args ...string) []string {
	return append(append([]string{"keys"}, args...), "-c", r.ConfigFile())
}

func dirOf(r *rig.Rig) keys.Dir { return keys.Dir{Path: filepath.Join(r.Dir, "data", "keys")} }

func remove(t testing.TB, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		rig.Must(t, os.Remove(filepath.Join(dir, name)))
	}
}

var firstFiles = []string{"decision.key", "decision.pub", "call.key", "data.key", "audit.1.key"}

func save(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "saved")
	rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// A front is where each service is reached.
type front struct{ mcp, approver, audit *rig.Node }

func whole(n *rig.Node) front { return front{n, n, n} }

func (f front) agent() *rig.Agent { return f.mcp.Agent("requester", "Ask") }
func (f front) first() *rig.User  { return f.approver.Person("first", "Approve") }
func (f front) second() *rig.User { return f.approver.Person("second", "Approve") }
func (f front) admin() *rig.User  { return f.approver.Person("admin", intent.RoleAdmin) }

// auditor runs a command of the audit log's.
func (f front) auditor(t testing.TB, args ...string) string {
	t.Helper()
	return run(t, append(append([]string{"audit"}, args...), "--url", f.audit.URL, "--token", f.audit.Person("auditor", intent.RoleAudit).Token)...)
}

// replacements returns the audit log's key_replaced entries, as a tenant sees them that has done nothing.
func replacements(r *rig.Rig, audit *rig.Node) (found []string) {
	outsider := audit.User(r.Token("auditor", []string{intent.RoleAudit}, map[string]any{"tid": rig.OtherTenant}))
	for _, e := range rig.As[api.AuditTail](outsider.Do(http.MethodGet, "/v1/audit/tail?limit=1000", nil)).Entries {
		if e.Event == "key_replaced" {
			found = append(found, strings.TrimSpace(e.Replaced+" "+e.Cause))
		}
	}
	return found
}

var keyed = mcp.Meta{api.MetaIdempotencyKey: "once"}

// A past is what a gateway has to remember.
type past struct {
	*rig.Rig
	done, waiting, half api.Handle
	revoked             string
	receipt, checkpoint string
}

func live(r *rig.Rig, f front) past {
	agent, p := f.agent(), past{Rig: r, revoked: r.Token("leaver", []string{"Approve"}, nil)}
	p.done = agent.CallWith("auto", `{"to":"history"}`, keyed).Want(intent.Succeeded).Handle
	agent.Call("capped", `{"amount":70}`).Want(intent.Succeeded)
	agent.Call("invoice", `{"to":"A-1"}`).Want(intent.Succeeded)
	p.waiting, p.half = agent.Ask("pay", `{"amount":1}`), agent.Ask("pair", `{"amount":2}`)
	f.first().Approve(p.half)
	rig.As[struct{}](f.admin().Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "stopped", Reason: "a leak"}))
	rig.As[struct{}](f.admin().Do(http.MethodPost, "/v1/revocations", control.Revocation{Subject: "leaver", Reason: "left"}))
	p.receipt, p.checkpoint = save(r.T, f.auditor(r.T, "receipt", string(p.done.ID))), save(r.T, f.auditor(r.T, "checkpoint"))
	return p
}

// wantLimits checks what keeps a call from running, or from running twice.
func (p past) wantLimits(f front) {
	p.T.Helper()
	agent := f.agent()
	rig.Equal(p.T, agent.CallWith("auto", `{"to":"history"}`, keyed).Want(intent.Succeeded).ID, p.done.ID)
	agent.Call("capped", `{"amount":31}`).WantRefusal(intent.CodeOverBudget)
	agent.Call("invoice", `{"to":"A-1","amount":5}`).WantRefusal(intent.CodeDuplicate)
	agent.Call("stopped", `{}`).WantRefusal(intent.CodeHalted)
	rig.Equal(p.T, f.approver.User(p.revoked).Do(http.MethodGet, "/v1/intents", nil).Status, http.StatusUnauthorized)
	p.Backend.WantEffects(3)
}

// wantAll checks that nothing is forgotten, and changes nothing.
func (p past) wantAll(f front) {
	t := p.T
	t.Helper()
	p.wantLimits(f)
	f.agent().CallWith("auto", `{"to":"another"}`, keyed).WantRefusal(intent.CodeKeyReused)
	rig.Equal(t, f.agent().Ask("pay", `{"amount":1}`).ID, p.waiting.ID)
	rig.Contains(t, string(f.first().Intent(p.done.ID).Arguments), "history")
	key := f.auditor(t, "key")
	run(t, "audit", "verify", "--key", key, p.receipt)
	run(t, "audit", "verify", "--key", key, "--arguments", `{"to":"history"}`, save(t, f.auditor(t, "receipt", string(p.done.ID))))
	run(t, "audit", "verify", "--key", key, "--since", p.checkpoint, save(t, f.auditor(t, "export")))
}

// finish approves what was waiting, and makes a new call.
func (p past) finish(f front) {
	p.T.Helper()
	agent, fresh := f.agent(), f.agent().Ask("pay", `{"amount":3}`)
	for _, h := range []api.Handle{p.waiting, p.half, fresh} {
		f.second().Approve(h)
		agent.Await(h.ID).Want(intent.Succeeded)
	}
	p.Backend.WantEffects(6)
}
