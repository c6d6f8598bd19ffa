//go:build unix

// Package policy_test checks rules, previews, budgets and orders as agents and people meet them.
package policy_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

// base is what each test adds its tools to. Scenes share a backend, so its breaker is out of reach.
const base = `
backends:
  bank: {http: {base_url: "{{backend}}"}, breaker: {failures: 1000}}
  again: {http: {base_url: "{{backend}}", idempotent: true}, breaker: {failures: 1000}}
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: &input {type: object, properties: {amount: {type: integer}, n: {type: integer}, to: {type: string}}}
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve]}
  auto: &auto {<<: *pay, wait: 1m, approval: {roles: [Approve], quorum: 0}}
  pair: &pair {<<: *pay, approval: {roles: [Approve], quorum: 2}}
  read: &read {backend: bank, request: GET /things, input: *input, roles: [Ask], approval: none}
`

const replicas = 3

// A cluster is several replicas of every service, on one NATS.
type cluster struct {
	*rig.Rig
	nodes []*rig.Node
}

func newCluster(t *testing.T, yaml string) cluster {
	c := cluster{Rig: rig.Prepare(t, yaml)}
	c.StartNATS()
	for range replicas {
		c.nodes = append(c.nodes, c.Start())
	}
	c.Node = c.nodes[0]
	return c
}

// agents returns a scene's agent at each replica.
func (c cluster) agents(scene *rig.Rig, subject string) (agents []*rig.Agent) {
	for _, node := range c.nodes {
		agents = append(agents, scene.At(node.URL).Agent(subject, "Ask"))
	}
	return agents
}

// race makes n calls at once, spread over the agents. Each # in the arguments is the call's number.
func race(t *testing.T, agents []*rig.Agent, n int, tool, arguments string, meta func(int) mcp.Meta) []rig.Result {
	t.Helper()
	results, errs := make([]rig.Result, n), make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() {
			results[i], errs[i] = agents[i%len(agents)].Try(t.Context(), tool, strings.ReplaceAll(arguments, "#", fmt.Sprint(i)), meta(i))
		})
	}
	calls.Wait()
	for _, err := range errs {
		rig.Must(t, err)
	}
	return results
}

func plain(int) mcp.Meta { return nil }

// tally counts results by status or, if they have no intent, by why not.
func tally(results []rig.Result) map[string]int {
	counts := map[string]int{}
	for _, r := range results {
		counts[string(r.Status)+string(r.Refusal.Code)]++
	}
	return counts
}

var (
	atOnce = mcp.Meta{api.MetaWait: "0s"}
	dry    = mcp.Meta{api.MetaDryRun: true}
	ok     = rig.Reply(http.StatusOK, `{}`)
)

func requester(r *rig.Rig) *rig.Agent { return r.Agent("requester", "Ask") }
func approver(r *rig.Rig) *rig.User   { return r.Person("approver", "Approve") }
func second(r *rig.Rig) *rig.User     { return r.Person("second", "Approve") }
func admin(r *rig.Rig) *rig.User      { return r.Person("admin", intent.RoleAdmin) }

// audited returns the first entry for the event, once there is one.
func audited(t *testing.T, r *rig.Rig, event string) (logged entry.Entry) {
	t.Helper()
	rig.Eventually(t, "the audit entry "+event, func() bool {
		entries := r.Audit()
		i := slices.IndexFunc(entries, func(e entry.Entry) bool { return e.Event == event })
		if i >= 0 {
			logged = entries[i]
		}
		return i >= 0
	})
	return logged
}

// answer gives look-ups one handler, and calls another.
func answer(r *rig.Rig, lookup, call http.HandlerFunc) {
	r.Backend.Handle(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet {
			lookup(w, request)
		} else {
			call(w, request)
		}
	})
}
