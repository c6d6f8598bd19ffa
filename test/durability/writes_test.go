//go:build unix

package durability_test

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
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
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// Between them, the flows make every write that an intent can cause.
var flows = []struct {
	name string
	run  func(*rig.Rig, *rig.Agent)
}{
	{"approve", func(r *rig.Rig, agent *rig.Agent) {
		ends(r, approved(r.Node, agent, "budgeted", "pay").ID, intent.Succeeded, 1)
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
		string(lost):                          func(t *testing.T) { failEveryWrite(t, lost, false) },
		"embedded, " + string(lost):           func(t *testing.T) { failEveryWrite(t, lost, true) },
		"embedded, " + string(unacknowledged): func(t *testing.T) { failEveryWrite(t, unacknowledged, true) },
		string(unacknowledged):                func(t *testing.T) { failEveryWrite(t, unacknowledged, false) },
		"no retry after its deadline":         slowRenewal,
		"shutdown during a lost race":         shutdownDuringALostRace,
		"an outcome that cannot be stored":    unstorableOutcome,
		"audit on a small server":             auditOnASmallServer,
	})
}

// failEveryWrite runs each flow once to learn its writes, and then once for each
// of them, which fails. Every write that is not an intent's own fails too.
func failEveryWrite(t *testing.T, failure fate, embedded bool) {
	var mu sync.Mutex
	kinds := map[string][]string{} // by caller: what was written, or for no caller what failed
	doomed := map[string]string{}  // by caller: the kind that has yet to fail
	armed, failedInBatch := false, false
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
			failedInBatch = failedInBatch || w.batch != ""
			return failure
		}
		return delivered
	}
	r, _ := prepare(t)
	if embedded {
		r.Node = embeddedBehindProxy(r, judge)
	} else {
		r.StartNATS()
		behindProxy(r, judge, func() { r.Node = r.Start() })
	}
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
				agent.Call("write", to("notes")).WantText("ok")
			})
		}
	}
	armed = true
	mu.Unlock()
	together(len(runs), func(i int) { runs[i]() })

	wantAudited(r)
	pacetest.Until(t, func() string {
		return cmp.Or(lacks(r, entry.Called, 2*len(runs)), lacks(r, entry.CallStarted, len(runs)))
	})
	rig.Equal(t, len(r.Backend.Requests())-len(r.Backend.Effects()), 2*len(runs))
	if got, want := len(approver(r.Node).Intents("")), len(flows)+len(runs); got != want {
		t.Errorf("%d calls made %d intents", want, got)
	}
	mu.Lock()
	defer mu.Unlock()
	rig.Contains(t, fmt.Sprint(kinds[""]), "notes", "call_started", "audit", "sheet", "ledger")
	if len(runs) < 2*len(flows) || len(doomed) > 0 || failedInBatch != embedded {
		t.Errorf("not every write failed: %d runs, spared %v, any in a batch: %t", len(runs), doomed, failedInBatch)
	}
}

// lacks complains unless the audit log has exactly so many entries of an action.
func lacks(r *rig.Rig, action entry.Action, want int) string {
	if got := len(slices.DeleteFunc(r.Audit(), func(e entry.Entry) bool { return e.Event != string(action) })); got != want {
		return fmt.Sprintf("audit has %d of %s, want %d", got, action, want)
	}
	return ""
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

// limit makes a stream of a running rig reject records above a size.
func limit(r *rig.Rig, name string, size int32) {
	js := forge.Beside(r).State.Store.JetStream
	stream, err := js.Stream(r.T.Context(), name)
	rig.Must(r.T, err)
	settings := stream.CachedInfo().Config
	settings.MaxMsgSize = size
	_, err = js.UpdateStream(r.T.Context(), settings)
	rig.Must(r.T, err)
}

func unstorableOutcome(t *testing.T) {
	r, _ := cluster(t)
	limit(r, store.Intents, 8<<10)
	agent, large := r.Agent("requester"), strings.Repeat("a", 16<<10)
	// JSON may nest 10,000 deep, so the second is valid alone but not inside an event.
	for _, body := range []string{`"` + large + `"`, strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)} {
		r.Backend.Handle(rig.Reply(http.StatusOK, body))
		if in := ends(r, approved(r.Node, agent, "once", "pay").ID, intent.Succeeded, 1); !in.Outcome.Result.Dropped {
			t.Errorf("the outcome kept a body of %d bytes", len(body))
		}
	}
	agent.Call("once", to(large)).WantRefusal(intent.CodeTooLarge)
	rig.Lacks(t, r.Logs(), "waiting for the store")
}

// 64 KiB is the least that a start accepts.
func auditOnASmallServer(t *testing.T) {
	const count = 1500
	r, _ := cluster(t)
	s := forge.Beside(r).State.Store
	limit(r, store.Audit, 64<<10)
	notebook := notes.Open(notes.Options{Intents: s.Log(store.Intents), Meta: s.Log(store.Meta), Logger: slog.New(slog.DiscardHandler)})
	for n := range count {
		notebook.Note(entry.Activity{Action: entry.Called, Tenant: rig.Tenant, Fields: fmt.Sprintf(`{"n":"%0*d"}`, n/3, n)})
	}
	notebook.Close(t.Context())
	pacetest.Until(t, func() string { return lacks(r, entry.Called, count) })
}
