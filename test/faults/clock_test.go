//go:build unix

package faults_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// skewSource goes into package time. It maps a file with the seconds by which this process's wall clock is wrong.
const skewSource = `package time

import (
	"sync/atomic"
	"syscall"
	"unsafe"
)

var skew = func() *atomic.Int64 {
	path, set := syscall.Getenv("SKEW_FILE")
	if !set {
		return new(atomic.Int64)
	}
	fd, _ := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	shared, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic(err)
	}
	return (*atomic.Int64)(unsafe.Pointer(&shared[0]))
}()
`

var skewable struct {
	sync.Mutex
	binaries map[string]string
}

// withSkew builds a program whose clock can be set. The first build on a machine compiles every package anew.
func withSkew(t testing.TB, name, pkg string) string {
	skewable.Lock()
	defer skewable.Unlock()
	if skewable.binaries[name] == "" {
		root, err := exec.Command("go", "env", "GOROOT").Output()
		rig.Must(t, err)
		dir := filepath.Join(strings.TrimSpace(string(root)), "src", "time")
		changes := overlay{filepath.Join(dir, "skew.go"): skewSource}
		changes.replace(t, filepath.Join(dir, "time.go"), "sec, nsec, mono := runtimeNow()\n", "sec, nsec, mono := runtimeNow(); sec += skew.Load()\n")
		if skewable.binaries == nil {
			skewable.binaries = map[string]string{}
		}
		skewable.binaries[name] = changes.build(t, "skewed-"+name, pkg)
	}
	return skewable.binaries[name]
}

// newClock gives a member that has not started a wall clock of its own, and returns the seconds by which that is ahead.
func newClock(t testing.TB, m *cluster.Member) *atomic.Int64 {
	if m.Node == nil {
		m.Binary = withSkew(t, "nats-server", "github.com/nats-io/nats-server/v2")
	} else {
		m.Binary = withSkew(t, "nodgate", nodgatePackage)
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "skew"))
	rig.Must(t, err)
	defer file.Close()
	rig.Must(t, file.Truncate(8))
	shared, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, syscall.Munmap(shared)) })
	m.Env = append(m.Env, "SKEW_FILE="+file.Name())
	return (*atomic.Int64)(unsafe.Pointer(&shared[0]))
}

// clockLane makes wall clocks jump while processes run, and jump back. It comes before any member starts.
func (w *world) clockLane() lane {
	var clocks []*atomic.Int64
	for _, m := range w.members {
		clocks = append(clocks, newClock(w.T, m))
	}
	// The first is what nodgate allows for, the second outlasts a claim, and the third is just within a token's leeway.
	skews := []int64{1, 8, 25}
	jump := func(name string, signs ...int64) fault {
		return fault{name, func(dice *rand.Rand) {
			for n, i := range dice.Perm(len(clocks))[:min(len(signs), len(clocks))] {
				clocks[i].Store(signs[n] * skews[dice.IntN(len(skews))])
				defer clocks[i].Store(0)
				w.wantSkew(w.members[i], clocks[i].Load())
			}
			time.Sleep(between(dice, 2*time.Second, 10*time.Second))
		}}
	}
	l := lane{name: "clock", calm: 6 * time.Second, faults: []fault{jump("ahead", 1), jump("behind", -1)}}
	if len(clocks) > 1 {
		l.faults = append(l.faults, jump("six apart", 1, -1, 1, -1, 1, -1))
	}
	return l
}

// wantSkew sees that a jump has reached its process, unless another fault keeps that from answering.
func (w *world) wantSkew(m *cluster.Member, seconds int64) {
	before := time.Now().Unix()
	if shown, ok := m.Clock(); ok && (shown.Unix()-seconds < before || shown.Unix()-seconds > time.Now().Unix()) {
		w.T.Errorf("%s should be %d s ahead, and says that it is %v", m.Name, seconds, shown)
	}
}
