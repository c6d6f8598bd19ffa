//go:build unix

package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func refused(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err == nil {
		t.Errorf("%v succeeded: %s", cmd.Args, output)
	}
	return string(output)
}

// refusesToStart returns what a service says as it gives up.
func refusesToStart(t *testing.T, c *cluster.Cluster) string {
	t.Helper()
	m := c.Define(gateway.Executor)
	if m.Launch(); m.AwaitReady() == nil {
		t.Fatal("the service started")
	}
	return m.Logs()
}

func edit(t *testing.T, path, from, to string) {
	text, err := os.ReadFile(path)
	rig.Must(t, err)
	rig.Contains(t, string(text), from)
	rig.Must(t, os.WriteFile(path, []byte(strings.Replace(string(text), from, to, 1)), 0o600))
}

func TestProvisioningAndTheChecksAtStart(t *testing.T) {
	t.Parallel()
	c := cluster.Prepare(t, bank)
	cluster.Start(c.NATS...)
	rig.Contains(t, refusesToStart(t, c), "there is no store", "run nodgate provision")

	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			if output, err := c.Command(cluster.Provisioner, "provision").CombinedOutput(); err != nil {
				t.Errorf("a racing provision: %v\n%s", err, output)
			}
		})
	}
	racers.Wait()
	js, streams := c.JetStream(), 0
	for stream := range js.ListStreams(t.Context()).Info() {
		if streams++; stream.Config.Replicas != 3 {
			t.Errorf("%s has %d replicas", stream.Config.Name, stream.Config.Replicas)
		}
	}
	if streams == 0 {
		t.Fatal("there are no streams")
	}

	change := func(name string, how func(*jetstream.StreamConfig)) {
		stream, err := js.Stream(t.Context(), name)
		rig.Must(t, err)
		config := stream.CachedInfo().Config
		how(&config)
		_, err = js.UpdateStream(t.Context(), config)
		rig.Must(t, err)
	}
	change("LEDGER", func(config *jetstream.StreamConfig) { config.Replicas = 1 })
	rig.Contains(t, c.Add(gateway.Executor)[0].Logs(), "fewer replicas", `"stream":"LEDGER"`)
	change("AUDIT", func(config *jetstream.StreamConfig) { config.Metadata["nodgate.format"] = "1000" })
	rig.Contains(t, refusesToStart(t, c), "stream AUDIT", "format 1000", "upgrade nodgate")
	rig.Contains(t, refused(t, c.Command(cluster.Provisioner, "provision")), "format 1000")
}

func TestOneServerThatDoesNotSyncIsRefused(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, bank)
	edit(t, filepath.Join(c.Dir, "nats", "nats.conf"), "sync_interval: always", "")
	c.NATS[1].Restart()
	rig.Contains(t, refusesToStart(t, c), "NATS (nats-1) acknowledges writes before they are on disk", "sync_interval: always")
	edit(t, filepath.Join(c.Home(gateway.Executor), "nodgate.yaml"), "replicas: 3", "replicas: 3\n  allow_unsynced: true")
	rig.Contains(t, c.Add(gateway.Executor)[0].Logs(), "as nats.allow_unsynced permits")
}

func TestASingleUserProvisionsAndSaysWhatItCannotTell(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Shop)
	r.StartNATS()
	r.Start()
	rig.Contains(t, r.Logs(), "cannot tell whether every NATS server syncs")
}
