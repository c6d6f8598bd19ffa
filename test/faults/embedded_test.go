//go:build linux

package faults_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestPromisesHoldOnTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	binary, err := rig.Binary()
	rig.Must(t, err)
	w := prepareEmbedded(t, binary)
	process := w.gatewayLane()
	lanes := []lane{w.keysLane()}
	if *long > 0 {
		lanes = append(lanes, w.backendLane(3*time.Second), w.clockLane())
	}
	if *disk == "memory" {
		process.faults = append(process.faults, w.diskFaults()...)
	}
	w.revive(w.gateway.Member)
	w.judge(append(lanes, process), 192)
}

// An embeddedWorld is one process with all services and the store.
type embeddedWorld struct {
	*world
	gateway *replica
}

// prepareEmbedded starts nothing.
func prepareEmbedded(t *testing.T, binary string) *embeddedWorld {
	b := newBackend(t)
	r := rig.Prepare(t, b.behind(everything))
	w := &embeddedWorld{world: newWorld(r, b), gateway: &replica{Member: cluster.Embedded(r, binary)}}
	w.members = []*cluster.Member{w.gateway.Member}
	for _, service := range gateway.Services {
		w.replicas[service] = []*replica{w.gateway}
	}
	w.rotation = func() *exec.Cmd {
		return exec.Command(binary, "keys", "rotate", "all", "-c", filepath.Join(r.Dir, "nodgate.yaml"))
	}
	return w
}

func (w *embeddedWorld) gatewayLane() lane {
	pause := time.Second
	if *long > 0 {
		pause = pastLease
	}
	faults := w.processFaults(gateway.MCP, pause, 100*time.Millisecond)
	limit := func(dice *rand.Rand) { w.limitFiles(1 + dice.Uint64N(64<<10)) }
	return lane{name: "gateway", calm: 10 * time.Second, faults: append(faults, w.outOfRoom("limit its files", limit, func() { w.limitFiles(unix.RLIM_INFINITY) })...)}
}

func (w *embeddedWorld) limitFiles(size uint64) {
	if err := unix.Prlimit(w.gateway.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil); err != nil {
		w.T.Errorf("the gateway has gone: %v", err)
	}
}

// diskFaults puts the store on a file system that can be shrunk to what it holds. It returns none where that cannot be mounted.
func (w *embeddedWorld) diskFaults() []fault {
	dir, roomy := filepath.Join(w.Dir, "data"), uint64(16<<30)
	rig.Must(w.T, os.MkdirAll(dir, 0o700))
	mount := func(flags uintptr, size uint64) error {
		return syscall.Mount("tmpfs", dir, "tmpfs", flags, fmt.Sprint("mode=700,size=", size))
	}
	if err := mount(0, roomy); err != nil {
		w.T.Logf("the disk will not be filled, since no file system can be mounted here: %v", err)
		return nil
	}
	w.T.Cleanup(func() { rig.Must(w.T, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	fill := func(*rand.Rand) {
		// It cannot be made smaller than what it holds, which grows meanwhile.
		var err error
		for range 1000 {
			var usage syscall.Statfs_t
			if err = syscall.Statfs(dir, &usage); err == nil {
				err = mount(syscall.MS_REMOUNT, (usage.Blocks-usage.Bfree)*uint64(usage.Bsize))
			}
			if err == nil {
				return
			}
		}
		w.T.Error(err)
	}
	return w.outOfRoom("fill the disk", fill, func() {
		if err := mount(syscall.MS_REMOUNT, roomy); err != nil {
			w.T.Error(err)
		}
	})
}

// outOfRoom returns a fault from which the gateway has to recover by itself, and one in which it is killed before it can.
func (w *embeddedWorld) outOfRoom(name string, fill func(*rand.Rand), free func()) []fault {
	fail := func(dice *rand.Rand) {
		fill(dice)
		// Admission can refuse calls before any write fails.
		for giveUp := time.Now().Add(3 * time.Second); readiness(w.gateway.Node) == http.StatusOK && time.Now().Before(giveUp); {
			time.Sleep(20 * time.Millisecond)
		}
		time.Sleep(between(dice, 0, 500*time.Millisecond))
	}
	return []fault{
		{name, func(dice *rand.Rand) {
			fail(dice)
			w.outage("service resumed after there was room again", free)
		}},
		{name + ", and kill", func(dice *rand.Rand) {
			fail(dice)
			w.gateway.Pause()
			free()
			w.revive(w.gateway.Member)
		}},
	}
}
