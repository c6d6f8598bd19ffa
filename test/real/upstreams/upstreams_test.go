// Package upstreams_test puts nodgate in front of the reference MCP server, on each of its transports.
package upstreams_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// everything runs server-everything until stop is called. It can only be told a port, and listens on all addresses unless Node is told otherwise.
func everything(t *testing.T, transport, port string) (stop func()) {
	const onLoopback = `data:text/javascript,import net from "node:net"; const listen = net.Server.prototype.listen;` +
		`net.Server.prototype.listen = function (port, done) { return listen.call(this, Number(port), "127.0.0.1", done) }`
	cmd := exec.CommandContext(t.Context(), node(t), "--import", onLoopback, server(t), transport)
	cmd.Env = []string{"PORT=" + port}
	rig.Must(t, cmd.Start())
	stop = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	t.Cleanup(stop)
	rig.Eventually(t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return stop
}

func node(t *testing.T) string { return rig.Real(t, "node-programs", "node") }

func server(t *testing.T) string {
	return rig.Real(t, "node-programs", "node_modules", ".bin", "mcp-server-everything")
}

func freePort(t *testing.T) string {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	rig.Must(t, probe.Close())
	return strconv.Itoa(probe.Addr().(*net.TCPAddr).Port)
}

// toggle starts or stops something that the server keeps for each session, and says which.
const toggle = "toggle-subscriber-updates"

func gateway(t *testing.T, mcp string) *rig.Rig {
	r := rig.New(t, `backends: {up: {mcp: `+mcp+`, expose: [{match: get-sum, roles: [], wait: 0s, approval: {roles: [Approve]}}, {match: "*", roles: [], approval: none}]}}`)
	rig.Eventually(t, "it is served", func() bool {
		return strings.Contains(r.Agent("ann").InitializeResult().Instructions, "mcp-servers/everything")
	})
	return r
}

func TestTransports(t *testing.T) {
	for transport, path := range map[string]string{"stdio": "", "sse": "/sse", "streamableHttp": "/mcp"} {
		t.Run(transport, func(t *testing.T) {
			mcp, port, stop := fmt.Sprintf(`{command: [%q, %q, stdio]}`, node(t), server(t)), freePort(t), func() {}
			if path != "" {
				mcp, stop = `{url: "http://127.0.0.1:`+port+path+`"}`, everything(t, transport, port)
			}
			r := gateway(t, mcp)
			ann, bob := r.Agent("ann"), r.Agent("bob")
			rig.Contains(t, ann.InitializeResult().Instructions, "It says:")
			ann.Call(toggle, `{}`).WantText("Started")
			bob.Call(toggle, `{}`).WantText("Started")
			ann.Call(toggle, `{}`).WantText("Stopped")
			asked := ann.Ask("get-sum", `{"a":1,"b":2}`)
			if path != "" {
				stop()
				everything(t, transport, port)
				bob.Call(toggle, `{}`).WantText("Started")
			}
			r.Person("approver", "Approve").Approve(asked)
			ann.Await(asked.ID).Want(intent.Succeeded, "is 3")
		})
	}
}

func TestAHundredCallersHaveSessionsOfTheirOwn(t *testing.T) {
	port := freePort(t)
	everything(t, "streamableHttp", port)
	r := gateway(t, `{url: "http://127.0.0.1:`+port+`/mcp"}`)
	var agents []*rig.Agent
	for i := range 100 {
		agents = append(agents, r.Agent(fmt.Sprint("caller", i)))
	}
	for _, want := range []string{"Started", "Stopped"} {
		began := time.Now()
		var calls sync.WaitGroup
		for _, agent := range agents {
			calls.Go(func() {
				if got, err := agent.Try(t.Context(), toggle, `{}`, nil); err != nil || !strings.Contains(got.Text, want) {
					t.Errorf("got %q and %v, want %s", got.Text, err, want)
				}
			})
		}
		calls.Wait()
		t.Logf("%s in 100 sessions at once: %s", want, time.Since(began))
	}
}

func TestTypeScriptClientsHearOfAReload(t *testing.T) {
	programs := rig.Real(t, "node-programs")
	r := rig.New(t, rig.Shop)
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	t.Cleanup(cancel)
	next := func(lines *bufio.Scanner) string { lines.Scan(); return lines.Text() }
	var clients []*bufio.Scanner
	for _, flavour := range []string{"v1", "v2", "v2-stateless"} {
		cmd := exec.CommandContext(ctx, node(t), "testdata/listen.mjs", programs, flavour, r.URL+"/mcp")
		cmd.Env, cmd.Stderr = []string{"TOKEN=" + r.Token("ann", []string{"Read"}, nil)}, t.Output()
		output, err := cmd.StdoutPipe()
		rig.Must(t, err)
		rig.Must(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		clients = append(clients, bufio.NewScanner(output))
		rig.Contains(t, next(clients[len(clients)-1]), "get_order")
	}
	r.YAML = strings.Replace(rig.Shop, "get_order", "find_order", 1)
	r.Gateway.ReloadFile(r.ConfigFile())
	for _, lines := range clients {
		rig.Contains(t, next(lines), "find_order")
	}
}
