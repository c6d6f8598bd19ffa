//go:build linux

package faults_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestFullDisk(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, "admission: {reserve_bytes: 1MiB}\n"+bank)
	data := filepath.Join(r.Dir, "data")
	rig.Must(t, os.Mkdir(data, 0o700))
	if err := syscall.Mount("tmpfs", data, "tmpfs", 0, "size=32m,mode=700"); err != nil {
		t.Skipf("a small file system cannot be mounted here: %v", err)
	}
	t.Cleanup(func() { rig.Must(t, syscall.Unmount(data, syscall.MNT_DETACH)) })
	ballast := filepath.Join(data, "ballast")
	outOfRoom(t, r, "no space left on device", func(*rig.Process) {
		if err := os.WriteFile(ballast, make([]byte, 32<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
	}, func() { rig.Must(t, os.Remove(ballast)) })
}

// Admission cannot see this limit coming, so a write is cut short in the middle of a record.
func TestFileSizeLimit(t *testing.T) {
	t.Parallel()
	outOfRoom(t, rig.Prepare(t, bank), "file too large", func(p *rig.Process) {
		rig.Must(t, unix.Prlimit(p.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 16 << 10, Max: 16 << 10}, nil))
	}, func() {})
}

// outOfRoom makes calls until the store takes no more, and then repeats them all with room again.
func outOfRoom(t *testing.T, r *rig.Rig, cause string, fill func(*rig.Process), free func()) {
	tip := func(a *rig.Agent, n int) rig.Result {
		return a.CallWith("tip", fmt.Sprintf(`{"ref":"%d"}`, n), mcp.Meta{api.MetaIdempotencyKey: fmt.Sprint(n)})
	}
	p := r.Spawn()
	agent := p.Agent("requester", "Ask")
	// The first call has its effect, and finds the store full when it comes to say so.
	full := make(chan struct{})
	r.Backend.Handle(rig.After(full, well.answer), well.answer)
	accepted := []intent.ID{tip(agent, 0).ID}
	r.Backend.AwaitEffects(1)
	fill(p)
	for {
		result := tip(agent, len(accepted))
		if result.ID == "" {
			if code := result.Refusal.Code; code != intent.CodeStoreFull && code != intent.CodeUnavailable {
				t.Fatalf("the call was refused with %q: %s", code, result.Text)
			}
			t.Logf("after %d calls: %s", len(accepted), result.Text)
			break
		}
		if accepted = append(accepted, result.ID); len(accepted) > 1000 {
			t.Fatal("the store never filled")
		}
	}
	close(full)
	for giveUp := time.Now().Add(rig.Patience); !strings.Contains(r.Logs(), cause) && !strings.Contains(r.Logs(), "the disk"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("the log does not say %q", cause)
		}
	}
	p.Kill()
	free()

	agent = r.Spawn().Agent("requester", "Ask")
	for n := range len(accepted) + 1 {
		id := tip(agent, n).ID
		if n < len(accepted) && id != accepted[n] {
			t.Errorf("call %d was %s, and is now %s", n, accepted[n], id)
		}
		status, effects := agent.Await(id).Status, 0
		for _, request := range r.Backend.Effects() {
			if request.URI == fmt.Sprint("/once/", n) {
				effects++
			}
		}
		if status.Open() || effects > 1 || status != intent.Unknown && (effects == 1) != (status == intent.Succeeded) {
			t.Errorf("call %d is %s after %d effects", n, status, effects)
		}
	}
}
