//go:build unix

package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/test/rig"
)

func BenchmarkAThousandTools(b *testing.B) {
	tools, definitions := catalog.Tools{}, []string{}
	for i := range 1000 {
		name := fmt.Sprint("tool_", i)
		definition := fmt.Sprintf(`{"name":%q,"description":"Writes text to a file, and replaces whatever the file held before.","annotations":{"destructiveHint":true},`+
			`"inputSchema":{"type":"object","required":["path"],"properties":{"path":{"type":"string","description":"Where to write."},"content_%d":{"type":"string"}}}}`, name, i)
		tools[name], definitions = []byte(definition), append(definitions, definition)
	}
	r := rig.New(b, `backends: {program: {mcp: `+newProgram(b, definitions...).yaml("30s")+`, expose: [{match: "*", `+gated+`}]}}`)
	b.Run("list", func(b *testing.B) {
		user := r.User(r.Token("requester", nil, nil))
		for b.Loop() {
			if answer := user.Do(http.MethodPost, "/mcp", []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)); len(answer.Body) < 250_000 {
				b.Fatalf("got %s", answer.Body)
			}
		}
	})
	b.Run("compile", func(b *testing.B) {
		cfg, err := config.Load(r.ConfigFile())
		rig.Must(b, err)
		for b.Loop() {
			p, err := policy.Compile(cfg)
			rig.Must(b, err)
			p, err = p.With(catalog.Catalog{"program": {Listing: catalog.Listing{Identity: p.Upstreams()[0].Identity, Tools: tools}, First: tools}})
			if err != nil || len(p.Tools()) != len(tools) {
				b.Fatal(err, p.Unusable)
			}
		}
	})
}

// BenchmarkCallers gives each caller a session of its own. A command has room for 32, so that each call there starts
// a process. At the end they all call at once. Run it with -benchtime 1x.
func BenchmarkCallers(b *testing.B) {
	server := mcp.NewServer(&mcp.Implementation{Name: "upstream"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "pid"}, func(_ context.Context, r *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: r.Session.ID()}}}, nil, nil
	})
	remote := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer remote.Close()
	for kind, upstream := range map[string]string{"url": fmt.Sprintf("{url: %q}", remote.URL), "command": newProgram(b, tool("pid", "")).yaml("30s")} {
		for _, callers := range []int{100, 1000} {
			b.Run(fmt.Sprint(kind, "/", callers), func(b *testing.B) {
				r := rig.New(b, `backends: {upstream: {mcp: `+upstream+`, expose: [{match: "*", `+ungated+`}]}}`)
				agents, sessions := make([]*rig.Agent, callers), map[string]bool{}
				for n := range agents {
					agents[n] = r.Agent(fmt.Sprint("caller-", n))
				}
				rig.TimeEach(b, "first", callers, func(n int) { sessions[agents[n].Call("pid", `{}`).WantText().Text] = true })
				rig.Equal(b, len(sessions), callers)
				rig.TimeEach(b, "call", callers, func(n int) { agents[n].Call("pid", `{}`).WantText() })
				rig.TimeEach(b, "all", 1, func(int) {
					var calls sync.WaitGroup
					for _, agent := range agents {
						calls.Go(func() {
							if result, err := agent.Try(b.Context(), "pid", `{}`, nil); err != nil || result.Raw.IsError {
								b.Error(err, result.Text)
							}
						})
					}
					calls.Wait()
				})
			})
		}
	}
}
