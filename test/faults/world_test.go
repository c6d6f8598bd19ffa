//go:build unix

package faults_test

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/faults"
	"github.com/nodgate/nodgate/test/rig"
)

// A world is a cluster, its clients and its backend, with all that they have seen.
type world struct {
	*cluster.Cluster
	js       jetstream.JetStream
	replicas map[gateway.Service][]*replica
	backend  *backend
	agents   []string
	approver string
	intents  atomic.Int64
	// job is what each client does, again and again.
	job func(*world, context.Context, *rand.Rand)

	mu      sync.Mutex
	jobs    []*faults.Job
	plans   []*faults.Plan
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

// newWorld runs binary, or nodgate as it is if that is empty.
func newWorld(t *testing.T, binary string) *world {
	c := cluster.New(t, bank)
	if binary != "" {
		c.Binary = binary
	}
	w := &world{job: (*world).anyJob, Cluster: c, js: c.JetStream(), backend: newBackend(c.Rig), replicas: map[gateway.Service][]*replica{}, timings: map[string][]time.Duration{}}
	var starts []func()
	for service, count := range map[gateway.Service]int{gateway.MCP: 2, gateway.Approver: 2, gateway.Audit: 2, gateway.Executor: 3} {
		for range count {
			m, proxy := c.DefineProxied(service)
			m.Launch()
			w.replicas[service] = append(w.replicas[service], &replica{Member: m, proxy: proxy})
			starts = append(starts, func() {
				if m.AwaitReady() != nil {
					w.revive(m)
				}
			})
		}
	}
	together(starts...)
	for i := range 32 {
		w.agents = append(w.agents, c.Token(fmt.Sprint("requester-", i), []string{"Ask"}, nil))
	}
	w.approver = w.replicas[gateway.Approver][0].Person("approver", "Approve").Token
	return w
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

func (w *world) stepDown(stream string) bool {
	reply, err := w.js.Conn().Request("$JS.API.STREAM.LEADER.STEPDOWN."+stream, nil, time.Second)
	return err == nil && bytes.Contains(reply.Data, []byte(`"success":true`))
}

// endure keeps clients busy while the lanes run, until there have been enough intents and faults or the time is up.
func (w *world) endure(lanes []lane, clients, intents, least int, limit time.Duration) {
	giveUp := time.Now().Add(limit)
	more := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return (int(w.intents.Load()) < intents || len(w.faults) < least) && time.Now().Before(giveUp) && !w.T.Failed()
	}
	ctx, cancel := context.WithCancel(w.T.Context())
	defer cancel()
	var load, nemesis sync.WaitGroup
	var over atomic.Bool
	for i := range clients {
		load.Go(func() {
			for dice := dice(fmt.Sprint("client ", i)); !over.Load(); {
				if w.job(w, ctx, dice); !more() {
					time.Sleep(200 * time.Millisecond) // The lanes only need something to disturb.
				}
			}
		})
	}
	for w.intents.Load() < int64(clients) && time.Now().Before(giveUp) {
		time.Sleep(10 * time.Millisecond)
	}
	for _, l := range lanes {
		nemesis.Go(func() { l.run(w, more) })
	}
	nemesis.Wait()
	over.Store(true)
	defer time.AfterFunc(2*rig.Patience, cancel).Stop()
	load.Wait()
}

// history waits until nothing is open and the audit log has caught up. What is still open when patience ends is the checker's to report.
func (w *world) history() *faults.History {
	ctx, cancel := context.WithTimeout(w.T.Context(), 2*rig.Patience)
	defer cancel()
	person := w.replicas[gateway.Approver][0].User(w.approver)
	for _, status := range []string{"pending", "approved", "running"} {
		for ; ctx.Err() == nil; rest(ctx, 250*time.Millisecond) {
			var page struct {
				Intents []handle `json:"intents"`
			}
			response := person.Do(http.MethodGet, "/v1/intents?status="+status, nil)
			if response.Status == http.StatusOK && json.Unmarshal(response.Body, &page) == nil && len(page.Intents) == 0 {
				break
			}
		}
	}

	// The log is in order, so an export with the end of one last intent has all that came before.
	ctx, cancel = context.WithTimeout(w.T.Context(), 2*rig.Patience)
	defer cancel()
	last, _ := w.succeeds(ctx)
	h := &faults.History{Jobs: w.jobs, Plans: w.plans}
	for ; ctx.Err() == nil; rest(ctx, 500*time.Millisecond) {
		h.Audit, h.AuditError = export(w.T, w.Binary, w.replicas[gateway.Audit][0].Node)
		if trail := h.Trails()[last]; len(trail) > 0 && !faults.Open(trail[len(trail)-1].Status) {
			break
		}
	}
	h.Requests = w.backend.seen()
	return h
}

// export does as an auditor would, and returns the entries or what went wrong.
func export(t testing.TB, binary string, node *rig.Node) (entries []faults.Entry, complaint string) {
	env := append(os.Environ(), "NODGATE_URL="+node.URL, "NODGATE_TOKEN="+node.Person("auditor", "Nodgate.Audit").Token)
	audit := func(args ...string) []byte {
		var stderr bytes.Buffer
		cmd := exec.Command(binary, append([]string{"audit"}, args...)...)
		cmd.Env, cmd.Stderr = env, &stderr
		output, err := cmd.Output()
		if err != nil {
			complaint += fmt.Sprintf("audit %s: %v: %s%s", args[0], err, &stderr, output[max(0, len(output)-200):])
		}
		return output
	}
	lines, file := audit("export"), filepath.Join(t.TempDir(), "audit.jsonl")
	rig.Must(t, os.WriteFile(file, lines, 0o600))
	audit("verify", "--key", strings.TrimSpace(string(audit("key"))), file)
	for line := range bytes.Lines(lines) {
		var e faults.Entry
		if json.Unmarshal(line, &e) == nil && e.Event != "" {
			entries = append(entries, e)
		}
	}
	return entries, complaint
}
