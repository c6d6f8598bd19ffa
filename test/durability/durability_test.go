//go:build unix

// Package durability_test checks the promises under races, failed writes,
// crashes and forgeries. Effects are counted where they happen: at the backend.
package durability_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

// Each tool is named for its backend: "once" must never be called twice for an
// intent, and "again" honours idempotency keys.
const tools = `
limits: {open_intents: 1000}
backends:
  once: {http: {base_url: "{{backend}}", timeout: 2m}}
  again: {http: {base_url: "{{backend}}", timeout: 2m, idempotent: true}}
  briefly: {http: {base_url: "{{backend}}", idempotent: true, retry_for: 1s}}
tools:
  once:
    backend: once
    request: POST /{path}
    input: &input {type: object, required: [path], properties: {path: {type: string}, n: {type: integer}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  again: {backend: again, request: "POST /{path}", input: *input, roles: [], wait: 0s, approval: {roles: [Approve]}}
  briefly: {backend: briefly, request: "POST /{path}", input: *input, roles: [], wait: 0s, approval: {roles: [Approve]}}
  urgent: {backend: once, request: "POST /{path}", input: *input, roles: [], wait: 0s, approval: {roles: [Approve], decide_within: 1s}}
  budgeted: {backend: once, request: "POST /{path}", input: *input, roles: [], wait: 0s, approval: {roles: [Approve]}, budgets: [{sum: "1", max: 1, per: 1h, by: caller}]}
  write: {backend: once, request: "POST /{path}", input: *input, roles: [], approval: none}
  read: {backend: once, request: "GET /{path}", input: *input, roles: [], approval: none}
`

// The backend succeeds on any other path.
const (
	// broken answers 500.
	broken = "broken"
	// held answers once it is released.
	held = "held"
)

var allButExecutor = []gateway.Service{gateway.MCP, gateway.Approver, gateway.Audit}

// prepare returns a rig on which nothing runs yet.
func prepare(t *testing.T) (r *rig.Rig, release func()) {
	r, released, ok := rig.Prepare(t, tools), make(chan struct{}), rig.Reply(http.StatusOK, `{"ok":true}`)
	mux := http.NewServeMux()
	mux.Handle("/", ok)
	mux.Handle("/"+broken, rig.Reply(http.StatusInternalServerError, ""))
	mux.Handle("/"+held, rig.After(released, ok))
	r.Backend.Handle(mux.ServeHTTP)
	return r, func() { close(released) }
}

// cluster returns a rig with a NATS of its own, and a first node that runs the services.
func cluster(t *testing.T, services ...gateway.Service) (r *rig.Rig, release func()) {
	r, release = prepare(t)
	r.StartNATS()
	r.Node = r.Start(services...)
	return r, release
}

var calls atomic.Int64

// to returns arguments that no other call has.
func to(path string) string { return fmt.Sprintf(`{"path":%q,"n":%d}`, path, calls.Add(1)) }

func approver(n *rig.Node) *rig.User { return n.Person("approver", "Approve") }

// approved asks for a call and approves it.
func approved(n *rig.Node, agent *rig.Agent, tool, path string) api.Handle {
	asked := agent.Ask(tool, to(path))
	approver(n).Approve(asked)
	return asked
}

// together runs n things at once.
func together(n int, do func(i int)) {
	var running sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		running.Go(func() { <-start; do(i) })
	}
	close(start)
	running.Wait()
}

// scenarios runs subtests that mostly wait, and so need not queue for a core as parallel ones do.
func scenarios(t *testing.T, all map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, scenario := range all {
		running.Go(func() { t.Run(name, scenario) })
	}
	running.Wait()
}

// reaches waits for a status, which may follow unknown.
func reaches(r *rig.Rig, id intent.ID, status intent.Status) (in api.Intent) {
	r.T.Helper()
	viewer := approver(r.Node)
	pacetest.Until(r.T, func() string {
		if in = viewer.Intent(id); in.Status == status {
			return ""
		}
		return fmt.Sprintf("%s is %s, want %s: %+v", id, in.Status, status, in.History)
	})
	return in
}

func requestsFor(r *rig.Rig, id intent.ID) []rig.Request {
	return slices.DeleteFunc(r.Backend.Effects(), func(request rig.Request) bool { return request.Intent() != id })
}

// ends waits for a status, and checks how often the backend was called for the intent.
func ends(r *rig.Rig, id intent.ID, status intent.Status, requests int) api.Intent {
	r.T.Helper()
	in := reaches(r, id, status)
	if got := len(requestsFor(r, id)); got != requests {
		r.T.Errorf("the backend got %d requests for %s, want %d: %+v", got, id, requests, in.History)
	}
	return in
}

// wantAudited checks that audit has every step of every intent, once, in order and without gaps.
func wantAudited(r *rig.Rig) {
	r.T.Helper()
	pacetest.Until(r.T, func() string {
		audited, seen := map[intent.ID][]string{}, map[string]bool{}
		for i, entry := range r.Audit() {
			if entry.Index != uint64(i) || seen[entry.ID] {
				r.T.Fatalf("audit entry %d is out of place or repeated: %+v", i, entry)
			}
			if seen[entry.ID] = true; entry.Digest != "" {
				audited[entry.Intent] = append(audited[entry.Intent], entry.Event+" "+string(entry.Status))
			}
		}
		intents := approver(r.Node).Intents("limit=1000")
		if len(intents) == 0 || len(intents) != len(audited) {
			return fmt.Sprintf("audit knows %d intents, and the list has %d", len(audited), len(intents))
		}
		for _, in := range intents {
			var steps []string
			for _, step := range in.History {
				steps = append(steps, string(step.Event)+" "+string(step.Status))
			}
			if !slices.Equal(audited[in.ID], steps) {
				return fmt.Sprintf("audit has %q for %s, want %q", audited[in.ID], in.ID, steps)
			}
		}
		return ""
	})
}
