//go:build unix

package durability_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// Under load the embedded store commits writes in batches, and rival verdicts make some of those fail.
func TestAKillUnderLoadLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Shop+"limits: {open_intents: 10000}\n")
	process := r.Spawn()
	agent, approver, rival := process.Agent("requester", "Ask"), process.Person("approver", "Approve"), process.Person("rival", "Approve")

	var (
		mu       sync.Mutex
		verdicts = map[intent.ID][]intent.Verdict{}
		calls    atomic.Int64
		load     sync.WaitGroup
	)
	for range 48 {
		load.Go(func() {
			for n := calls.Add(1); n < 5000; n = calls.Add(1) {
				asked, err := agent.Try(t.Context(), "send_payment", fmt.Sprintf(`{"amount_cents":%d}`, n), nil)
				if err != nil || asked.ID == "" {
					return
				}
				note := func(verdicted ...intent.Verdict) {
					mu.Lock()
					defer mu.Unlock()
					verdicts[asked.ID] = append(verdicts[asked.ID], verdicted...)
				}
				note()
				var voters sync.WaitGroup
				for user, verdict := range map[*rig.User]intent.Verdict{approver: intent.Approve, rival: intent.Deny} {
					if verdict == intent.Approve || n%10 == 0 {
						voters.Go(func() {
							if user.Decide(asked.Handle, verdict, "").Status == 200 {
								note(verdict)
							}
						})
					}
				}
				voters.Wait()
			}
		})
	}
	r.Backend.AwaitEffects(150)
	process.Kill()
	load.Wait()

	after := r.Spawn()
	defer after.Stop()
	agent, approver = after.Agent("requester", "Ask"), after.Person("approver", "Approve")
	statuses := map[intent.ID]intent.Status{}
	for id, acknowledged := range verdicts {
		in := approver.Intent(id)
		if len(acknowledged) > 1 || len(acknowledged) == 1 && (len(in.Decisions) != 1 || in.Decisions[0].Verdict != acknowledged[0]) {
			t.Errorf("%s: %v were acknowledged, and it has %v", id, acknowledged, in.Decisions)
		}
		if statuses[id] = in.Status; in.Status == intent.Approved || in.Status == intent.Running {
			statuses[id] = agent.Await(id).Status
		}
	}
	effects := map[intent.ID]int{}
	for _, effect := range r.Backend.Effects() {
		effects[effect.Intent()]++
	}
	for id, status := range statuses {
		if n := effects[id]; status == intent.Succeeded && n != 1 || status == intent.Unknown && n > 1 || status != intent.Succeeded && status != intent.Unknown && n > 0 {
			t.Errorf("%s is %s, with %d effects", id, status, n)
		}
	}
}
