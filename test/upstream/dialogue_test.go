package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/executor/mcpbackend"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAClientsInputReachesOnlyUngatedToolsOfInteractiveUpstreams(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)
	for _, name := range []string{"read", "write"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name == "read"}},
			func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf("state %q", r.Params.RequestState)}}}, nil
			})
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(web.Close)
	r := rig.New(t, `
backends:
  plain: {mcp: {url: "`+web.URL+`"}, prefix: plain_, expose: [{match: read, `+ungated+`}]}
  talking: {mcp: {url: "`+web.URL+`", interactive: true}, expose: [{match: read, `+ungated+`}, {match: write, roles: [], approval: {roles: [Approve], quorum: 0}}]}
`)
	agent := r.Agent("requester")
	for name, want := range map[string]string{"read": `state "mine"`, "write": `state ""`, "plain_read": `state ""`} {
		result, err := agent.CallTool(t.Context(), &mcp.CallToolParams{Name: name, RequestState: "mine"})
		rig.Must(t, err)
		equal(t, result.Content[0].(*mcp.TextContent).Text, want)
	}

	tools, err := mcpbackend.ListTools(t.Context(), config.MCPBackend{URL: web.URL, Timeout: rig.Patience})
	rig.Must(t, err)
	equal(t, []any{len(tools), tools[0].Name, tools[0].Annotations.ReadOnlyHint}, []any{2, "read", true})
}

func TestAnotherToolSettlesAnUnknownOutcome(t *testing.T) {
	t.Parallel()
	p := newProgram(t, tool("crash", ""), tool("peek", ""))
	r := rig.New(t, `backends: {program: {mcp: `+p.yaml("30s")+`, expose: [{match: crash, `+gated+`,
  reconcile: {tool: peek, arguments: {path: args.path}, succeeded: "body.text == 'done'"}}]}}`)
	agent := r.Agent("requester")
	asked := approved(r, agent, agent.Ask("crash", `{"path":"receipt"}`)).Want(intent.Unknown)
	p.write("receipt", "done")
	eventually(t, "it is settled", func() bool { return agent.Await(asked.ID).Status == intent.Succeeded })
}
