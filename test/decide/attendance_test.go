package decide_test

import (
	"context"
	"net/http"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestACallWhoseAgentHasGoneTakesASecondStep(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	agent, payer := r.Start(gateway.MCP).Agent("requester"), newDesk(r, "payer", "Approve")
	quitter, stayer, plan := agent.Ask("pay", `{"amount":1}`).ID, agent.Ask("pay", `{"amount":2}`).ID, askPlan(agent, "pay 3", "pay 4")

	// Progress shows that a request is held.
	var held sync.Map
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) {
			held.Store(n.Params.ProgressToken, true)
		},
	}).Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint: r.Start(gateway.MCP).URL + "/mcp", HTTPClient: &http.Client{Transport: r.User(agent.Token)}, MaxRetries: -1, DisableStandaloneSSE: true,
	}, nil)
	rig.Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	await := func(ctx context.Context, id intent.ID) {
		go func() {
			_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: api.ToolAwait, Arguments: map[string]intent.ID{"id": id}, Meta: mcp.Meta{"progressToken": string(id)}})
		}()
		rig.Eventually(t, "the request is held", func() bool { _, ok := held.Load(string(id)); return ok })
	}
	alive, kill := context.WithCancel(t.Context())
	await(t.Context(), stayer)
	await(alive, quitter)
	await(alive, plan)
	kill()

	// Any of the three replicas may answer.
	rig.Eventually(t, "every replica knows who has gone", func() bool {
		for range 20 {
			for _, in := range payer.Intents("status=pending") {
				if in.Unattended() == (in.ID == stayer) {
					return false
				}
			}
		}
		return true
	})
	rig.Contains(t, payer.run(0, "", "list"), "nobody waits")
	rig.Contains(t, payer.run(1, "", "approve", "-y", string(stayer), string(quitter)), "--anyway")
	rig.Contains(t, payer.run(1, "y\n", "approve", string(plan)), "NOBODY", "Approve anyway?")
	rig.Equal(t, len(payer.Intents("status=pending")), 4)
	payer.run(0, "y\n", "approve", string(stayer))
	payer.run(0, "y\ny\n", "approve", string(plan))
	payer.run(0, "", "approve", "-y", "--anyway", string(quitter))
}
