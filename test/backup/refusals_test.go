package backup_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/test/rig"
)

func TestWhatGoesWrongLosesNothingAndServesNothing(t *testing.T) {
	t.Parallel()
	old := prepare(t, false)
	fails(t, "there is no store", "backup", "-c", old.ConfigFile(), filepath.Join(t.TempDir(), "none"))
	old.Node = old.Start()
	pending := old.Agent("requester", "Ask").Ask("send_payment", `{"amount_cents":1}`)
	wantPrivate(t, filepath.Join(old.Dir, "data", "run", "admin.sock"))
	fails(t, "in use by another nodgate", "restore", "-c", old.ConfigFile(), backUp(old))
	old.Stop()
	file := backUp(old)
	wantPrivate(t, file)
	whole := read(t, file)

	wantRestored := func(t *testing.T, r *rig.Rig) {
		run(t, "restore", "-c", r.ConfigFile(), file)
		r.Start().Agent("requester").Await(pending.ID).Want(intent.Unknown)
	}
	wantClosed := func(t *testing.T, r *rig.Rig) {
		t.Helper()
		if _, err := r.TryStart(); err == nil || !strings.Contains(err.Error(), "run nodgate restore again") {
			t.Fatalf("starting on half a store: %v", err)
		}
		fails(t, "has not finished", "backup", "-c", r.ConfigFile(), filepath.Join(t.TempDir(), "half"))
	}

	t.Run("a backup that fails leaves the earlier one", func(t *testing.T) {
		path := save(t, whole)
		fails(t, "--force", "backup", "-c", old.ConfigFile(), path)
		if _, err := backup.Save(t.Context(), path, keys.Dir{Path: keysOf(old)}, func(out io.Writer) error { _, err := out.Write(whole[:len(whole)/2]); return err }); !errors.Is(err, backup.ErrDamaged) {
			t.Errorf("saving half a backup: %v", err)
		}
		if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 || !bytes.Equal(read(t, path), whole) {
			t.Errorf("the directory holds %v, or the backup has changed", left)
		}
		run(t, "backup", "-c", old.ConfigFile(), path, "--force")
	})
	t.Run("a store in use", func(t *testing.T) {
		fails(t, "not empty", "restore", "-c", old.ConfigFile(), file)
		old.Start().Person("admin", "Approve").Approve(pending)
	})
	t.Run("a damaged file", func(t *testing.T) {
		t.Parallel()
		r := successor(t, old, false)
		fails(t, "cut off or damaged", "restore", "-c", r.ConfigFile(), save(t, whole[:len(whole)-1]))
		fails(t, "not what nodgate backup writes", "restore", "-c", r.ConfigFile(), r.ConfigFile())
		if _, err := os.Stat(filepath.Join(r.Dir, "data", "jetstream")); err == nil {
			t.Error("a refused file made a store")
		}
	})
	t.Run("missing and wrong keys", func(t *testing.T) {
		t.Parallel()
		stranger := prepare(t, false)
		fails(t, "holds no keys", "restore", "-c", stranger.ConfigFile(), file)
		stranger.Start().Stop()
		r := successor(t, stranger, true)
		fails(t, "needs the data key", "restore", "-c", r.ConfigFile(), file)
		copyKey(t, keysOf(old), keysOf(r), "data.key")
		fails(t, "the decision key that this store uses", "restore", "-c", r.ConfigFile(), file)
		wantClosed(t, r)
		mended := successor(t, old, false)
		mended.NATSURL = r.NATSURL
		wantRestored(t, mended)
	})
	t.Run("an interruption in each stream", func(t *testing.T) {
		t.Parallel()
		r, cut := successor(t, old, false), errors.New("cut")
		opened, err := backup.Open(t.Context(), file, keys.Dir{Path: keysOf(r)})
		rig.Must(t, err)
		defer opened.Close()
		for _, last := range backup.Streams {
			conn, err := store.Embed(filepath.Join(r.Dir, "data"), slog.New(slog.DiscardHandler))
			rig.Must(t, err)
			restore, err := backup.BeginRestore(t.Context(), conn)
			rig.Must(t, err)
			err = opened.Each(func(s backup.Snapshot, data io.Reader) error {
				if s.Stream == last {
					data = io.MultiReader(data, iotest.ErrReader(cut))
				}
				return restore.Load(t.Context(), s, data)
			})
			if conn.Close(); !errors.Is(err, cut) {
				t.Fatalf("cutting off %s: %v", last, err)
			}
			wantClosed(t, r)
		}
		wantRestored(t, r)
	})
}

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	if rig.Must(t, err); info.Mode().Perm() != 0o600 {
		t.Errorf("%s has mode %v", path, info.Mode())
	}
}
