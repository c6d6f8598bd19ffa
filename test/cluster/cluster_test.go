//go:build unix

package cluster_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

// bank's backend must never be called twice for an intent.
const bank = `
limits: {open_intents: 100000}
rate_limits: {plenty: {calls: 100, per: 1m}}
backends:
  bank: {http: {base_url: "{{backend}}"}, concurrency: 4}
  # more backends
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: &input {type: object, properties: {n: {type: integer}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  auto: &auto {<<: *pay, approval: {roles: [Approve], quorum: 0}}
  read: {backend: bank, request: GET /things, input: *input, roles: [], approval: none}
  guarded: {<<: *pay, preview: {request: GET /things}, rate_limit: plenty, budgets: [{max: 100, per: 1h}], unique: {key: args.n, for: 1h}}
  brief: {<<: *pay, retention: 1s}
`

var calls atomic.Int64

func fresh() string { return fmt.Sprintf(`{"n":%d}`, calls.Add(1)) }

func approver(m *cluster.Member) *rig.User { return m.Person("approver", "Approve") }

// upstream serves a resource, and a tool that reports progress and ends once that has been heard.
func upstream(t *testing.T, heard <-chan struct{}) (url string) {
	server := mcp.NewServer(&mcp.Implementation{Name: "upstream", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(ctx context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		for {
			err := call.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: call.Params.GetProgressToken(), Progress: float64(calls.Add(1)), Message: "halfway"})
			select {
			case <-heard:
				return &mcp.CallToolResult{}, nil, nil
			case <-ctx.Done():
				return nil, nil, err
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	server.AddResource(&mcp.Resource{URI: "doc:///a", Name: "a"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "doc:///a", Text: "the text"}}}, nil
	})
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(func() { web.CloseClientConnections(); web.Close() })
	return web.URL
}

// The cluster fails any test in which a service is denied a subject, so this one uses every feature that has its own.
func TestEveryFeatureWorksWithinItsPermissions(t *testing.T) {
	t.Parallel()
	heard, receiver := make(chan struct{}), rig.NewBackend(t)
	c := cluster.New(t, strings.Replace(bank, "# more backends",
		`up: {mcp: {url: "`+upstream(t, heard)+`"}, expose: [{match: "*", roles: [], approval: none}], resources: [{match: "doc:///*", roles: []}]}`, 1)+
		`webhooks: {bot: {url: "`+receiver.URL+`", tenant: `+rig.Tenant+`, secret: whsec_`+base64.StdEncoding.EncodeToString(make([]byte, 32))+`}}`)
	front, desk, audit := c.Define(gateway.MCP), c.Define(gateway.Approver), c.Define(gateway.Audit)
	executor, proxy := c.DefineProxied(gateway.Executor)
	members := []*cluster.Member{front, desk, executor, audit}
	cluster.Start(members...)
	agent, admin := front.Agent("requester"), desk.Person("admin", intent.RoleAdmin)

	brief := agent.Ask("brief", fresh())
	approver(desk).Approve(brief)
	agent.Await(brief.ID).Want(intent.Succeeded)
	agent.Call("read", `{}`).WantText("ok")
	guarded := agent.CallWith("guarded", fresh(), mcp.Meta{"nodgate/idempotency_key": "once"}).Want(intent.Pending)
	rig.Eventually(t, "the webhook is told", func() bool { return len(receiver.Requests()) > 0 })
	proxy.Cut()
	approver(desk).Approve(guarded.Handle)
	agent.Await(guarded.ID).Want(intent.Succeeded)
	agent.Call(api.ToolWithdraw, rig.ByID(agent.Ask("pay", fresh()).ID)).Want(intent.Withdrawn)
	agent.Call("list_intents", `{}`).WantText(string(guarded.ID))

	grant := api.GrantRequest{Tool: "guarded", Arguments: []byte(fresh()), Subject: "requester", DryRun: true}
	grant.Digest, grant.DryRun = rig.As[api.Granted](approver(desk).Do(http.MethodPost, "/v1/grants", grant)).Digest, false
	rig.As[api.Granted](approver(desk).Do(http.MethodPost, "/v1/grants", grant))
	agent.Await(agent.Call("guarded", string(grant.Arguments)).ID).Want(intent.Succeeded)
	rig.As[api.Halted](admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "pay", Reason: "incident"}))
	rig.As[api.Inventory](admin.Do(http.MethodGet, "/v1/tools", nil))
	if len(approver(desk).Intents("status=succeeded")) < 2 {
		t.Error("ended intents are not listed")
	}

	hear := sync.OnceFunc(func() { close(heard) })
	session, err := mcp.NewClient(&mcp.Implementation{Name: "listener", Version: "1"}, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, n *mcp.ProgressNotificationClientRequest) {
			if n.Params.Message == "halfway" {
				hear()
			}
		},
	}).Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: front.URL + "/mcp", HTTPClient: &http.Client{Transport: front.User(agent.Token)}, DisableStandaloneSSE: true}, nil)
	rig.Must(t, err)
	defer func() { _ = session.Close() }()
	if result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "slow", Meta: mcp.Meta{"progressToken": "p"}}); err != nil || result.IsError {
		t.Errorf("an upstream's progress did not reach the client: %v %+v", err, result)
	}
	resource, err := agent.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "doc:///a"})
	rig.Must(t, err)
	rig.Contains(t, resource.Contents[0].Text, "the text")

	rig.Eventually(t, "retention removes an intent", func() bool {
		return approver(desk).Do(http.MethodGet, "/v1/intents/"+string(brief.ID), nil).Status == http.StatusNotFound
	})
	for _, route := range []string{"export", "entries", "receipts/" + string(guarded.ID), "evidence/" + string(guarded.ID)} {
		if got := audit.Person("auditor", intent.RoleAudit).Do(http.MethodGet, "/v1/audit/"+route, nil); got.Status != http.StatusOK {
			t.Errorf("%s: HTTP %d %s", route, got.Status, got.Body)
		}
	}
	for _, m := range members {
		rig.Contains(t, string(c.At(m.MetricsURL).User("").Do(http.MethodGet, "", nil).Body), "nodgate_store_up 1", "nodgate_executor_lag_intents 0")
		if m.Stop(); strings.Contains(m.Logs(), "cannot tell") {
			t.Errorf("%s could not see that NATS syncs", m.Name)
		}
	}
	c.Backend.WantEffects(3)
}
