package clients_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// alternate sends each request to the other replica than the last.
type alternate struct {
	*rig.User
	nodes [2]*rig.Node
	count atomic.Int64
}

func (a *alternate) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Host = strings.TrimPrefix(a.nodes[a.count.Add(1)%2].URL, "http://")
	return a.User.RoundTrip(r)
}

func TestAnyReplicaServesAnyRequest(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, tools)
	r.StartNATS()
	r.Node = r.Start()
	second := r.Start(gateway.MCP)
	pending := func(r *rig.Rig) api.Handle {
		return r.Person("approver", "Approve").Intents("status=pending")[0].Handle
	}

	for _, revision := range mcp.SupportedProtocolVersions() {
		r.Scene("revision "+revision, func(t *testing.T, r *rig.Rig) {
			progress := make(chan string, 100)
			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
					progress <- request.Params.Message
				},
			})
			balancer := &alternate{User: r.User(r.Token("requester", []string{"Ask"}, nil)), nodes: [2]*rig.Node{r.Node, second}}
			session, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: r.URL + "/mcp", HTTPClient: &http.Client{Transport: balancer}},
				&mcp.ClientSessionOptions{ProtocolVersion: revision})
			rig.Must(t, err)
			defer session.Close()
			rig.Equal(t, session.InitializeResult().ProtocolVersion, revision)
			agent := &rig.Agent{ClientSession: session}
			call := func(tool, arguments string, meta mcp.Meta) rig.Result {
				result, err := agent.Try(t.Context(), tool, arguments, meta)
				if err != nil {
					t.Error(err)
				}
				return result
			}
			listed, err := session.ListTools(t.Context(), nil)
			rig.Must(t, err)
			rig.Equal(t, listed.Tools[0].Name, "held")
			rig.Equal(t, call("read", `{}`, nil).Text, `{"ok":true}`)

			asked := call("pay", `{"n":1}`, nil)
			rig.Equal(t, call("pay", `{"n":1}`, nil).ID, asked.ID)
			awaited := make(chan rig.Result, 1)
			go func() { awaited <- call(api.ToolAwait, rig.ByID(asked.ID), mcp.Meta{"progressToken": "p"}) }()
			rig.Contains(t, <-progress, "waiting for approval")
			r.Person("approver", "Approve").Approve(asked.Handle)
			rig.Equal(t, (<-awaited).Status, intent.Succeeded)
			r.Backend.WantEffects(1)
		})
	}

	r.Scene("progress goes on while a call is held", func(t *testing.T, r *rig.Rig) {
		next := post(t, r.Node, r.Token("requester", []string{"Ask"}, nil), request(1, "tools/call", `"name":"held","arguments":{},"_meta":{"progressToken":41}`))
		for _, want := range []float64{1, 2} {
			m := next()
			rig.Equal(t, m.Params.Progress, want)
			rig.Equal(t, string(m.Params.Token), "41")
		}
		r.Person("approver", "Approve").Approve(pending(r))
		rig.Equal(t, answer(next).Result.Meta.Intent.Status, intent.Succeeded)
	})

	r.Scene("the retry of a cancelled call gets its outcome", func(t *testing.T, r *rig.Rig) {
		token, call := r.Token("requester", []string{"Ask"}, nil), `"name":"held","arguments":{},"_meta":{"progressToken":1}`
		old := post(t, r.Node, token, request(5, "tools/call", call))
		old()
		post(t, second, token, cancellation(5))
		asked := answer(old).Result.Meta.Intent
		rig.Equal(t, asked.Status, intent.Pending)
		if !asked.ExpiresAt.After(time.Now().Add(14*time.Minute + time.Second)) {
			t.Fatal("the call was held to its end")
		}
		r.Person("approver", "Approve").Approve(asked)
		r.Backend.AwaitEffects(1)
		retried := answer(post(t, second, token, request(6, "tools/call", call))).Result.Meta.Intent
		rig.Equal(t, retried.ID, asked.ID)
		rig.Equal(t, retried.Status, intent.Succeeded)
	})

	r.Scene("only a modern client is told a result's type", func(t *testing.T, r *rig.Rig) {
		token, held := r.Token("requester", []string{"Ask"}, nil), strings.Replace(modern, "{", `{"nodgate/wait":"1ms",`, 1)
		for revision, want := range map[string]string{"2025-11-25": "", "2026-07-28": "complete"} {
			for _, tool := range []string{"pay", "held"} {
				call := request(1, "tools/call", `"name":"`+tool+`",`+strings.Replace(held, "2026-07-28", revision, 1))
				got := answer(post(t, r.Node, token, call, "Mcp-Protocol-Version", revision, "Mcp-Method", "tools/call", "Mcp-Name", tool))
				rig.Equal(t, got.Result.Meta.Intent.Status, intent.Pending)
				rig.Equal(t, got.Result.Type, want)
				rig.Equal(t, strings.Contains(got.raw, "serverInfo"), want != "")
			}
		}
	})

	r.Scene("nobody cancels another's call", func(t *testing.T, r *rig.Rig) {
		held := post(t, r.Node, r.Token("requester", []string{"Ask"}, nil), request(5, "tools/call", `"name":"held","arguments":{},"_meta":{"progressToken":1}`))
		held()
		post(t, r.Node, r.Token("other", []string{"Ask"}, nil), cancellation(5))
		r.Person("approver", "Approve").Approve(pending(r))
		rig.Equal(t, answer(held).Result.Meta.Intent.Status, intent.Succeeded)
	})

	r.Scene("tasks", func(t *testing.T, r *rig.Rig) {
		own, approver := r.Token("requester", []string{"Ask"}, nil), r.Person("approver", "Approve")
		send := func(node *rig.Node, token, method, name, params string) message {
			return answer(post(t, node, token, request(1, method, params), "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name))
		}
		create := func(n int) result {
			created := send(r.Node, own, "tools/call", "pay", fmt.Sprintf(`"name":"pay","arguments":{"n":%d},%s`, n, withTasks)).Result
			rig.Equal(t, created.Type+" "+created.Status, "task working")
			return created
		}
		on := func(task result, token, method, meta string) message {
			return send(second, token, method, task.TaskID, fmt.Sprintf(`"taskId":%q,%s`, task.TaskID, meta))
		}
		rig.Contains(t, send(second, own, "server/discover", "", modern).raw, `"io.modelcontextprotocol/tasks":{}`)
		rig.Equal(t, send(r.Node, own, "tools/call", "pay", `"name":"pay","arguments":{},`+modern).Result.Type, "complete")
		rig.Equal(t, send(r.Node, own, "tools/call", "read", `"name":"read","arguments":{},`+withTasks).Result.Type, "complete")

		task := create(1)
		for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
			rig.Equal(t, on(task, approver.Token, method, withTasks).Error.Code, -32602)
			rig.Equal(t, on(task, own, method, modern).Error.Code, -32021)
		}
		rig.Equal(t, on(task, own, "tasks/update", `"inputResponses":{"approval":{"action":"accept"}},`+withTasks).Result.Type, "complete")
		rig.Equal(t, on(task, own, "tasks/get", withTasks).Result.Status, "working")
		approver.Approve(task.Meta.Intent)
		var polled message
		rig.Eventually(t, "the task ends", func() bool {
			polled = on(task, own, "tasks/get", withTasks)
			return polled.Result.Status != "working"
		})
		rig.Equal(t, polled.Result.Status, "completed")
		rig.Contains(t, polled.raw, `"structuredContent":{"ok":true}`, `"ttlMs":`, `"createdAt":`)

		denied := create(2)
		approver.Decide(denied.Meta.Intent, intent.Deny, "")
		outcome := on(denied, own, "tasks/get", withTasks).Result
		rig.Equal(t, outcome.Status == "completed" && outcome.Result.IsError, true)

		cancelled := create(3)
		on(cancelled, own, "tasks/cancel", withTasks)
		rig.Equal(t, on(cancelled, own, "tasks/get", withTasks).Result.Status, "cancelled")
		rig.Equal(t, approver.Intent(intent.ID(cancelled.TaskID)).Status, intent.Withdrawn)
		r.Backend.WantEffects(1)
	})
}

func TestHeldCallsAddNoConsumer(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, tools)
	nats := r.StartNATS()
	r.Node = r.Start()
	consumers := func() int {
		info, err := nats.Jsz(nil)
		rig.Must(t, err)
		return info.Consumers
	}
	before, token := consumers(), r.Token("requester", []string{"Ask"}, nil)
	for n := range 20 {
		next := post(t, r.Node, token, request(n, "tools/call", fmt.Sprintf(`"name":"held","arguments":{"n":%d},"_meta":{"progressToken":1}`, n)))
		rig.Contains(t, next().Params.Message, "waiting for approval")
	}
	rig.Equal(t, consumers(), before)
}
