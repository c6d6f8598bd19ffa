package backup_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestARestoreRunsNothingAgainAndRewritesNothing(t *testing.T) {
	t.Parallel()
	for name, external := range map[string]bool{"embedded to external": false, "external to embedded": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := prepare(t, external)
			old.Node = old.Start()
			agent, approver := old.Agent("requester", "Ask"), old.Person("approver", "Approve")
			paid := pay(old, `{"amount_cents":1}`)
			pending, booking, running := agent.Ask("send_payment", `{"amount_cents":2}`), agent.Ask("book", `{}`), agent.Ask("cancel_order", `{"order_id":"A"}`)
			release := make(chan struct{})
			old.Backend.Handle(rig.After(release, rig.Reply(http.StatusOK, `{"booked":true}`)))
			approver.Approve(running)
			old.Backend.AwaitEffects(2)
			post(approver, "/v1/grants", api.GrantRequest{Tool: "send_payment", Subject: "requester", Arguments: jsontext.Value(`{"amount_cents":3}`)})
			post(approver, "/v1/allowances", api.AllowRequest{Tool: "send_payment", Subject: "requester", When: "args.amount_cents == 4", For: "1h"})
			post(old.Person("admin", intent.RoleAdmin), "/v1/halts", api.HaltRequest{Subject: "suspect", Reason: "Under review."})
			key, before := audit(old, "key"), audit(old, "checkpoint")
			file := backUp(old)

			// The time that is lost.
			close(release)
			approver.Approve(pending)
			approver.Approve(booking)
			for _, h := range []api.Handle{pending, booking, running} {
				agent.Await(h.ID).Want(intent.Succeeded)
			}
			after, oldExport, oldReceipt := audit(old, "checkpoint"), audit(old, "export"), audit(old, "receipt", string(pending.ID))
			old.Stop()

			r := successor(t, old, !external)
			if said := run(t, "restore", "-c", r.ConfigFile(), file); !strings.Contains(said, "3 open intents are now unknown") {
				t.Errorf("restore said %s", said)
			}
			r.Node = r.Start()
			r.Restart() // The halt has to outlast a bookmark.
			agent, approver = r.Agent("requester", "Ask", "Read"), r.Person("approver", "Approve")
			if got := agent.Await(paid.ID).Want(intent.Succeeded); got.AuditID != paid.AuditID {
				t.Errorf("the audit ID went from %s to %s", paid.AuditID, got.AuditID)
			}
			agent.Await(pending.ID).Want(intent.Unknown, "restored from a backup")
			agent.Await(running.ID).Want(intent.Unknown)
			approver.Decide(pending, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeWrongStatus)

			newcomer := r.Connect(r.Token("requester", []string{"Read"}, identitytest.Claims{"tid": rig.OtherTenant}))
			agent.Call("get_order", `{"order_id":"A"}`).WantRefusal(intent.CodeHalted, "restored")
			agent.Call("send_payment", `{"amount_cents":5}`).WantRefusal(intent.CodeHalted)
			run(t, as(r, intent.RoleAdmin, "resume", "restore")...)
			newcomer.Call("get_order", `{"order_id":"A"}`).WantRefusal(intent.CodeHalted, "restored")
			run(t, "resume", "--url", r.URL, "--token", r.Token("admin", []string{intent.RoleAdmin}, identitytest.Claims{"tid": rig.OtherTenant, "azp": identitytest.ApproverClient}))
			newcomer.Call("get_order", `{"order_id":"A"}`).WantText("booked")
			r.Agent("suspect", "Ask").Call("book", `{}`).WantRefusal(intent.CodeHalted, "Under review")

			agent.Call("send_payment", `{"amount_cents":2}`).Want(intent.Unknown)
			granted, allowed := agent.Ask("send_payment", `{"amount_cents":3}`), agent.Ask("send_payment", `{"amount_cents":4}`)
			rig.As[api.Intent](approver.Resolve(pending.ID, intent.Succeeded, "It is on the statement."))
			rig.Eventually(t, "the booking is reconciled", func() bool { return approver.Intent(booking.ID).Status == intent.Succeeded })
			pay(r, `{"amount_cents":5}`)
			for _, h := range []api.Handle{granted, allowed} {
				if in := approver.Intent(h.ID); len(in.Decisions) > 0 {
					t.Errorf("a vote from the backup was cast: %+v", in.Decisions)
				}
			}
			r.Backend.WantEffects(5)

			entries := r.Audit()
			for event, want := range map[string]int{"origin_opened": 1, "store_restored": 1, "restored": 3, "requested": 7} {
				if got := len(slices.DeleteFunc(slices.Clone(entries), func(e entry.Entry) bool { return e.Event != event })); got != want {
					t.Errorf("the audit log has %d %s entries, want %d", got, event, want)
				}
			}
			origin, _, _ := strings.Cut(string(read(t, before)), "\n")
			export, kept := audit(r, "export"), audit(r, "export", "--origin", origin)
			for _, proof := range []string{oldExport, oldReceipt, export, audit(r, "receipt", string(pending.ID)), audit(r, "receipt", string(paid.ID))} {
				run(t, "audit", "verify", "--key", key, proof)
			}
			run(t, "audit", "verify", "--key", key, "--since", before, kept)
			fails(t, "--origin "+origin, "audit", "verify", "--key", key, "--since", before, export)
			fails(t, "are no longer in that origin", "audit", "verify", "--key", key, "--since", after, export)
			fails(t, "truncated", "audit", "verify", "--key", key, "--since", after, kept)

			// A second restore halts the tenants that resumed after the first.
			file = backUp(r)
			r.Stop()
			third := successor(t, r, false)
			run(t, "restore", "-c", third.ConfigFile(), file)
			third.Start().Agent("requester", "Read").Call("get_order", `{"order_id":"A"}`).WantRefusal(intent.CodeHalted)
		})
	}
}

func TestABackupUnderLoadRestoresWithEveryEventAuditedOnce(t *testing.T) {
	t.Parallel()
	old := prepare(t, false)
	old.Node = old.Start()
	approver, agent := old.Person("approver", "Approve"), old.Agent("requester", "Ask")
	underWay, stop, stopped := make(chan struct{}), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for n := range 2000 {
			if asked, err := agent.Try(t.Context(), "send_payment", fmt.Sprintf(`{"amount_cents":%d}`, n), nil); err == nil {
				approver.Decide(asked.Handle, intent.Approve, "")
			}
			if n == 20 {
				close(underWay)
			}
			select {
			case <-stop:
				return
			default:
			}
		}
	}()
	<-underWay
	file := backUp(old)
	close(stop)
	<-stopped
	old.Stop()
	effects := len(old.Backend.Effects())

	r := successor(t, old, false)
	run(t, "restore", "-c", r.ConfigFile(), file)
	r.Node = r.Start()
	audited := map[intent.ID]int{}
	for _, logged := range r.Audit() {
		if logged.Intent != "" {
			audited[logged.Intent]++
		}
	}
	admin := r.Person("admin", intent.RoleAdmin)
	intents := admin.Intents("")
	if len(intents) <= 20 || len(intents) != len(audited) {
		t.Errorf("%d intents were restored, and %d are in the audit log", len(intents), len(audited))
	}
	for _, listed := range intents {
		if in := admin.Intent(listed.ID); in.Status.Open() || len(in.History) != audited[in.ID] {
			t.Errorf("an intent is %s, with %d events and %d entries", in.Status, len(in.History), audited[in.ID])
		}
	}
	r.Backend.WantEffects(effects)
}
