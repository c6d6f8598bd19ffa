//go:build unix

package durability_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/test/rig"
)

// Between them, the flows make every write that an intent can cause.
var flows = []struct {
	name string
	run  func(*rig.Rig, *rig.Agent)
}{
	{"approve", func(r *rig.Rig, agent *rig.Agent) {
		ends(r, approved(r.Node, agent, "once", "pay").ID, intent.Succeeded, 1)
	}},
	{"deny", func(r *rig.Rig, agent *rig.Agent) {
		asked := agent.Ask("once", to("pay"))
		rig.As[api.Intent](approver(r.Node).Decide(asked, intent.Deny, "No."))
		ends(r, asked.ID, intent.Denied, 0)
	}},
	{"withdraw", func(r *rig.Rig, agent *rig.Agent) {
		asked := agent.Ask("once", to("pay"))
		agent.Call(api.ToolWithdraw, rig.ByID(asked.ID)).Want(intent.Withdrawn)
		ends(r, asked.ID, intent.Withdrawn, 0)
	}},
	{"expire", func(r *rig.Rig, agent *rig.Agent) {
		ends(r, agent.Call("urgent", to("pay")).ID, intent.Expired, 0)
	}},
	{"resolve", func(r *rig.Rig, agent *rig.Agent) {
		asked := approved(r.Node, agent, "once", broken)
		ends(r, asked.ID, intent.Unknown, 1)
		rig.As[api.Intent](approver(r.Node).Resolve(asked.ID, intent.Succeeded, "It is in the books."))
		ends(r, asked.ID, intent.Succeeded, 1)
	}},
}

func TestEveryWriteSurvivesFailure(t *testing.T) {
	t.Parallel()
	scenarios(t, map[string]func(*testing.T){
		string(lost):                       func(t *testing.T) { failEveryWrite(t, lost) },
		string(unacknowledged):             func(t *testing.T) { failEveryWrite(t, unacknowledged) },
		"no retry after its deadline":      slowRenewal,
		"shutdown during a lost race":      shutdownDuringALostRace,
		"an outcome that cannot be stored": unstorableOutcome,
	})
}

// failEveryWrite runs each flow once to learn its writes, and then once for each
// of them, which fails. Every batch of notes and of audit entries fails too.
func failEveryWrite(t *testing.T, failure fate) {
	var mu sync.Mutex
	kinds := map[string][]string{} // by caller: what was written, or for no caller what failed
	doomed := map[string]string{}  // by caller: the kind that has yet to fail
	armed := false
	judge := func(w write) fate {
		mu.Lock()
		defer mu.Unlock()
		if w.repeated || w.caller == "" && !armed {
			return delivered
		}
		if !slices.Contains(kinds[w.caller], w.kind) {
			kinds[w.caller] = append(kinds[w.caller], w.kind)
		}
		if w.caller == "" || doomed[w.caller] == w.kind {
			delete(doomed, w.caller)
			return failure
		}
		return delivered
	}
	r, _ := prepare(t)
	r.StartNATS()
	behindProxy(r, judge, func() { r.Node = r.Start() })
	together(len(flows), func(i int) { flows[i].run(r, r.Agent(flows[i].name)) })

	var runs []func()
	mu.Lock()
	for _, flow := range flows {
		t.Logf("%s writes %v", flow.name, kinds[flow.name])
		for _, kind := range kinds[flow.name] {
			caller := flow.name + "-" + kind
			doomed[caller] = kind
			runs = append(runs, func() {
				agent := r.Agent(caller)
				agent.Call("read", to("orders"))
				flow.run(r, agent)
			})
		}
	}
	armed = true
	mu.Unlock()
	together(len(runs), func(i int) { runs[i]() })

	wantAudited(r)
	pacetest.Until(t, func() string {
		reads := slices.DeleteFunc(r.Audit(), func(e entry.Entry) bool { return e.Event != string(entry.Called) })
		if len(reads) != len(runs) {
			return fmt.Sprintf("audit has %d ungated calls, want %d", len(reads), len(runs))
		}
		return ""
	})
	if got, want := len(approver(r.Node).Intents("")), len(flows)+len(runs); got != want {
		t.Errorf("%d calls made %d intents", want, got)
	}
	mu.Lock()
	defer mu.Unlock()
	if len(runs) < 2*len(flows) || len(doomed) > 0 || !slices.Contains(kinds[""], "notes") || !slices.Contains(kinds[""], "audit") {
		t.Errorf("not every write failed: %d runs, spared %v, batches %v", len(runs), doomed, kinds[""])
	}
}

// After retry_for the backend may have forgotten the idempotency key, however the time was lost.
func slowRenewal(t *testing.T) {
	r, _ := cluster(t, allButExecutor...)
	behindProxy(r, func(w write) fate {
		if w.kind == string(intent.EventClaimed) && !w.repeated && len(r.Backend.Effects()) > 0 {
			return lost
		}
		return delivered
	}, func() { r.Start(gateway.Executor) })

	asked := approved(r.Node, r.Agent("requester"), "briefly", broken)
	// A machine that stalls may never get to the first attempt.
	if ended := r.Agent("requester").Await(asked.ID); ended.Status.Open() || len(r.Backend.Effects()) > 1 {
		t.Errorf("the intent is %s after %d requests, want it ended without a retry", ended.Status, len(r.Backend.Effects()))
	}
}

// An auditor that is told to stop in the middle of a write, and then loses it to a rival, still stops.
func shutdownDuringALostRace(t *testing.T) {
	r, _ := cluster(t, gateway.MCP, gateway.Approver)
	r.Start(gateway.Audit).Stop() // The first start writes the log's empty first batch.
	var loser *rig.Node
	judge, lift := stallAfter("audit")
	p := behindProxy(r, func(w write) fate {
		if judge(w) == delivered {
			return delivered
		}
		return lost
	}, func() { loser = r.Start(gateway.Audit) })
	r.Agent("requester").Ask("once", to("pay"))
	pacetest.Until(t, func() string {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.seen) == 0 {
			return "the auditor has tried no write"
		}
		return ""
	})
	if entries := r.Start(gateway.Audit).Audit(); len(entries) != 1 {
		t.Fatalf("the rival audited %+v, want one entry", entries)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	stopped := make(chan struct{})
	go func() { _ = loser.Gateway.Shutdown(ended); close(stopped) }()
	time.AfterFunc(time.Second, lift) // Shutdown gives no sign of having reached the auditor.
	select {
	case <-stopped:
	case <-time.After(rig.Patience):
		panic("the auditor does not stop") // Failing would wait for it.
	}
}

// JSON may nest 10,000 deep, so this body is valid alone but not inside an event.
func unstorableOutcome(t *testing.T) {
	r, _ := prepare(t)
	r.Backend.Handle(rig.Reply(http.StatusOK, strings.Repeat("[", 10_000)+strings.Repeat("]", 10_000)))
	r.Node = r.Start()
	agent := r.Agent("requester")
	agent.Await(approved(r.Node, agent, "once", "pay").ID).Want(intent.Succeeded)
	r.Backend.WantEffects(1)
}
