package ops_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAnErroredIntentIsCountedAndStaysWhileItHoldsAnything(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil)
	for _, name := range []string{"brief", "budgeted", "unique"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true}, nil
		})
	}
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(func() { upstream.CloseClientConnections(); upstream.Close() })
	r := rig.Prepare(t, `
backends:
  files:
    mcp: {url: "`+upstream.URL+`"}
    expose:
      - &brief {match: brief, roles: [], wait: 0s, approval: {roles: [Approve]}, retention: 10m}
      - {<<: *brief, match: budgeted, budgets: [{max: 10, per: 24h}]}
      - {<<: *brief, match: unique, unique: {key: args.n, for: 72h}}`)
	r.NATSURL = startNATS(t, false).ClientURL()
	r.Node = r.Start()
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	run := func(tool string) intent.ID {
		h := agent.Ask(tool, `{"n":1}`)
		approver.Approve(h)
		return agent.Await(h.ID).Want(intent.Errored).ID
	}
	resolved := run("budgeted")
	stays := map[intent.ID]time.Duration{run("brief"): time.Hour, resolved: day, run("budgeted"): day, run("unique"): 3 * day}
	resolving := time.Now()
	rig.As[api.Intent](approver.Resolve(resolved, intent.Failed, "Looked."))
	wantMetrics(t, scrape{`nodgate_outcomes_total{status="errored",tool="budgeted"}`: 2, `nodgate_outcomes_total{status="failed",tool="budgeted"}`: 1}, r.Node)
	r.Audit()

	s := newSweeper(r)
	for _, age := range []time.Duration{11 * time.Minute, 2 * time.Hour, 2 * day, 4 * day} {
		if age == 2*day {
			// The first of the two has its time from its resolution, which lies among the records of the second.
			rig.Must(t, s.Sweep(t.Context(), resolving.Add(day), time.Hour))
			if !s.has(resolved) {
				t.Error("an intent went before its resolution had been kept for its time")
			}
		}
		s.after(age)
		for id, want := range stays {
			if s.has(id) != (age < want) {
				t.Errorf("after %v, an intent that should stay for %v is there: %t", age, want, s.has(id))
			}
		}
	}
	rig.Equal(t, s.records("nodgate.intent.>"), 0)
}
