package backup_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

func TestABackupNeedsTheKeysOfItsTime(t *testing.T) {
	t.Parallel()
	old := prepare(t, false)
	old.Node = old.Start()
	paid := pay(old, `{"amount_cents":1,"memo":"from before"}`)
	before := backUp(old)
	run(t, "keys", "rotate", "all", "-c", old.ConfigFile())
	after := backUp(old)
	old.Stop()
	wantText := func(t *testing.T, r *rig.Rig) {
		r.Node = r.Start()
		rig.Contains(t, string(r.Person("admin", intent.RoleAdmin).Intent(paid.ID).Arguments), "from before")
		r.Audit()
	}
	t.Run("before a rotation", func(t *testing.T) {
		t.Parallel()
		r := successor(t, old, false)
		rig.Contains(t, run(t, "restore", "-c", r.ConfigFile(), before), "an older data key in force again")
		run(t, "keys", "rotate", "all", "-c", r.ConfigFile())
		wantText(t, r)
	})
	t.Run("after it", func(t *testing.T) {
		t.Parallel()
		r := successor(t, old, false)
		rig.Must(t, os.Remove(filepath.Join(keysOf(r), "data.key")))
		fails(t, "needs the data key with the fingerprint", "restore", "-c", r.ConfigFile(), before)
		run(t, "restore", "-c", r.ConfigFile(), after)
		wantText(t, r)
	})
}

func TestARotationInTheMiddleFailsTheBackup(t *testing.T) {
	t.Parallel()
	r := prepare(t, true)
	r.Start().Stop()
	s := forge.Beside(r).State
	for _, key := range []string{"audit", "data"} {
		path := filepath.Join(t.TempDir(), "nodgate.backup")
		_, err := backup.Save(t.Context(), path, s.Keys.Dir, func(out io.Writer) error {
			return backup.Write(t.Context(), &interrupted{out, func() { run(t, "keys", "rotate", key, "-c", r.ConfigFile()) }}, s.Store, s.Keys.Dir)
		})
		if left, _ := os.ReadDir(filepath.Dir(path)); err == nil || len(left) > 0 {
			t.Fatalf("replacing the %s key gave %v, and left %v", key, err, left)
		}
		rig.Contains(t, err.Error(), "a key was replaced")
	}
}

// An interrupted writer calls before ahead of its first write.
type interrupted struct {
	io.Writer
	before func()
}

func (w *interrupted) Write(data []byte) (int, error) {
	w.before()
	w.before = func() {}
	return w.Writer.Write(data)
}
