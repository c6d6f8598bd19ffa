//go:build unix

package backup_test

import (
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	defer rig.RemoveBinary()
	m.Run()
}

func TestTheShippedClusterIsBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	c, file := cluster.New(t, rig.Shop), filepath.Join(t.TempDir(), "nodgate.backup")
	provisioner := func(args ...string) {
		if output, err := c.Command(cluster.Provisioner, args...).CombinedOutput(); err != nil {
			t.Fatalf("nodgate %s: %v\n%s", args[0], err, output)
		}
	}
	members := c.Add(gateway.Services...)
	pending := members[0].Agent("requester", "Ask").Ask("send_payment", `{"amount_cents":1}`)
	lend := func(holder gateway.Service, key string) {
		copyKey(t, filepath.Join(c.Home(holder), "keys"), filepath.Join(c.Home(cluster.Provisioner), "keys"), key)
	}
	lend(gateway.Executor, "data.key")
	provisioner("backup", file)

	for _, m := range members {
		m.Kill()
	}
	js := c.JetStream()
	for name := range js.StreamNames(t.Context()).Name() {
		rig.Must(t, js.DeleteStream(t.Context(), name))
	}
	lend(gateway.Approver, "decision.key")
	lend(gateway.Audit, "audit.1.key")
	provisioner("restore", file)

	stream, err := js.Stream(t.Context(), "INTENTS")
	if rig.Must(t, err); stream.CachedInfo().Config.Replicas != 3 {
		t.Errorf("INTENTS has %d replicas", stream.CachedInfo().Config.Replicas)
	}
	agent := c.Add(gateway.Services...)[0].Agent("requester", "Ask")
	agent.Await(pending.ID).Want(intent.Unknown)
	agent.Call("send_payment", `{"amount_cents":2}`).WantRefusal(intent.CodeHalted)
}
