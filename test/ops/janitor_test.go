package ops_test

import (
	"context"
	"fmt"
	"io"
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
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/test/rig"
)

const day = 24 * time.Hour

const retained = `
backends: {shop: {http: {base_url: "{{backend}}"}}}
tools:
  plain: &plain
    backend: shop
    request: POST /things
    input: {type: object, properties: {n: {type: integer}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  brief: {<<: *plain, retention: 10m}
  unattended: {<<: *plain, retention: 10m, approval: {roles: [Approve], quorum: 0}}
  long: {<<: *plain, retention: 2400h}
  budgeted: {<<: *plain, budgets: [{max: 10, per: 1440h}]}
  unique: {<<: *plain, unique: {key: args.n, for: 1440h}}
`

func TestEachIntentStaysForItsTime(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.NATSURL = startNATS(t, false).ClientURL()
	r.Node = r.Start()
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	run := func(tool string, n, answer int) intent.ID {
		r.Backend.Handle(rig.Reply(answer, "{}"))
		h := agent.Call(tool, fmt.Sprintf(`{"n":%d}`, n)).Handle
		if h.Status == intent.Pending {
			approver.Approve(h)
		}
		return agent.Await(h.ID).ID
	}
	unread := agent.Ask("brief", `{"n":9}`)
	approver.Decide(unread, intent.Deny, "")
	const forever = 10000 * day
	stays := map[string]struct {
		id   intent.ID
		time time.Duration
	}{
		"a tool's shorter retention":      {run("brief", 1, 200), 10 * time.Minute},
		"an outcome that was not read":    {unread.ID, time.Hour},
		"a call that needed nobody":       {run("unattended", 1, 200), time.Hour},
		"the default":                     {run("plain", 1, 200), 30 * day},
		"a repeat of it":                  {run("plain", 1, 200), 30 * day},
		"an open repeat of those":         {agent.Ask("plain", `{"n":1}`).ID, forever},
		"an unknown outcome":              {run("plain", 2, 500), forever},
		"a budget that was spent":         {run("budgeted", 1, 200), 30 * day},
		"a budget that was given back":    {run("budgeted", 2, 400), 60 * day},
		"a business key that is taken":    {run("unique", 1, 200), 60 * day},
		"a business key that stayed free": {run("unique", 2, 400), 30 * day},
		"a tool's longer retention":       {run("long", 1, 200), 100 * day},
	}
	agent.Call("plain", `{"n":"x"}`).WantRefusal(intent.CodeInvalid)
	rig.As[struct{}](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", map[string]string{"tool": "long", "reason": "test"}))
	r.Audit()

	first, second := newSweeper(r), newSweeper(r)
	for _, age := range []time.Duration{0, 11 * time.Minute, 2 * time.Hour, 29 * day, 31 * day, 61 * day, 101 * day, 1000 * day} {
		var both sync.WaitGroup
		both.Go(func() { first.after(age) })
		both.Go(func() { second.after(age) })
		both.Wait()
		first.after(age) // Each may have given way to the other.
		for name, want := range stays {
			if first.has(want.id) != (age < want.time) {
				t.Errorf("after %v, %s is there: %t", age, name, first.has(want.id))
			}
		}
	}
	// Each of the two may have left an empty batch to keep the log's end. The audit log covers those only with its next entry.
	agent.Call("brief", `{"n":"x"}`).WantRefusal(intent.CodeInvalid)
	r.Audit()
	first.after(1000 * day)
	rig.Equal(t, first.records("nodgate.notes.*"), 1)
	rig.Equal(t, first.records("nodgate.control.*"), 1)
	approver.Approve(api.Handle{ID: stays["an open repeat of those"].id, Digest: approver.Intent(stays["an open repeat of those"].id).Digest})
	agent.Await(stays["an open repeat of those"].id).Want(intent.Succeeded)
	agent.Call("long", `{"n":1}`).WantRefusal(intent.CodeHalted)
	if !slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Code == intent.CodeHalted }) {
		t.Error("what was noted after the notes were purged is not audited")
	}
}

