//go:build linux

package faults_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/test/rig"
)

// smallDisk mounts a file system at dir.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	rig.Must(t, os.MkdirAll(dir, 0o700))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64m,mode=700"); err != nil {
		t.Skipf("a small file system cannot be mounted here: %v", err)
	}
	t.Cleanup(func() { rig.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	ballast := filepath.Join(dir, "ballast")
	return func() {
		if err := os.WriteFile(ballast, make([]byte, 64<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("filling the disk gave %v", err)
		}
	}, func() { rig.Must(t, os.Remove(ballast)) }
}

// limitFiles cuts a process's writes short in the middle of a record. Admission cannot see that coming.
func limitFiles(t *testing.T, pid int, size uint64) {
	rig.Must(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
}

func TestAStoreThatCannotWrite(t *testing.T) {
	t.Parallel()
	var scenes sync.WaitGroup // They mostly wait, and so need not queue for a core.
	for name, scene := range map[string]func(*testing.T){
		"a full disk": func(t *testing.T) {
			r := rig.Prepare(t, "admission: {reserve_bytes: 1MiB}\n"+bank+ungated)
			fill, free := smallDisk(t, filepath.Join(r.Dir, "data"))
			outOfRoom(t, r, r.Spawn(), func(use func()) { fill(); use() }, free)
		},
		"a file size limit": func(t *testing.T) {
			r := rig.Prepare(t, bank+ungated)
			p := r.Spawn()
			outOfRoom(t, r, p, func(use func()) { limitFiles(t, p.PID(), 16<<10); use() }, func() { limitFiles(t, p.PID(), unix.RLIM_INFINITY) })
		},
		"an external server": func(t *testing.T) {
			r := rig.Prepare(t, bank+ungated)
			nats := spawnNATS(r)
			// NATS itself never recovers from a failed write.
			outOfRoom(t, r, r.Spawn(), func(func()) { limitFiles(t, nats.PID(), 1) }, nats.restart)
		},
		"a personal gateway": personalOutOfRoom,
	} {
		scenes.Go(func() { t.Run(name, scene) })
	}
	scenes.Wait()
}

func readiness(n *rig.Node) int { return n.User("").Do(http.MethodGet, "/readyz", nil).Status }

var metricsAddress = regexp.MustCompile(`"address":"([\d.:]+)"`)

// wantShown checks that the readiness probe and the metrics say the same. The metrics have to be where they first were.
func wantShown(t *testing.T, r *rig.Rig, p *rig.Process, writable bool) {
	t.Helper()
	status, up := http.StatusServiceUnavailable, "0"
	if writable {
		status, up = http.StatusOK, "1"
	}
	pacetest.Eventually(t, fmt.Sprint("/readyz to give ", status), func() bool { return readiness(p.Node) == status })
	metrics := r.At("http://"+metricsAddress.FindStringSubmatch(r.Logs())[1]).User("").Do(http.MethodGet, "/metrics", nil)
	rig.Contains(t, string(metrics.Body), "\nnodgate_store_up "+up)
}

// outOfRoom makes calls until the store fails, and then repeats them all with room again.
func outOfRoom(t *testing.T, r *rig.Rig, p *rig.Process, fill func(useUpTheRest func()), free func()) {
	agent, admin := p.Agent("requester", "Ask"), p.Person("admin", intent.RoleAdmin)
	tip := func(n int) rig.Result {
		return agent.CallWith("tip", fmt.Sprintf(`{"ref":"%d"}`, n), mcp.Meta{api.MetaIdempotencyKey: fmt.Sprint(n)})
	}
	halt := func(tool string) rig.Response {
		return admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: tool, Reason: "A test."})
	}
	rig.As[api.Halted](halt("pay"))
	// The first call has its effect, and finds the store full when it comes to say so.
	full := make(chan struct{})
	r.Backend.Handle(rig.After(full, well.answer), well.answer)
	accepted := []intent.ID{tip(0).ID}
	r.Backend.AwaitEffects(1)
	fill(func() {
		// Refusals are recorded too, so they use up what room admission has kept.
		for calls := 0; readiness(p.Node) == http.StatusOK; calls++ {
			agent.Call("post", `{"ref":"posted"}`)
			p.Agent(fmt.Sprint("stranger-", calls)).Call("post", `{"ref":"refused"}`)
			if id := tip(len(accepted)).ID; id != "" {
				accepted = append(accepted, id)
			}
			if calls > 5000 {
				t.Fatal("the store never failed")
			}
		}
	})
	close(full)
	// An external server's silence takes each of these a while.
	together(func() {
		if status := halt("cancel").Status; status != http.StatusServiceUnavailable {
			t.Errorf("a halt that cannot be stored gave %d", status)
		}
	}, func() {
		if status := admin.Do(http.MethodPost, "/v1/revocations", []byte(`{"subject":"leaver","reason":"A test."}`)).Status; status != http.StatusServiceUnavailable {
			t.Errorf("a revocation that cannot be stored gave %d", status)
		}
	}, func() {
		if result, err := agent.Try(t.Context(), "post", `{"ref":"unrecorded"}`, nil); err != nil || !result.Raw.IsError {
			t.Errorf("a write that cannot be recorded gave %q, %v", result.Text, err)
		}
	}, func() {
		if said, code := nodgate(r, "doctor"); code == 0 || !strings.Contains(said, "cannot write") {
			t.Errorf("doctor ended with %d:\n%s", code, said)
		}
	})
	wantShown(t, r, p, false)
	for _, tool := range []string{"post", "get", "tip"} {
		agent.Call(tool, `{"ref":"unrecorded"}`).WantRefusal(intent.CodeUnavailable)
	}

	free()
	wantShown(t, r, p, true)
	succeeds(r, "doctor")
	agent = p.Agent("requester", "Ask")
	agent.Call("pay", `{"ref":"halted"}`).WantRefusal(intent.CodeHalted)
	agent.Call("post", `{"ref":"posted"}`).WantText("ok")
	for n := range len(accepted) + 1 {
		id := tip(n).ID
		if n < len(accepted) && id != accepted[n] {
			t.Errorf("call %d was %s, and is now %s", n, accepted[n], id)
		}
		status, effects := agent.Await(id).Status, requestsTo(r, fmt.Sprint(n))
		if status.Open() || effects > 1 || status != intent.Unknown && (effects == 1) != (status == intent.Succeeded) {
			t.Errorf("call %d is %s after %d effects", n, status, effects)
		}
	}
	rig.Equal(t, requestsTo(r, "unrecorded"), 0)
	wantStarted(r, p.Node, requestsTo(r, "posted"))
	p.Stop()
}

func personalOutOfRoom(t *testing.T) {
	r := rig.Prepare(t, "")
	program, err := rig.Binary()
	rig.Must(t, err)
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Env, cmd.Dir = []string{"HOME=" + r.Dir, "PATH=" + r.Dir, "NODGATE_PASSPHRASE=a passphrase for tests"}, r.Dir
		return cmd
	}
	run := func(args ...string) string {
		said, _ := command(args...).CombinedOutput()
		return string(said)
	}
	rig.Must(t, os.WriteFile(filepath.Join(r.Dir, "mcp.json"), []byte(`{"mcpServers": {"files": {"command": "absent"}}}`), 0o600))
	run("init", "--personal", "--from", "mcp.json")
	var output rig.Buffer
	p := r.Launch(command("up", "--foreground"), &output)
	pacetest.Eventually(t, "the gateway to listen", func() bool { return strings.Contains(output.String(), `"listening"`) })
	where := run("up")
	p.URL = regexp.MustCompile(`http://[\d.:]+`).FindString(where)

	limitFiles(t, p.PID(), 1)
	rig.Contains(t, run("halt", "--reason", "A test."), "unavailable")
	rig.Equal(t, readiness(p.Node), http.StatusServiceUnavailable)
	limitFiles(t, p.PID(), unix.RLIM_INFINITY)
	pacetest.Eventually(t, "the gateway to recover", func() bool { return readiness(p.Node) == http.StatusOK })
	rig.Equal(t, run("up"), where)
	rig.Must(t, command("halt", "--reason", "Once more.").Run())
	p.Stop()
}

