//go:build unix

package cluster_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// A leader that is cut off goes on answering reads for 10 to 20 s, while the others elect another after 4 to 9 s.
func TestALeaderThatIsCutOffIsNotBelieved(t *testing.T) {
	t.Parallel()
	c := cluster.Prepare(t, bank)
	routes := c.ProxyRoutes()
	c.Provision()
	stream, err := c.JetStream().Stream(t.Context(), "INTENTS")
	rig.Must(t, err)
	leader := slices.IndexFunc(c.NATS, func(m *cluster.Member) bool { return m.Name == stream.CachedInfo().Cluster.Leader })
	near, far := "NODGATE_NATS=tls://"+c.NATS[leader].Address, "NODGATE_NATS=tls://"+c.NATS[(leader+1)%3].Address
	front, other, desk := c.Define(gateway.MCP, near), c.Define(gateway.MCP, far), c.Define(gateway.Approver, far)
	cluster.Start(front, other, desk, c.Define(gateway.Executor, near))
	agent, admin := front.Agent("requester"), desk.Person("admin", intent.RoleAdmin)
	agent.Call("read", `{}`).WantText("ok")
	sameAgent, never := other.Agent("requester"), intent.NewID(intent.Key(strings.Repeat("a", 20)))
	agent.Call(api.ToolAwait, rig.ByID(never)).WantRefusal(intent.CodeNotFound)
	admin.Do(http.MethodGet, "/v1/intents/"+string(never), nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)

	for _, proxy := range routes.Of(leader) {
		proxy.Stall()
	}
	rig.Eventually(t, "the majority takes a halt", func() bool {
		return admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "read", Reason: "A test."}).Status == http.StatusOK
	})
	var asked rig.Result
	rig.Eventually(t, "the majority takes a call", func() bool {
		asked = sameAgent.Call("pay", `{}`)
		return asked.Status == intent.Pending
	})

	// Each of these waits for the store, or is refused as unavailable.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	var tries sync.WaitGroup
	tries.Go(func() { _, _ = agent.Try(ctx, "read", `{}`, nil) })
	for _, tool := range []string{api.ToolAwait, api.ToolWithdraw} {
		tries.Go(func() {
			if told, _ := agent.Try(ctx, tool, rig.ByID(asked.ID), nil); told.Refusal.Code == intent.CodeNotFound {
				t.Errorf("%s does not find an intent that the majority has", tool)
			}
		})
	}
	tries.Wait()
	rig.Equal(t, len(c.Backend.Requests()), 1)
}
