package main_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// BenchmarkFlow is a call with a JWT, a decision through the API, one HTTP effect
// and the awaited result, with every write synced and audit running. The clients
// and the backend share the process.
func BenchmarkFlow(b *testing.B) {
	for _, inFlight := range []int{1, 64} {
		b.Run(fmt.Sprintf("in_flight=%d", inFlight), func(b *testing.B) {
			r := rig.New(b, rig.Shop)
			agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
			var started atomic.Int64
			var workers sync.WaitGroup
			b.ResetTimer()
			for range inFlight {
				workers.Go(func() {
					for n := started.Add(1); n <= int64(b.N); n = started.Add(1) {
						result, err := agent.Try(b.Context(), "send_payment", fmt.Sprintf(`{"amount_cents":%d}`, n), nil)
						if err == nil {
							approver.Decide(result.Handle, intent.Approve, "")
							result, err = agent.Try(b.Context(), api.ToolAwait, rig.ByID(result.ID), nil)
						}
						if err != nil || result.Status != intent.Succeeded {
							b.Errorf("flow %d: %v %s", n, err, result.Text)
							return
						}
					}
				})
			}
			workers.Wait()
			b.StopTimer()
			r.Backend.WantEffects(b.N)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "flows/s")
		})
	}
}

func BenchmarkUngatedCall(b *testing.B) {
	agent := rig.New(b, rig.Shop).Agent("requester", "Read")
	for b.Loop() {
		agent.Call("get_order", `{"order_id":"A-17"}`).WantText("ok")
	}
}
