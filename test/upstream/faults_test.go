package upstream_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAFaultyUpstreamHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	faulty, yaml := map[string]program{}, ""
	for fault, timeout := range map[string]string{"crash": "30s", "hang": "2s"} {
		faulty[fault] = newProgram(t, tool(fault, ""), tool("peek", ""), tool(fault+"_echo", ""))
		yaml += `
  ` + fault + `: {mcp: ` + faulty[fault].yaml(timeout) + `, expose: [{match: "*_echo", ` + ungated + `}, {match: ` + fault + `, ` + gated + `,
    reconcile: {tool: peek, arguments: {path: args.path}, succeeded: "body.text == 'done'"}}]}`
	}
	r := rig.New(t, `
backends:
  sound: {mcp: `+newProgram(t, tool("other", "")).yaml("30s")+`, expose: [{match: "*", `+ungated+`}]}
  missing: {mcp: {command: [no-such-program]}, expose: [{match: "*", `+ungated+`}]}`+yaml)
	for fault, p := range faulty {
		r.Scene(fault, func(t *testing.T, r *rig.Rig) {
			const arguments = `{"path":"receipt"}`
			agent := r.Agent("requester")
			rig.Eventually(t, "it has started", func() bool { return slices.Contains(names(t, agent), fault) })
			pid := p.read("pid")
			asked := approved(r, agent, agent.Ask(fault, arguments)).Want(intent.Unknown, "no answer")
			agent.Call("other", `{}`).WantText("other got")
			rig.Eventually(t, "it is restarted", func() bool { return p.read("pid") != pid && !agent.Call(fault+"_echo", `{}`).Raw.IsError })
			agent.Call(fault, arguments).Want(intent.Unknown)
			if fault == "crash" {
				p.write("receipt", "done")
				rig.Eventually(t, "another tool settles it", func() bool { return agent.Await(asked.ID).Status == intent.Succeeded })
			}
			rig.Equal(t, p.calls(fault), 1)
		})
	}
	rig.Contains(t, inventory(r).Upstreams[2].Problem, "could not be started")
	rig.Eventually(t, "restarts back off", func() bool { return regexp.MustCompile(`backend=missing.* retry_in=[1-3]\.\d+s`).MatchString(r.Logs()) })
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
	rig.Equal(t, r.User("").Do(http.MethodGet, "/readyz", nil).Status, http.StatusServiceUnavailable)
	first.write("stall", "")
	<-g.Ready()
	rig.Equal(t, names(t, agent), []string{"one"})

	agent.Call("one", `{}`)
	pid := first.read("pid")
	rig.Must(t, g.Reload(load(r, "first", first, gated)))
	approved(r, agent, agent.Ask("one", `{}`)).Want(intent.Succeeded)
	rig.Equal(t, first.read("pid"), pid)

	rig.Must(t, g.Reload(load(r, "second", second, ungated)))
	rig.Eventually(t, "the new upstream is served", func() bool { return fmt.Sprint(names(t, agent)) == "[two]" })
	rig.Eventually(t, "the old one has ended", func() bool { return ended(pid) })
}

func ended(pid string) bool {
	number, _ := strconv.Atoi(pid)
	process, err := os.FindProcess(number)
	return err != nil || process.Signal(syscall.Signal(0)) != nil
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
		{both("*"), `"same" is taken by a tool of backend a; give this backend a prefix`},
		{both("same"), `"same" is taken by a tool of backend a`},
		{`backends: {a: {mcp: {command: [x], shared: true, max_sessions: 2}}}`, "remove it, or shared"},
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
		rig.Contains(t, fmt.Sprint(err), row.want)
	}
}
