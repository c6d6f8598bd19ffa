package mcp

import (
	"cmp"
	"net/http"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
)

// No request shows how long it would be held without being held that long, so this asks directly.
func TestOnlyClientsKnownToWaitAreHeldLonger(t *testing.T) {
	for _, c := range []struct {
		info, agent, userAgent, accept string
		wait, want                     time.Duration
	}{
		{userAgent: "node", wait: usualHold, want: usualHold},
		{userAgent: "claude-code/2.1.358 (cli)", wait: usualHold, want: 3 * time.Minute},
		{userAgent: "codex-mcp-client/0.50.0", wait: usualHold, want: usualHold},
		{agent: "codex-mcp-client", userAgent: "Go-http-client/1.1", wait: usualHold, want: 3 * time.Minute},
		{agent: "claude-ai", wait: usualHold, want: usualHold},
		{agent: "codexter", wait: usualHold, want: usualHold},
		{info: "gemini-cli-mcp-client", userAgent: "node", wait: usualHold, want: 9 * time.Minute},
		{agent: "opencode", wait: 10 * time.Second, want: 10 * time.Second},
		{agent: "opencode", wait: 5 * time.Minute, want: 5 * time.Minute},
		{agent: "opencode", accept: "application/json", wait: usualHold, want: usualHold},
	} {
		header := http.Header{"User-Agent": {c.userAgent}, "Accept": {cmp.Or(c.accept, acceptsBoth)}}
		x := exchange{request: &http.Request{Header: header}, caller: intent.Principal{Agent: c.agent}}
		if got := x.patience(c.wait, sdk.Meta{sdk.MetaKeyClientInfo: map[string]any{"name": c.info, "version": "0.0.1"}}); got != c.want {
			t.Errorf("%+v is held for %s", c, got)
		}
	}
}
