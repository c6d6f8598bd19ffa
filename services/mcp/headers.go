package mcp

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/policy"
)

// headerTools tells the SDK of the tools whose arguments clients repeat in HTTP headers,
// so that it refuses a request in which the two differ. Calls never reach it.
type headerTools struct {
	policy atomic.Pointer[policy.Policy]
	mu     sync.Mutex
	names  []string
}

// of returns the server, with the tools of the policy.
func (h *headerTools) of(server *sdk.Server, p *policy.Policy) *sdk.Server {
	if h.policy.Load() == p {
		return server
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	server.RemoveTools(h.names...)
	h.names = nil
	for _, tool := range p.Tools() {
		if bytes.Contains(tool.Schema.JSON(), []byte(`"x-mcp-header"`)) {
			h.add(server, tool)
		}
	}
	h.policy.Store(p)
	return server
}

func (h *headerTools) add(server *sdk.Server, tool *policy.Tool) {
	// The SDK panics on an unsound annotation. Clients ignore such a tool, and nodgate goes by the body in any case.
	defer func() { _ = recover() }()
	server.AddTool(&sdk.Tool{Name: tool.Name, InputSchema: tool.Schema.JSON()}, neverCalled)
	h.names = append(h.names, tool.Name)
}

func neverCalled(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	return nil, errors.New("calls are dispatched before this")
}
