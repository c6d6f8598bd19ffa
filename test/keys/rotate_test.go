//go:build unix

package keys_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/services/audit"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

var everyKey = []string{"decision", "data", "call", "audit"}

func TestRotationForgetsNothing(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"stopped", "running", "shared"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			r := rig.Prepare(t, bank)
			var other *rig.Node
			if how == "shared" {
				r.StartNATS()
				other = r.Start()
			}
			r.Node = r.Start()
			p := live(r, whole(r.Node))
			if how == "stopped" {
				r.Stop()
			}
			rig.Contains(t, run(t, on(r, "rotate", "all")...), "decision.2.key", "call.2.key", "data.2.key", "audit.2.key")
			if how == "stopped" {
				r.Node = r.Start()
			}
			if p.wantAll(whole(r.Node)); other != nil {
				p.wantAll(whole(other))
				other.Stop()
			}
			rig.Equal(t, replacements(r, r.Node), everyKey)

			remove(t, dirOf(r).Path, firstFiles...)
			r.Restart()
			if how == "running" {
				for _, name := range everyKey {
					rig.Contains(t, run(t, on(r, "rotate", name)...), name+".3.key")
				}
			}
			p.wantAll(whole(r.Node))
			p.finish(whole(r.Node))
		})
	}
}

func TestRotationOfAPersonalGateway(t *testing.T) {
	t.Parallel()
	binary, err := rig.Binary()
	rig.Must(t, err)
	files, err := rig.FilesServer()
	rig.Must(t, err)
	home := t.TempDir()
	nodgate := func(args ...string) string {
		cmd := exec.Command(binary, args...)
		cmd.Dir, cmd.Env = t.TempDir(), []string{"HOME=" + home, "NODGATE_HOME=" + filepath.Join(home, "gate"), "NODGATE_PASSPHRASE=correct horse"}
		said, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v: %s", args, err, said)
		}
		return string(said)
	}
	nodgate("init", "--personal", "--read-only=gate", "--from", save(t, `{"mcpServers": {"files": {"command": "`+files+`"}}}`))
	nodgate("up")
	t.Cleanup(func() { nodgate("down") })
	nodgate("halt", "--reason", "before the rotation")
	rig.Contains(t, nodgate("keys", "rotate", "all"), filepath.Join(home, "gate"), "data.2.key")
	nodgate("down")
	rig.Contains(t, nodgate("keys", "rotate", "all"), "data.3.key")
	rig.Contains(t, nodgate("halt", "--list"), "before the rotation")
}

func TestRotationOfTheShippedCluster(t *testing.T) {
	t.Parallel()
	c := cluster.Prepare(t, bank)
	cluster.Start(c.NATS...)
	provision := func(flags ...string) error {
		return c.Command(cluster.Provisioner, append([]string{"provision"}, flags...)...).Run()
	}
	if provision("--existing") == nil {
		t.Fatal("the job that runs at every start made a store")
	}
	rig.Must(t, provision())
	members := c.Add(gateway.MCP, gateway.Approver, gateway.Audit, gateway.Executor)
	f := front{members[0].Node, members[1].Node, members[2].Node}
	p := live(c.Rig, f)

	said, err := c.Command(cluster.Operator, "keys", "rotate", "all", "--wait=0s").CombinedOutput()
	if err == nil {
		t.Fatal("keys were replaced that no service has")
	}
	rig.Contains(t, string(said), "no key has been replaced yet", "[executor] on", "decision.2.pub goes to mcp, approver, executor, audit and provision",
		"decision.2.key goes to approver\n", "call.2.key goes to mcp\n", "data.2.key goes to mcp, approver and executor\n", "audit.2.key goes to audit\n")
	rig.Must(t, c.RotateKeys())
	p.wantAll(f)
	rig.Equal(t, replacements(c.Rig, f.audit), slices.Concat(everyKey, []string{"account"}))

	for service, own := range map[gateway.Service][]string{
		gateway.MCP: {"call.2.key", "data.2.key"}, gateway.Approver: {"data.2.key", "decision.2.key"}, gateway.Executor: {"account.2.key", "account.key", "data.2.key"},
		gateway.Audit: {"audit.2.key"}, cluster.Provisioner: nil,
	} {
		dir := filepath.Join(c.Home(service), "keys")
		for _, old := range firstFiles {
			_ = os.Remove(filepath.Join(dir, old)) // No service has them all.
		}
		files, err := filepath.Glob(filepath.Join(dir, "*.key"))
		rig.Must(t, err)
		for i := range files {
			files[i] = filepath.Base(files[i])
		}
		rig.Equal(t, files, own)
	}
	rig.Must(t, provision("--existing"))
	for _, m := range members {
		m.Stop() // It fails for one that has ended by itself.
	}
	cluster.Start(members...)
	p.wantAll(f)
	p.finish(f)
}

func TestAnInterruptedRotationIsFinishedWithTheSameFiles(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start()
	p, dir, ctx := live(r, whole(r.Node)), dirOf(r), t.Context()

	// A process with a directory of its own keeps the first try from getting past the files.
	s := forge.Beside(r).State
	apart := rig.Prepare(t, bank)
	apart.NATSURL, apart.Provider, apart.Backend = r.NATSURL, r.Provider, r.Backend
	copyKeys(t, dir.Path, dirOf(apart).Path)
	elsewhere := apart.Start()
	rig.Contains(t, refused(t, on(r, "rotate", "all", "--wait=0s")...), "no key has been replaced yet")
	elsewhere.Stop()
	r.Stop()

	// Each key is then left between its two writes.
	next := func(name keys.Name) string {
		held, err := dir.Fingerprints(ctx, name)
		rig.Must(t, err)
		return held[0]
	}
	publics, err := dir.Public()
	rig.Must(t, err)
	rig.Must(t, s.Directives.Give(ctx, "", func(control.State) (*control.Event, error) {
		return &control.Event{At: time.Now().UTC(), Rotation: &control.Rotation{
			Key: "decision", Fingerprint: next(keys.Decision), Public: publics[0], Previous: publics[1],
		}}, nil
	}))
	rig.Must(t, s.Keys.Chain.AddCallKey(ctx, next(keys.Call)))
	rig.Must(t, s.Keys.Chain.ReplaceDataKey(ctx, next(keys.Data)))
	_, err = audit.HandOver(ctx, s.Audit, maintenance.AuditKeys(s), audit.Succession{})
	rig.Must(t, err)
	r.Node = r.Start()
	p.wantAll(whole(r.Node))

	rig.Contains(t, run(t, on(r, "rotate", "all")...), "decision.2.key", "call.2.key", "data.2.key", "audit.2.key")
	remove(t, dir.Path, firstFiles...)
	r.Restart()
	rig.Equal(t, replacements(r, r.Node), everyKey)
	p.finish(whole(r.Node))
}

func copyKeys(t *testing.T, from, to string) {
	rig.Must(t, os.MkdirAll(to, 0o700))
	for _, name := range firstFiles {
		text, err := os.ReadFile(filepath.Join(from, name))
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(filepath.Join(to, name), text, 0o600))
	}
}
