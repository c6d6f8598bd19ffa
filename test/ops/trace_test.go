package ops_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	callersTrace = "0af7651916cd43dd8448eb211c80319c"
	callersSpan  = "b7ad6b7169203331"
	traceparent  = "00-" + callersTrace + "-" + callersSpan + "-01"
)

type span struct {
	Name   string `json:"name"`
	Trace  string `json:"traceId"`
	ID     string `json:"spanId"`
	Parent string `json:"parentSpanId"`
}

// A collector takes OTLP in JSON.
type collector struct {
	mu    sync.Mutex
	spans []span
	text  string
}

func (c *collector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var export struct {
		Resources []struct {
			Scopes []struct {
				Spans []span `json:"spans"`
			} `json:"scopeSpans"`
		} `json:"resourceSpans"`
	}
	body, _ := io.ReadAll(r.Body)
	if r.URL.Path != "/v1/traces" || json.Unmarshal(body, &export) != nil {
		http.Error(w, "not OTLP", http.StatusBadRequest)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text += string(body)
	for _, resource := range export.Resources {
		for _, scope := range resource.Scopes {
			c.spans = append(c.spans, scope.Spans...)
		}
	}
}

// child returns the one span with a name and a parent.
func (c *collector) child(t *testing.T, parent, name string) span {
	t.Helper()
	found := slices.DeleteFunc(slices.Clone(c.spans), func(s span) bool { return s.Name != name || !strings.EqualFold(s.Parent, parent) })
	if len(found) != 1 || !strings.EqualFold(found[0].Trace, callersTrace) {
		t.Fatalf("want one %q under %s in the caller's trace; all spans: %+v", name, parent, c.spans)
	}
	return found[0]
}

func TestOneTraceCrossesServicesAndARestart(t *testing.T) {
	c := &collector{}
	server := httptest.NewServer(c)
	defer server.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
	r := rig.Prepare(t, rig.Shop)
	r.StartNATS()
	r.Backend.Handle(rig.Reply(http.StatusInternalServerError, "canary"), rig.Reply(http.StatusOK, `"canary"`))
	first := r.Start(gateway.MCP)
	h := first.Agent("requester", "Ask").CallWith("cancel_order", `{"order_id":"canary"}`, mcp.Meta{"traceparent": traceparent, "tracestate": "a=canary"}).Want(intent.Pending).Handle
	first.Stop()

	front, executor := r.Start(gateway.MCP, gateway.Approver, gateway.Audit), r.Start(gateway.Executor)
	front.Person("approver", "Approve").Decide(h, intent.Approve, "canary")
	agent := front.Agent("requester", "Ask", "Read")
	agent.Await(h.ID).Want(intent.Succeeded)
	agent.Call("send_payment", `{"canary":1}`).WantRefusal(intent.CodeInvalid)
	front.User(agent.Token).Do(http.MethodPost, "/mcp",
		[]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_order","arguments":{"order_id":"canary"}}}`),
		func(r *http.Request) { r.Header.Set("Traceparent", traceparent) })
	for _, entry := range front.Audit() {
		if (entry.Intent == h.ID || entry.Tool == "get_order") != (entry.Trace == callersTrace) {
			t.Errorf("an entry has the wrong trace: %+v", entry)
		}
	}
	executor.Stop()
	front.Stop()

	c.mu.Lock()
	defer c.mu.Unlock()
	call := c.child(t, callersSpan, "tools/call cancel_order")
	c.child(t, call.ID, "wait cancel_order")
	c.child(t, call.ID, "decide cancel_order")
	execute := c.child(t, call.ID, "execute cancel_order")
	for _, effect := range r.Backend.WantEffects(2) {
		if !slices.ContainsFunc(c.spans, func(s span) bool {
			return s.Parent == execute.ID && strings.EqualFold(effect.Header.Get("Traceparent"), "00-"+callersTrace+"-"+s.ID+"-01")
		}) {
			t.Errorf("the backend was told %q, which is no request of the execution", effect.Header.Get("Traceparent"))
		}
	}
	c.child(t, c.child(t, callersSpan, "tools/call get_order").ID, "request once")
	if strings.Contains(c.text, "canary") {
		t.Errorf("a span holds a caller's or a backend's text: %s", c.text)
	}
}

func TestGRPCIsRefusedWithTheFix(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", rig.NewBackend(t).URL)
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	if _, err := rig.Prepare(t, rig.Shop).TryStart(); err == nil || !strings.Contains(err.Error(), "http/protobuf") {
		t.Errorf("got %v", err)
	}
}

func TestWithoutAnExporterAuditStillHasTraceIDs(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop)
	agent := r.Agent("requester", "Ask", "Read")
	h := agent.CallWith("cancel_order", order, mcp.Meta{"traceparent": "00-free text"}).Want(intent.Pending).Handle
	r.Person("approver", "Approve").Approve(h)
	agent.Await(h.ID).Want(intent.Succeeded)
	agent.CallWith("get_order", order, mcp.Meta{"traceparent": traceparent})
	traces := map[string]int{}
	for _, entry := range r.Audit() {
		if entry.Tool != "" {
			traces[entry.Trace]++
		}
	}
	if len(traces) != 2 || traces[""] != 0 || traces[callersTrace] != 1 {
		t.Errorf("entries by trace: %v", traces)
	}
	// The backend hears of the caller's trace, but not of one that nobody records.
	if got := r.Backend.Requests(); got[0].Header.Get("Traceparent") != "" || got[1].Header.Get("Traceparent") != traceparent {
		t.Errorf("the backend got %+v", got)
	}
}

func TestAnUpstreamIsToldTheTrace(t *testing.T) {
	t.Parallel()
	upstream := mcp.NewServer(&mcp.Implementation{Name: "upstream", Version: "1"}, nil)
	mcp.AddTool(upstream, &mcp.Tool{Name: "echo"}, func(_ context.Context, call *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(call.Params.Meta["traceparent"])}}}, nil, nil
	})
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return upstream }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	r := rig.New(t, `backends: {up: {mcp: {url: "`+server.URL+`"}, expose: [{match: "*", roles: [], approval: none}]}}`)
	r.Agent("requester").CallWith("echo", `{}`, mcp.Meta{"traceparent": traceparent}).WantText(traceparent)
}