func TestPurgingWaitsForAuditSurvivesACrashAndKeepsTheEnd(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.StartNATS()
	r.Start(gateway.Approver)
	s := newSweeper(r)
	s.withdrawn("plain", 2)
	if s.after(31 * day); s.records("nodgate.intent.>") != 4 {
		t.Fatal("intents were purged before they were audited")
	}
	auditor := r.Start(gateway.Audit)
	auditor.Audit()
	auditor.Stop()
	end, err := s.state.Intents.End(t.Context())
	rig.Must(t, err)

	// The janitor dies once it has destroyed a key.
	found, _, err := s.Records.Candidates(t.Context(), &intents.Recent{}, 0, end, time.Now().Add(day))
	rig.Must(t, err)
	remains, err := s.Records.Remains(t.Context(), found[slices.IndexFunc(found, func(c intents.Candidate) bool { return c.Tool != "" }):][:1])
	rig.Must(t, err)
	rig.Must(t, s.Records.DestroyKeys(t.Context(), remains[0], func(context.Context) error { return nil }))
	if newSweeper(r).has(remains[0][0].Intent.ID) || s.records("nodgate.intent.>") != 4 {
		t.Fatal("an intent is found without its key, or its records went with that")
	}

	s.after(31 * day)
	later, err := s.state.Intents.End(t.Context())
	if rig.Must(t, err); s.records("nodgate.intent.>") != 0 || later < end {
		t.Errorf("%d records are left, and the end moved from %d to %d", s.records("nodgate.intent.>"), end, later)
	}
	r.Node = r.Start()
	wantMetrics(t, scrape{"nodgate_admitting": 1}, r.Node)
	r.Agent("requester").Ask("plain", `{"n":1}`)
}

func TestAJanitorThatIsBehindCatchesUpAndDoesNotReadAgain(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	// What is tested does not depend on syncing, which would take most of the time.
	r.NATSURL = startNATS(t, false).ClientURL()
	auditor := r.Start(gateway.Audit, gateway.Executor)
	s := newSweeper(r)
	s.withdrawn("plain", 70)
	s.withdrawn("long", 40)
	rig.Eventually(t, "all is audited", func() bool { return metricsOf(t, auditor)["nodgate_audit_lag_records"] == 0 })
	s.after(31 * day)
	if left := s.records("nodgate.intent.>"); left != 80 || s.erased.Load() != 70 {
		t.Errorf("%d records are left, after %d intents were erased", left, s.erased.Load())
	}
	before := s.conn.Stats().InMsgs
	s.after(32 * day)
	if read := s.conn.Stats().InMsgs - before; read > 50 {
		t.Errorf("a sweep with nothing to do took %d messages", read)
	}
}

func TestNothingIsPurgedDuringABackupOrOnAForgedHead(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, retained)
	r.NATSURL = startNATS(t, false).ClientURL()
	r.Node = r.Start()
	agent := r.Agent("requester")
	asked := agent.Ask("brief", `{}`)
	r.Person("approver", "Approve").Decide(asked, intent.Deny, "")
	agent.Await(asked.ID)
	r.Audit()
	r.Stop()
	r.YAML = strings.Replace(retained, "retention: 10m}", "retention: 1ms}", 1)
	s := newSweeper(r)

	file, out := io.Pipe()
	go func() { out.CloseWithError(backup.Write(t.Context(), out, s.state.Store, s.state.Keys.Dir)) }()
	_, err := io.ReadFull(file, make([]byte, 400)) // Past the header.
	rig.Must(t, err)
	if s.after(time.Second); !s.has(asked.ID) {
		t.Error("an intent was purged during a backup")
	}
	_, err = io.Copy(io.Discard, file)
	rig.Must(t, err)
	if s.after(2 * time.Minute); s.has(asked.ID) {
		t.Error("the backup's hold did not end")
	}

	s.withdrawn("plain", 1)
	_, err = s.conn.RequestWithContext(t.Context(), "nodgate.audit.log", []byte(`{"through":1000000}`))
	rig.Must(t, err)
	rig.Contains(t, fmt.Sprint(s.Sweep(t.Context(), time.Now().Add(31*day), time.Hour)), "not signed by an audit key")
	rig.Equal(t, s.records("nodgate.intent.>"), 2)
}
