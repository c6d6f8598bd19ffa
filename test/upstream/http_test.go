package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/executor/mcpbackend"
	"github.com/nodgate/nodgate/test/rig"
)

// A site is an upstream on streamable HTTP, whose tools say what they were sent.
type site struct {
	url string
	// foreign counts requests without the upstream's own credentials. failWith is a status for the long ones.
	calls, foreign, failWith atomic.Int32
}

func newSite(t *testing.T, stateless bool) *site {
	s, server := &site{}, mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)
	schema := map[string]any{"type": "object", "properties": map[string]any{"region": map[string]any{"type": "string", "x-mcp-header": "Region"}}}
	for _, name := range []string{"read", "write"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: schema, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "read"}},
			func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				s.calls.Add(1)
				if strings.Contains(string(r.Params.Arguments), "slow") {
					return nil, &jsonrpc.Error{Code: -32001, Message: "Request timed out"}
				}
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf("%s in state %q", r.Params.Arguments, r.Params.RequestState)}}}, nil
			})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer own" {
			s.foreign.Add(1)
		}
		if status := s.failWith.Load(); status != 0 && r.ContentLength > 2000 {
			s.calls.Add(1)
			w.Header().Set("Location", r.URL.Path)
			w.WriteHeader(int(status))
			return
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(web.Close)
	s.url = web.URL
	return s
}

func TestStreamableHTTP(t *testing.T) {
	t.Parallel()
	sites, open := map[string]*site{"stateless": newSite(t, true), "stateful": newSite(t, false)}, newSite(t, true)
	yaml := `
backends:
  plain: {mcp: {url: "` + open.url + `"}, prefix: plain_, expose: [{match: read, ` + ungated + `}]}
  talking:
    mcp: {url: "` + open.url + `", interactive: true}
    expose: [{match: read, ` + ungated + `}, {match: write, error_means: failed, roles: [], approval: {roles: [Approve], quorum: 0}}]`
	for name, s := range sites {
		yaml += `
  ` + name + `: {mcp: {url: "` + s.url + `", headers: {Authorization: Bearer own}}, prefix: ` + name + `_, expose: [{match: "*", ` + gated + `}]}`
	}
	r := rig.New(t, yaml)
	for name, s := range sites {
		r.Scene(name, func(t *testing.T, r *rig.Rig) {
			agent, write := r.Agent("requester"), name+"_write"
			approved(r, agent, agent.Ask(write, `{"n":9007199254740993,"region":"eu"}`)).Want(intent.Succeeded, "9007199254740993")
			for status, want := range map[int32]intent.Status{502: intent.Unknown, 307: intent.Unknown, 403: intent.Failed} {
				s.failWith.Store(status)
				approved(r, agent, agent.Ask(write, fmt.Sprintf(`{"n":%d,"padding":%q}`, status, strings.Repeat("x", 2000)))).Want(want)
			}
			rig.Equal(t, []int32{s.calls.Load(), s.foreign.Load()}, []int32{4, 0})
		})
	}
	r.Scene("a time-out that an upstream reports is never failed", func(_ *testing.T, r *rig.Rig) {
		r.Agent("requester").Call("write", `{"slow":true}`).Want(intent.Unknown, "may still take effect")
	})
	r.Scene("a client's input reaches only ungated tools of interactive upstreams", func(t *testing.T, r *rig.Rig) {
		agent := r.Agent("requester")
		for name, want := range map[string]string{"read": `state "mine"`, "write": `state ""`, "plain_read": `state ""`} {
			result, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: name, RequestState: "mine"})
			rig.Must(t, err)
			rig.Contains(t, result.Content[0].(*mcp.TextContent).Text, want)
		}
	})

	tools, err := mcpbackend.ListTools(t.Context(), endpoint.MCPBackend{URL: open.url, Timeout: rig.Patience})
	rig.Must(t, err)
	rig.Equal(t, []any{len(tools), tools[0].Name, tools[0].Annotations.ReadOnlyHint}, []any{2, "read", true})
}
