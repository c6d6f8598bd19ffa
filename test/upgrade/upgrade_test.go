// Package upgrade_test opens what the released version stored with today's. It knows
// both only as binaries, over HTTP and MCP, so it holds whatever becomes of the store's code.
package upgrade_test

import (
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

func TestAllThatTheReleaseStoredStillDoesItsJob(t *testing.T) {
	t.Parallel()
	for name, external := range map[string]bool{"embedded": false, "external": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			today, err := rig.Binary()
			rig.Must(t, err)
			f := fill(newSite(t, external))
			rig.Equal(t, f.readableCanaries(), canaries)
			f.checkBackup(t, today, external)
			f.serve(today)
			f.check()
		})
	}
}
