package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAFaultyUpstreamHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	for fault, timeout := range map[string]string{"crash": "30s", "hang": "2s"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			faulty, sound := newProgram(t, tool(fault, ""), tool("echo", "")), newProgram(t, tool("other", ""))
			r := rig.New(t, `
backends:
  faulty: {mcp: `+faulty.yaml(timeout)+`, expose: [{match: echo, `+ungated+`}, {match: "*", `+gated+`}]}
  sound: {mcp: `+sound.yaml("30s")+`, expose: [{match: "*", `+ungated+`}]}
  missing: {mcp: {command: [no-such-program]}, expose: [{match: "*", `+ungated+`}]}
`)
			agent := r.Agent("requester")
			eventually(t, "it has started", func() bool { return len(names(t, agent)) == 3 })
			pid := faulty.read("pid")
			approved(r, agent, agent.Ask(fault, `{}`)).Want(intent.Unknown, "no answer")
			agent.Call("other", `{}`).WantText("other got")
			eventually(t, "it is restarted", func() bool { return faulty.read("pid") != pid && !agent.Call("echo", `{}`).Raw.IsError })
			agent.Call(fault, `{}`).Want(intent.Unknown)
			equal(t, faulty.calls(fault), 1)
			contains(t, inventory(r).Upstreams[1].Problem, "could not be started")
			eventually(t, "restarts back off", func() bool { return strings.Contains(r.Logs(), "retry_in=400ms") })
		})
	}
}

func TestReadinessAndReload(t *testing.T) {
	t.Parallel()
	first, second := newProgram(t, tool("one", "")), newProgram(t, tool("two", ""))
	load := func(r *rig.Rig, name string, p program, policy string) *config.Config {
		r.YAML = `backends: {` + name + `: {mcp: ` + p.yaml("30s") + `, expose: [{match: "*", ` + policy + `}]}}`
		cfg, err := config.Load(r.ConfigFile())
		rig.Must(t, err)
		return cfg
	}
	first.write("stall", "yes")
	r := rig.Prepare(t, "")
	g, err := gateway.Start(t.Context(), load(r, "first", first, ungated), gateway.Options{})
	rig.Must(t, err)
	defer func() { rig.Must(t, g.Shutdown(context.Background())) }()
	r.Node = r.At(g.URL())
	agent := r.Agent("requester")
	equal(t, r.User("").Do(http.MethodGet, "/readyz", nil).Status, http.StatusServiceUnavailable)
	first.write("stall", "")
	<-g.Ready()
	equal(t, names(t, agent), []string{"one"})

	pid := first.read("pid")
	rig.Must(t, g.Reload(load(r, "first", first, gated)))
	approved(r, agent, agent.Ask("one", `{}`)).Want(intent.Succeeded)
	equal(t, first.read("pid"), pid)

	rig.Must(t, g.Reload(load(r, "second", second, ungated)))
	eventually(t, "the new upstream is served", func() bool { return fmt.Sprint(names(t, agent)) == "[two]" })
	eventually(t, "the old one has ended", func() bool {
		number, _ := strconv.Atoi(pid)
		process, err := os.FindProcess(number)
		return err != nil || process.Signal(syscall.Signal(0)) != nil
	})
}

func TestStartIsRefused(t *testing.T) {
	t.Parallel()
	both := func(match string) string {
		upstream := func() string {
			return `{mcp: ` + newProgram(t, tool("same", "")).yaml("30s") + `, expose: [{match: "` + match + `", ` + ungated + `}]}`
		}
		return `backends: {a: ` + upstream() + `, b: ` + upstream() + `}`
	}
	given := func(argument string) string {
		return `backends: {a: {mcp: {command: [no-such-program, "` + argument + `"]}}}`
	}
	rule := func(keys string) string {
		return `backends: {a: {mcp: {command: [no-such-program]}, expose: [{match: save, ` + keys + `}]}}`
	}
	for _, row := range []struct{ yaml, want string }{
		{both("*"), `"same" is taken`},
		{both("same"), `"same" is taken`},
		{given("."), "data directory"},
		{given("/"), "data directory"},
		{given("--root=docs/../.."), "data directory"},
		{given("data/keys:/mnt"), "data directory"},
		{given("link"), "data directory"},
		{given("nodgate.yaml"), "configuration"},
		{rule(`roles: []`), "approval: is missing"},
		{rule(gated + `, preview: {tool: save}`), "the gated tool itself"},
		{rule(gated + `, preview: {request: GET /x}`), "only to an http backend"},
		{rule(gated + `, preview: {tool: peek, arguments: {path: arg.path}}`), "undeclared reference"},
		{`backends: {a: {mcp: {command: [x], url: "http://127.0.0.1"}}}`, "either a command or a url"},
		{`backends: {a: {mcp: {command: [x], env: {KEY: "${NODGATE_TEST_UNSET}"}}}}`, "is not set"},
	} {
		r := rig.Prepare(t, row.yaml)
		rig.Must(t, os.Symlink(r.Dir, filepath.Join(r.Dir, "link")))
		_, err := r.TryStart()
		contains(t, fmt.Sprint(err), row.want)
	}
}

func TestStreamableHTTP(t *testing.T) {
	t.Parallel()
	for _, stateless := range []bool{true, false} {
		t.Run(fmt.Sprint("stateless ", stateless), func(t *testing.T) {
			t.Parallel()
			var calls, foreign, failWith atomic.Int32
			server := mcp.NewServer(&mcp.Implementation{Name: "web", Version: "1"}, nil)
			schema := map[string]any{"type": "object", "properties": map[string]any{"region": map[string]any{"type": "string", "x-mcp-header": "Region"}}}
			server.AddTool(&mcp.Tool{Name: "write", InputSchema: schema}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				calls.Add(1)
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
			})
			handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless})
			web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Authorization") != "Bearer own" {
					foreign.Add(1)
				}
				if status := failWith.Load(); status != 0 && r.ContentLength > 2000 {
					calls.Add(1)
					w.Header().Set("Location", r.URL.Path)
					w.WriteHeader(int(status))
					return
				}
				handler.ServeHTTP(w, r)
			}))
			t.Cleanup(web.Close)
			r := rig.New(t, `backends: {web: {mcp: {url: "`+web.URL+`", headers: {Authorization: Bearer own}}, expose: [{match: "*", `+gated+`}]}}`)
			agent := r.Agent("requester")
			approved(r, agent, agent.Ask("write", `{"n":9007199254740993,"region":"eu"}`)).Want(intent.Succeeded, "9007199254740993")
			for status, want := range map[int32]intent.Status{502: intent.Unknown, 307: intent.Unknown, 403: intent.Failed} {
				failWith.Store(status)
				approved(r, agent, agent.Ask("write", fmt.Sprintf(`{"n":%d,"padding":%q}`, status, strings.Repeat("x", 2000)))).Want(want)
			}
			equal(t, []int32{calls.Load(), foreign.Load()}, []int32{4, 0})
		})
	}
}
