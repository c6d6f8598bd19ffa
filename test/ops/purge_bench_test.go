//go:build unix

package ops_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkPurge clears a backlog of intents that have run, among which every tenth has to stay, from an
// embedded store that syncs every write. Meanwhile new ones are stored at a steady rate, whose CPU time counts too.
func BenchmarkPurge(b *testing.B) {
	for _, due := range []int{10_000, 100_000} {
		for _, rate := range []int{20, 1000} {
			b.Run(fmt.Sprintf("due=%d/calls=%d", due, rate), func(b *testing.B) { benchmarkPurge(b, due, rate) })
		}
	}
}

func benchmarkPurge(b *testing.B, due, rate int) {
	r := rig.Prepare(b, strings.Replace(rig.Shop, "  cancel_order:\n", "  cancel_order:\n    retention: 2400h\n", 1))
	r.Start().Stop()
	s := newSweeper(r)
	backlog := s.startFlows()
	for n := range due + due/9 {
		backlog.tools <- map[bool]string{false: "send_payment", true: "cancel_order"}[n%10 == 9]
	}
	backlog.wait()
	s.skipAudit()

	meanwhile, swept := s.startFlows(), make(chan struct{})
	started, cpu := time.Now(), rig.CPUTime(b)
	var erasedAfter time.Duration
	go func() {
		defer close(swept)
		// With no time to spare, a sweep destroys every key that is due, and removes few records.
		if err := s.Sweep(b.Context(), time.Now().Add(31*day), 0); err != nil {
			b.Error(err)
		}
		erasedAfter = time.Since(started)
		s.after(31 * day)
	}()
	for ticks, sent := time.Tick(5*time.Millisecond), 0; swept != nil; {
		select {
		case <-swept:
			swept = nil
		case <-ticks:
			for behind := int(time.Since(started).Seconds()*float64(rate)) - sent; behind > 0 && len(meanwhile.tools) < cap(meanwhile.tools); behind-- {
				meanwhile.tools <- "send_payment"
				sent++
			}
		}
	}
	took, used, calls := time.Since(started).Seconds(), rig.CPUTime(b)-cpu, meanwhile.done.Load()
	meanwhile.wait()
	rig.Equal(b, s.erased.Load(), int64(due))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(due)/erasedAfter.Seconds(), "erased/s")
	b.ReportMetric(float64(due)/took, "purged/s")
	b.ReportMetric(float64(calls)/took, "stored/s")
	b.ReportMetric(float64(used.Microseconds())/float64(due), "cpu-µs/intent")
	b.ReportMetric(float64(meanwhile.slowest.Milliseconds()), "slowest-write-ms")
}

// flows store the four events of an approved intent for each tool that is sent.
type flows struct {
	tools   chan string
	workers sync.WaitGroup
	done    atomic.Int64
	mu      sync.Mutex
	slowest time.Duration
}

func (f *flows) wait() { close(f.tools); f.workers.Wait() }

func (s *sweeper) startFlows() *flows {
	f, key := &flows{tools: make(chan string, 1000)}, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	caller, approver := intent.Principal{Tenant: rig.Tenant, Subject: "requester"}, intent.Principal{Tenant: rig.Tenant, Subject: "approver", Kind: intent.Person, ApproverClient: true, Roles: []string{"Approve"}}
	arguments := []byte(`"` + strings.Repeat("x", 200) + `"`)
	run := func(tool string) {
		call, claim := intent.Hasher("secret").IdempotencyKey(caller, rand.Text()), intent.Claim{ID: "claim", Executor: "executor", SendBy: time.Now().Add(time.Minute)}
		for _, step := range []func(in *intent.Intent) (*intent.Event, error){
			func(*intent.Intent) (*intent.Event, error) {
				terms := intent.Terms{Quorum: 1, Roles: approver.Roles, DecideWithin: time.Hour, RunWithin: time.Hour}
				return intent.Ask(intent.NewID(call), intent.Request{Call: intent.Call{Caller: caller, Tool: tool, Arguments: arguments}, Terms: terms}, time.Now()), nil
			},
			func(in *intent.Intent) (*intent.Event, error) {
				return in.Decide(intent.Decision{Digest: in.Digest, Verdict: intent.Approve, By: approver, At: time.Now()}, key)
			},
			func(in *intent.Intent) (*intent.Event, error) { return in.Claim(claim, time.Now()) },
			func(in *intent.Intent) (*intent.Event, error) {
				return in.Answer(claim, intent.Outcome{Status: intent.Succeeded}, time.Now())
			},
		} {
			started := time.Now()
			if _, err := s.state.Intents.Advance(s.t.Context(), rig.Tenant, call, true, step); err != nil {
				s.t.Error(err)
				return
			}
			f.mu.Lock()
			f.slowest = max(f.slowest, time.Since(started))
			f.mu.Unlock()
		}
		f.done.Add(1)
	}
	for range 128 {
		f.workers.Go(func() {
			for tool := range f.tools {
				if !s.t.Failed() {
					run(tool)
				}
			}
		})
	}
	return f
}
