//go:build unix

package cluster_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// inParallel does something n times, 32 at once.
func inParallel(n int, do func()) {
	var workers sync.WaitGroup
	for worker := range 32 {
		workers.Go(func() {
			for i := worker; i < n; i += 32 {
				do()
			}
		})
	}
	workers.Wait()
}

// drain queues n approved intents, starts executors, and returns how many effects they have in a second once all are at work.
func drain(c *cluster.Cluster, agent *rig.Agent, executors, n int) float64 {
	done := len(c.Backend.Effects())
	inParallel(n, func() { agent.Call("auto", fresh()).Want(intent.Approved) })
	members := c.Add(slices.Repeat([]gateway.Service{gateway.Executor}, executors)...)
	steady := len(c.Backend.Effects())
	effects := c.Backend.AwaitEffects(done + n)[steady:]
	for _, m := range members {
		m.Stop()
	}
	c.Backend.WantEffects(done + n)
	return float64(len(effects)-1) / effects[len(effects)-1].At.Sub(effects[0].At).Seconds()
}

// BenchmarkExecutors has one executor and then four work off a queue, with four calls each at a backend that takes 100 ms.
func BenchmarkExecutors(b *testing.B) {
	c := cluster.New(b, bank)
	c.Backend.Handle(takes(100 * time.Millisecond))
	agent := c.Add(gateway.MCP, gateway.Approver, gateway.Audit)[0].Agent("requester")
	var one, four float64
	for b.Loop() {
		one, four = one+drain(c, agent, 1, 200), four+drain(c, agent, 4, 800)
	}
	b.ReportMetric(one/float64(b.N), "one/s")
	b.ReportMetric(four/float64(b.N), "four/s")
	b.ReportMetric(four/one, "times")
}

// BenchmarkSizing measures what an intent costs while it waits and once it has ended, and how many whole flows a cluster manages.
func BenchmarkSizing(b *testing.B) {
	c := cluster.New(b, strings.Replace(bank, "concurrency: 4", "concurrency: 64", 1))
	members, js := c.Add(gateway.Services...), c.JetStream()
	agent, desk, watched := members[0].Agent("requester"), approver(members[1]), []*cluster.Member{members[2], c.NATS[0]}
	flow := func() {
		asked := agent.Ask("pay", fresh())
		desk.Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
	}
	b.ResetTimer()
	inParallel(b.N, flow)
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "flows/s")
	members[3].Audit() // It waits for the log to catch up.
	for _, name := range []string{"INTENTS", "KV_DECISIONS", "AUDIT"} {
		stream, err := js.Stream(b.Context(), name)
		rig.Must(b, err)
		b.ReportMetric(float64(stream.CachedInfo().State.Bytes)/float64(b.N), name+"-B/intent")
	}
	before := []float64{resident(b, watched[0]), resident(b, watched[1])}
	inParallel(5*b.N, func() { agent.Ask("pay", fresh()) })
	for i, name := range []string{"nodgate", "nats"} {
		b.ReportMetric(before[i]/1e6, name+"-MB")
		b.ReportMetric((resident(b, watched[i])-before[i])/float64(5*b.N), name+"-B/pending")
	}
}

func resident(b *testing.B, m *cluster.Member) float64 {
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", m.PID()))
	if err != nil {
		b.Skip("memory is read from /proc")
	}
	var size, pages int
	_, err = fmt.Sscan(string(statm), &size, &pages)
	rig.Must(b, err)
	return float64(pages * os.Getpagesize())
}