func TestAGatewayThatReopensItsStoreWaitsForACommandThatTookIt(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	p := r.Spawn()
	lock, err := os.Open(filepath.Join(r.Dir, "data", "lock"))
	rig.Must(t, err)
	defer lock.Close()
	var taken atomic.Bool
	go func() { taken.Store(unix.Flock(int(lock.Fd()), unix.LOCK_EX) == nil) }()
	// The gateway can be quicker to take the lock again.
	for !taken.Load() {
		limitFiles(t, p.PID(), 1)
		p.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "pay", Reason: "A test."})
		rig.Equal(t, readiness(p.Node), http.StatusServiceUnavailable)
		limitFiles(t, p.PID(), unix.RLIM_INFINITY)
		pacetest.Eventually(t, "the store to be closed", func() bool { return taken.Load() || readiness(p.Node) == http.StatusOK })
	}
	pacetest.Eventually(t, "the gateway to wait", func() bool { return strings.Contains(r.Logs(), "waiting for another nodgate") })
	rig.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_UN))
	pacetest.Eventually(t, "the gateway to recover", func() bool { return readiness(p.Node) == http.StatusOK })
	p.Stop()
}

func TestAKilledGatewaysStagingIsSweptByTheNext(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, bank)
	p := r.Spawn()
	var staging string
	// It is made for the first batch.
	for round, agent := 0, p.Agent("requester", "Ask"); staging == ""; round++ {
		if round == 100 {
			t.Fatal("no batch was staged")
		}
		var asking sync.WaitGroup
		for n := range 32 {
			asking.Go(func() { agent.Ask("pay", fmt.Sprintf(`{"ref":"%d-%d"}`, round, n)) })
		}
		asking.Wait()
		staging, _ = os.Readlink(filepath.Join(streamDir(r, "INTENTS"), "batches"))
	}
	p.Kill()
	rig.New(t, bank) // It has another store.
	pacetest.Eventually(t, staging+" to go", func() bool {
		_, err := os.Stat(staging)
		return errors.Is(err, os.ErrNotExist)
	})
}
