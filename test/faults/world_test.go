//go:build unix

package faults_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"hash/crc64"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/faults"
	"github.com/nodgate/nodgate/test/rig"
)

// A world is a deployment, its clients and its backend, with all that they have seen.
type world struct {
	*rig.Rig
	// members are all processes, and replicas those of each service.
	members  []*cluster.Member
	replicas map[gateway.Service][]*replica
	backend  *backend
	// rotation returns the command that replaces every key.
	rotation func() *exec.Cmd

	tasks mix
	// spenders are the tools that share a budget.
	spenders        []string
	agents          []caller
	approver, admin string
	// intents counts those that clients have been told of.
	intents, accounts atomic.Int64

	mu      sync.Mutex
	seen    faults.History
	past    []task
	faults  []injected
	timings map[string][]time.Duration
}

type replica struct {
	*cluster.Member
	proxy *cluster.Proxy
	down  atomic.Bool
}

type injected struct {
	name string
	at   time.Time
}

// dice returns the seed's sequence for one purpose, so that no goroutine's choices depend on another's.
func dice(purpose string) *rand.Rand {
	return rand.New(rand.NewPCG(*seed, crc64.Checksum([]byte(purpose), crc64.MakeTable(crc64.ISO))))
}

// newWorld returns one without processes.
func newWorld(r *rig.Rig, b *backend) *world {
	w := &world{
		Rig: r, backend: b, tasks: allTasks, spenders: []string{"draw", "draw", "release"},
		replicas: map[gateway.Service][]*replica{}, timings: map[string][]time.Duration{},
		approver: r.At("").Person("approver", "Approve").Token, admin: r.At("").Person("admin", "Nodgate.Admin").Token,
	}
	for i := range 32 {
		w.agents = append(w.agents, w.newCaller(fmt.Sprint("requester-", i)))
	}
	r.T.Cleanup(func() {
		for _, m := range w.members {
			if r.T.Failed() {
				rig.Must(r.T, os.WriteFile(filepath.Join(r.T.ArtifactDir(), m.Name+".log"), []byte(m.Logs()), 0o600))
			}
		}
	})
	return w
}

func (w *world) newCaller(subject string) caller {
	return caller{subject, w.Token(subject, []string{"Ask"}, nil)}
}

func (w *world) note(fault string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = append(w.faults, injected{fault, time.Now()})
	w.T.Logf("%s  %6d intents  %s", time.Now().Format("15:04:05.0"), w.intents.Load(), fault)
}

func (w *world) measure(name string, took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timings[name] = append(w.timings[name], took)
	w.T.Logf("%s: %.1f s", name, took.Seconds())
}

// A size is how much a run is to do.
type size struct {
	clients, intents int
	// lasts is how long the lanes go on, if that is longer than it takes for the intents and for each fault once.
	lasts time.Duration
}

// endure keeps clients busy while the lanes run.
func (w *world) endure(lanes []lane, s size) {
	began := time.Now()
	more := func() bool {
		spent := time.Since(began)
		return (spent < s.lasts || int(w.intents.Load()) < s.intents && spent < rig.Patience) && !w.T.Failed()
	}
	ctx, cancel := context.WithCancel(w.T.Context())
	defer cancel()
	var load, nemesis sync.WaitGroup
	var over atomic.Bool
	for i := range s.clients {
		load.Go(func() {
			dice := dice(fmt.Sprint("client ", i))
			// However short the run, every task is done.
			for next := w.tasks[i%len(w.tasks)].task; !over.Load(); next = w.tasks.choose(dice) {
				if next(w, ctx, dice); !more() {
					time.Sleep(200 * time.Millisecond) // The lanes only need something to disturb.
				}
			}
		})
	}
	for w.intents.Load() < int64(min(s.clients, s.intents)) && more() {
		time.Sleep(10 * time.Millisecond)
	}
	for _, l := range lanes {
		nemesis.Go(func() { l.run(w, more) })
	}
	nemesis.Wait()
	over.Store(true)
	defer time.AfterFunc(2*rig.Patience, cancel).Stop()
	load.Wait()
	// The first calls are the ones that came before every fault and rotation.
	for _, call := range w.past[:min(len(w.past), 20)] {
		call(w, ctx, dice("last"))
	}
}

// history waits until nothing is open and the audit log has caught up. What is still open when patience ends is the checker's to report.
func (w *world) history() *faults.History {
	ctx, cancel := context.WithTimeout(w.T.Context(), 2*rig.Patience)
	defer cancel()
	f := w.newFlow(ctx, false)
	for _, status := range []string{"pending", "approved", "running"} {
		f.send(gateway.Approver, w.approver, http.MethodGet, "/v1/intents?status="+status, nil, func(status int, body []byte) bool {
			var page struct {
				Intents []handle `json:"intents"`
			}
			return status == http.StatusOK && json.Unmarshal(body, &page) == nil && len(page.Intents) == 0
		})
	}

	// The log is in order, so an export with the end of one last intent has all that came before.
	ctx, cancel = context.WithTimeout(w.T.Context(), 2*rig.Patience)
	defer cancel()
	last, _ := w.succeeds(ctx)
	h := &w.seen
	for ; ctx.Err() == nil; rest(ctx, 500*time.Millisecond) {
		h.Audit, h.AuditError = export(w.T, w.replicas[gateway.Audit][0].Member)
		if slices.ContainsFunc(h.Audit, func(e faults.Entry) bool { return e.Intent == last && !faults.Open(e.Status) }) {
			break
		}
	}
	h.Requests = w.backend.seen()
	return h
}

// export does as an auditor would, and returns the entries or what went wrong.
func export(t testing.TB, m *cluster.Member) (entries []faults.Entry, complaint string) {
	env := append(os.Environ(), "NODGATE_URL="+m.URL, "NODGATE_TOKEN="+m.Person("auditor", "Nodgate.Audit").Token)
	audit := func(output io.Writer, args ...string) {
		var stderr bytes.Buffer
		cmd := exec.Command(m.Binary, append([]string{"audit"}, args...)...)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, output, &stderr
		if output == nil {
			cmd.Stdout = &stderr
		}
		if err := cmd.Run(); err != nil {
			complaint += fmt.Sprintf("audit %s: %v: %.1000s", args[0], err, &stderr)
		}
	}
	file, err := os.Create(filepath.Join(t.ArtifactDir(), "audit.jsonl"))
	rig.Must(t, err)
	defer file.Close()
	var key strings.Builder
	audit(file, "export")
	audit(&key, "key")
	audit(nil, "verify", "--key", strings.TrimSpace(key.String()), file.Name())

	_, err = file.Seek(0, io.SeekStart)
	rig.Must(t, err)
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		var e faults.Entry
		if json.Unmarshal(lines.Bytes(), &e) == nil && e.Event != "" {
			entries = append(entries, e)
		}
	}
	rig.Must(t, lines.Err())
	return entries, complaint
}
