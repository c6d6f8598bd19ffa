package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (b *bench) tools() error {
	_, few, err := b.withTools(5)
	if err != nil {
		return err
	}
	list, many, err := b.withTools(1000)
	report("1,000 exposed tools, p50 ms", "tools/list %.1f; a call %.2f, against %.2f with 5", list, many, few)
	return err
}

// withTools times a listing and a call, in front of an MCP server with n tools.
func (b *bench) withTools(n int) (list, call float64, err error) {
	server := mcp.NewServer(&mcp.Implementation{Name: "upstream"}, nil)
	for i := range n {
		server.AddTool(&mcp.Tool{
			Name: "tool_" + strconv.Itoa(i), Description: "Reads one record of the kind that the tool is named for, and returns it as text.",
			InputSchema: jsontext.Value(`{"type":"object","properties":{"id":{"type":"string","description":"The record's ID."},"limit":{"type":"integer"}}}`),
		}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "ok"}}}, nil
		})
	}
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer upstream.Close()
	g, err := b.newGateway(b.dir, fmt.Sprintf(`  upstream: {mcp: {url: %q}, expose: [{match: "*", roles: [Ask], approval: none}]}`, upstream.URL))
	if err != nil {
		return 0, 0, err
	}
	defer g.remove()
	agent := g.agent("requester")
	list, listErr := median(100, func() error {
		data, err := agent.rpc("tools/list", "{}")
		if listed := bytes.Count(data, []byte(`"name":"tool_`)); err == nil && listed != n {
			err = fmt.Errorf("%d tools are listed, want %d", listed, n)
		}
		return err
	})
	call, err = median(2000, succeed(agent, "tool_3", `{"id":"r"}`))
	return list, call, errors.Join(listErr, err)
}
