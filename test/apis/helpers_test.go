// Package apis_test gates HTTP APIs by configuration alone.
package apis_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	m.Run()
	rig.RemoveBinary()
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	rig.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

func nodgate(t *testing.T, args ...string) string {
	t.Helper()
	var out, errs bytes.Buffer
	if code := cli.Main(t.Context(), args, strings.NewReader(""), &out, &errs); code != 0 {
		t.Fatalf("nodgate %s: exit %d: %s%s", args[0], code, &out, &errs)
	}
	return strings.TrimSpace(out.String())
}

func ok(body string) http.HandlerFunc { return rig.Reply(http.StatusOK, body) }

// A recipe is a directory made by "nodgate init", with an example's file in it as shipped.
type recipe struct {
	*rig.Rig
	t *testing.T
}

func prepare(t *testing.T, name string) recipe {
	r := recipe{rig.Prepare(t, ""), t}
	nodgate(t, "init", r.Dir)
	shipped, err := os.ReadFile(filepath.Join("..", "..", "examples", name, "nodgate.yaml"))
	rig.Must(t, err)
	write(t, r.Dir, "nodgate.yaml", string(shipped))
	return r
}

// environment lets one recipe at a time load with its variables.
var environment sync.Mutex

func (r recipe) start(variables map[string]string) {
	environment.Lock()
	for name, value := range variables {
		rig.Must(r.t, os.Setenv(name, value)) // t.Setenv does not work in parallel tests.
	}
	cfg, err := config.Load(filepath.Join(r.Dir, "nodgate.yaml"))
	environment.Unlock()
	rig.Must(r.t, err)
	cfg.Listen = "127.0.0.1:0"
	g, err := gateway.Start(r.t.Context(), cfg, gateway.Options{Log: slog.New(slog.DiscardHandler)})
	rig.Must(r.t, err)
	r.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = g.Shutdown(ctx)
	})
	<-g.Ready()
	r.Node = r.At(g.URL())
}

func (r recipe) token(subject, role string, flags ...string) string {
	return nodgate(r.t, append([]string{"token", subject, "--key", filepath.Join(r.Dir, "issuer.key"), "--roles", role}, flags...)...)
}

func (r recipe) agent(role string) *rig.Agent { return r.Connect(r.token("requester", role)) }

func (r recipe) person(subject, role string) *rig.User {
	return r.User(r.token(subject, role, "--approver"))
}

// ask does not wait for people.
func ask(agent *rig.Agent, tool, arguments string) rig.Result {
	return agent.CallWith(tool, arguments, map[string]any{"nodgate/wait": "0s"})
}

// run asks, has everybody approve, and returns once the intent is no longer open.
func run(agent *rig.Agent, tool, arguments string, approvers ...*rig.User) rig.Result {
	handle := ask(agent, tool, arguments).Want(intent.Pending).Handle
	for _, approver := range approvers {
		approver.Approve(handle)
	}
	return agent.Await(handle.ID)
}

// settled waits for a look-up to settle an unknown outcome.
func settled(agent *rig.Agent, id intent.ID) rig.Result {
	for giveUp := time.Now().Add(rig.Patience); ; time.Sleep(200 * time.Millisecond) {
		if result := agent.Await(id); result.Status != intent.Unknown || time.Now().After(giveUp) {
			return result
		}
	}
}
