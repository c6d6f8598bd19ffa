package chat_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/gateway"
)

func TestAnUpstreamsToolHasACardByItsRule(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	files := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil)
	for _, name := range []string{"read", "write", "encrypt", "move"} {
		files.AddTool(&mcp.Tool{Name: name, InputSchema: object{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: name == "move", Content: []mcp.Content{&mcp.TextContent{Text: "the first draft"}}}, nil
		})
	}
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return files }, nil))
	t.Cleanup(func() { upstream.CloseClientConnections(); upstream.Close() })
	r.YAML = strings.Replace(r.YAML, "backends:\n", `backends:
  files:
    mcp: {url: "`+upstream.URL+`"}
    prefix: files_
    expose:
      - {match: write, roles: [], wait: 0s, approval: {roles: [Approve]}, slack_channel: CREFUNDS, preview: {tool: read, arguments: {path: args.path}}}
      - {match: encrypt, roles: [], wait: 0s, approval: {roles: [Approve]}, sensitive: [key]}
      - {match: move, roles: [], wait: 0s, approval: {roles: [Approve]}}
`, 1)
	// An approver that runs alone knows of the tools only through the store.
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Executor)
	approver := r.Start(gateway.Approver)

	h := r.Agent("requester").Ask("files_write", `{"path":"notes.txt"}`)
	card := s.card(h, "Approval needed: files_write", "notes.txt", "the first draft")
	if card.channel != "CREFUNDS" {
		t.Errorf("the card is in %s, want its rule's channel", card.channel)
	}
	s.deliver(approver, s.press("UFIRST", card, "approve"))
	s.card(h, "Succeeded: files_write")

	agent := r.Agent("requester")
	h = agent.Ask("files_move", `{}`)
	s.deliver(approver, s.press("UFIRST", s.card(h, "Approval needed: files_move"), "approve"))
	s.card(h, "Errored, and may have had an effect: files_move")
	agent.Await(h.ID)
	s.card(agent.Ask("files_move", `{}`), "ended as errored", "may have done part of its work")

	secret := r.Agent("requester").Ask("files_encrypt", `{"path":"plan.txt","key":"correct horse"}`)
	if s.card(secret, "plan.txt", "[sensitive]").button("approve") != nil || s.heard("correct horse") {
		t.Error("a call with a sensitive argument was shown, or can be approved, in Slack")
	}
}
