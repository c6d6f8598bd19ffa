// Package upgrade_test opens what the released version stored with today's. It knows the release only as a binary.
package upgrade_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

var (
	seed = flag.Uint64("seed", 1, "chooses the moments at which an upgrade is killed")
	long = flag.Bool("long", false, "kill many more upgrades, and upgrade the shipped cluster")
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

func onBothStores(t *testing.T, test func(t *testing.T, external bool)) {
	t.Parallel()
	for name, external := range map[string]bool{"embedded": false, "external": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, external)
		})
	}
}

// wantSealed waits, since an external server removes a deleted stream's files in the background.
func (s *site) wantSealed(others ...string) {
	s.T.Helper()
	rig.Eventually(s.T, "no file holds a canary", func() bool { return readable(s.T, s.Dir, append(others, canaries...)) == nil })
}

func TestAllThatTheReleaseStoredStillDoesItsJob(t *testing.T) {
	onBothStores(t, func(t *testing.T, external bool) {
		f := fill(newSite(t, external))
		receipt, err := os.ReadFile(f.receipt)
		rig.Must(t, err)
		salt := regexp.MustCompile(`"salt": ?"(\w+)"`).FindStringSubmatch(string(receipt))[1]
		secrets := []string{salt, `"amount":"600"`}
		rig.Equal(t, f.readableCanaries(), canaries)
		rig.Equal(t, readable(t, f.Dir, secrets), secrets)
		f.checkBackup(t, external)

		f.serve(today(t))
		f.wantSealed(secrets...)
		rig.Contains(t, f.Logs(), "sealed all of its arguments", "Backups from before", f.keyFile("data.key"), `"intents":14`)
		f.check()
		f.checkRunning()
		f.process.Stop()
		rig.Contains(t, f.refusal(released(t), "serve"), "it has format 2")
	})
}

func TestTheStagingThatAKilledReleaseLeftIsRemoved(t *testing.T) {
	t.Parallel()
	staging, err := os.MkdirTemp("/dev/shm", "nodgate-batches-") //nolint:usetesting // The release used this place.
	if err != nil {
		t.Skip("this system has no RAM disk")
	}
	t.Cleanup(func() { _ = os.RemoveAll(staging) })
	s := newSite(t, false)
	s.serve(released(t))
	s.process.Stop()
	rig.Must(t, os.WriteFile(filepath.Join(staging, "1.blk"), []byte(canaryArguments), 0o600))
	rig.Must(t, os.Symlink(staging, filepath.Join(s.Dir, "data", "jetstream", "$G", "streams", "INTENTS", "batches")))
	s.serve(today(t))
	_, err = os.Stat(staging)
	rig.Equal(t, os.IsNotExist(err), true)
}

func TestBackupAndRotationUpgradeAStoppedStore(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"backup", filepath.Join(t.TempDir(), "new.backup")}, {"keys", "rotate", "all"}} {
		s := newSite(t, false)
		s.serve(released(t))
		waiting := s.agent().Ask("cancel_order", order("waits"))
		s.process.Stop()
		s.binary = today(t)
		s.run(append(command, "-c", s.ConfigFile())...)
		s.wantSealed()
		s.serve(s.binary)
		rig.Equal(t, s.agent().Ask("cancel_order", order("waits")).ID, waiting.ID)
		s.approve(s.agent(), waiting).Want(intent.Succeeded)
	}
}

const shortLived = `
  tag:
    backend: again
    request: POST /orders/{order_id}/tags
    input: *order
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve]}
    retention: 1s
`

func TestRetentionGoesOnFromWhereTheReleaseLeftIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.YAML += shortLived
	s.serve(released(t))
	gone := func(id intent.ID) func() bool {
		return func() bool { return s.admin().Do("GET", "/v1/intents/"+string(id), nil).Status == 404 }
	}
	// The purged records lie at the start of INTENTS, in its middle and near its end.
	var purged []intent.ID
	tag := func() {
		purged = append(purged, s.approve(s.agent(), s.agent().Ask("tag", order(strconv.Itoa(len(purged))))).Want(intent.Succeeded).ID)
	}
	tag()
	waiting := s.agent().Ask("cancel_order", order("waits"))
	tag()
	ended := s.approve(s.agent(), s.agent().Ask("cancel_order", order("ends"))).Want(intent.Succeeded)
	tag()
	for _, id := range purged {
		rig.Eventually(t, "the release has purged an intent", gone(id))
	}
	s.process.Stop()

	before := s.contents()
	s.upgrade(t.Context(), quiet)
	rig.Equal(t, s.contents(), before)
	s.wantSealed()

	s.YAML = "retention: 1s\n" + s.YAML
	s.serve(today(t))
	rig.Eventually(t, "today's version has purged an intent of the release", gone(ended.ID))
	// This one's key is on the same sheet as the one that has been destroyed.
	s.approve(s.agent(), waiting)
	rig.Contains(t, s.sent(waiting)[0].Body, canaryArguments)
}
