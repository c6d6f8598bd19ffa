//go:build unix

package keys_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/test/rig"
)

func TestDoctorFailsWhereverServeRefusesAKey(t *testing.T) {
	t.Parallel()
	for _, store := range []string{"embedded", "external"} {
		t.Run(store, func(t *testing.T) {
			t.Parallel()
			r, foreign := rig.Prepare(t, bank), keys.Dir{Path: filepath.Join(t.TempDir(), "keys")}
			if store == "external" {
				r.StartNATS()
			}
			r.Start().Stop()
			for _, name := range keys.Names {
				rig.Must(t, foreign.Ensure(name))
			}
			for _, file := range firstFiles {
				path := filepath.Join(dirOf(r).Path, file)
				own, err := os.ReadFile(path)
				rig.Must(t, err)
				other, err := os.ReadFile(filepath.Join(foreign.Path, file))
				rig.Must(t, err)
				for says, harm := range map[string]func() error{
					"it is missing":  func() error { return os.Remove(path) },
					"it is not the":  func() error { return os.WriteFile(path, other, 0o600) },
					"not a PEM file": func() error { return os.WriteFile(path, nil, 0o600) },
					"chmod 600":      func() error { return os.Chmod(path, 0o644) },
				} {
					if file == "decision.pub" && says == "chmod 600" {
						continue
					}
					rig.Must(t, harm())
					rig.Contains(t, refused(t, "doctor", "-c", r.ConfigFile()), says)
					wantNoStart(r, "key")
					rig.Must(t, os.WriteFile(path, own, 0o600))
					rig.Must(t, os.Chmod(path, 0o600))
				}
			}
			rig.Lacks(t, run(t, "doctor", "-c", r.ConfigFile()), "failed")
		})
	}
}

func TestDoctorSeesThatTheStoreIsGone(t *testing.T) {
	t.Parallel()
	first := rig.New(t, bank)
	first.Stop()
	for _, external := range []bool{false, true} {
		r := rig.Prepare(t, bank)
		if external {
			r.StartNATS()
		}
		run(t, "doctor", "-c", r.ConfigFile())
		copyKeys(t, dirOf(first).Path, dirOf(r).Path)
		rig.Contains(t, refused(t, "doctor", "-c", r.ConfigFile()), "store: it is gone", "nodgate restore")
		wantNoStart(r, "there is no store")
	}
}
