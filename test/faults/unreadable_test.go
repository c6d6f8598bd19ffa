//go:build unix

package faults_test

import (
	"bytes"
	"net/http"
	"regexp"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// withoutExecutor starts a rig on an external NATS, on which approved calls wait.
func withoutExecutor(t *testing.T) (*rig.Rig, *store.Store) {
	r := rig.Prepare(t, bank)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver, gateway.Audit)
	return r, forge.Beside(r).State.Store
}

func last(t *testing.T, s *store.Store, stream, filter string) *log.Record {
	record, err := s.Log(stream).Last(t.Context(), filter)
	if record == nil {
		t.Fatalf("%s has no %s: %v", stream, filter, err)
	}
	return record
}

// replace puts other data in the place of the last record on an intent's subject.
func replace(t *testing.T, s *store.Store, record *log.Record, data []byte) {
	rig.Must(t, s.Remover(store.Intents).Erase(t.Context(), record.Seq))
	_, err := s.JetStream.PublishMsg(t.Context(), &nats.Msg{Subject: record.Subject, Header: record.Header, Data: data})
	rig.Must(t, err)
}

func TestAnIntentThatIsNotWholeNeverRuns(t *testing.T) {
	t.Parallel()
	r, s := withoutExecutor(t)
	agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
	newest := func(h api.Handle) *log.Record {
		return last(t, s, store.Intents, intents.Subject(rig.Tenant, h.ID.Key()))
	}
	withdrawn := func(ref string) (api.Handle, *log.Record) {
		h := agent.Ask("pay", `{"ref":"`+ref+`"}`)
		approver.Approve(h)
		agent.Call(api.ToolWithdraw, rig.ByID(h.ID)).Want(intent.Withdrawn)
		return h, newest(h)
	}
	garbled, garbledEnd := withdrawn("garbled")
	newer, newerEnd := withdrawn("newer")
	_, missingEnd := withdrawn("missing")
	agent.Ask("pay", `{"ref":"missing"}`) // Only a later record on its subject shows that one is gone.
	textless := agent.Ask("pay", `{"ref":"textless"}`)
	first := agent.Ask("pay", `{"ref":"first"}`)
	r.Audit()
	r.Stop()

	replace(t, s, garbledEnd, garbledEnd.Data[:20])
	// A later version's event can leave the status as it was, and still forbid the call.
	replace(t, s, newerEnd, bytes.Replace(bytes.Replace(newerEnd.Data, []byte(`"withdrawn"`), []byte(`"amended"`), 1), []byte(`"withdrawn"`), []byte(`"approved"`), 1))
	rig.Must(t, s.Remover(store.Intents).Erase(t.Context(), missingEnd.Seq))
	replace(t, s, newest(textless), append(newest(textless).Data, 0))
	replace(t, s, newest(first), []byte("{"))
	rig.Must(t, s.Remover(store.Meta).Purge(t.Context(), intents.BookmarkSubjects+"*", 1<<32))

	r.Node = r.Start()
	agent, approver = r.Agent("requester", "Ask"), r.Person("approver", "Approve")
	agent.Call("pay", `{"ref":"first"}`).WantRefusal(intent.CodeUnreadable)
	approver.Decide(textless, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeWrongStatus)
	for name, h := range map[string]api.Handle{"a garbled withdrawal": garbled, "a newer event": newer, "a request without its text": textless} {
		if ended := agent.Await(h.ID); ended.Status != intent.Unknown && ended.Status != intent.Refused && ended.Status != intent.Withdrawn {
			t.Errorf("after %s the intent is %s: %s", name, ended.Status, ended.Text)
		}
	}
	// Whole ones still run.
	whole := agent.Ask("pay", `{"ref":"whole"}`)
	approver.Approve(whole)
	agent.Await(whole.ID).Want(intent.Succeeded)
	r.Backend.WantEffects(1)
}

func TestLosingTheLastDirectivesHaltsTheTenant(t *testing.T) {
	t.Parallel()
	for _, tools := range [][]string{{"pay"}, {"cancel", "pay"}} {
		r, s := withoutExecutor(t)
		for _, tool := range tools {
			rig.As[api.Halted](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: tool, Reason: "A test."}))
		}
		r.Stop()
		rig.Must(t, s.Remover(store.Intents).Erase(t.Context(), last(t, s, store.Intents, directives.Subject(rig.Tenant)).Seq))

		r.Node = r.Start()
		r.Restart() // The first start must not forget the loss.
		r.Agent("requester", "Ask").Call("pay", `{"ref":"a"}`).WantRefusal(intent.CodeHalted)
		admin := r.Person("admin", intent.RoleAdmin)
		for _, halt := range rig.As[api.HaltList](admin.Do(http.MethodGet, "/v1/halts", nil)).Halts {
			if control.IsGap(halt.ID) {
				rig.As[api.HaltList](admin.Do(http.MethodDelete, "/v1/halts/"+halt.ID, nil))
			}
		}
		r.Restart()
		r.Agent("requester", "Ask").Ask("pay", `{"ref":"a"}`)
	}
}

func TestAnUnreadableReservationRefusesCalls(t *testing.T) {
	t.Parallel()
	r, s := withoutExecutor(t)
	r.Start(gateway.Executor)
	agent := r.Agent("requester", "Ask")
	agent.Await(agent.Call("tip", `{"ref":"a"}`).ID).Want(intent.Succeeded)
	_, err := s.JetStream.Publish(t.Context(), last(t, s, store.Ledger, budgets.AccountSubjects+"*").Subject, []byte("garbled"))
	rig.Must(t, err)
	agent.Call("tip", `{"ref":"b"}`).WantRefusal(intent.CodeOverBudget, "cannot be read")
}

func TestABadBookmarkCostsOnlyTime(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func([]byte) []byte{
		"cut short":        func(mark []byte) []byte { return mark[:len(mark)/2] },
		"past the end":     func([]byte) []byte { return []byte(`{"after":99999}`) },
		"missing its open": func(mark []byte) []byte { return append(regexp.MustCompile(`^\{"after":\d+`).Find(mark), '}') },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, s := withoutExecutor(t)
			agent := r.Agent("requester", "Ask")
			executor := r.Start(gateway.Executor)
			unread := agent.Call("tip", `{"ref":"unread"}`).ID
			r.Backend.AwaitEffects(1)
			executor.Stop()
			pending, approved := agent.Ask("pay", `{"ref":"pending"}`), agent.Ask("pay", `{"ref":"approved"}`)
			r.Person("approver", "Approve").Approve(approved)
			r.Stop()
			// The executor has seen none of that, so it gets a bookmark that has.
			model := last(t, s, store.Meta, intents.BookmarkSubjects+"approver")
			for _, service := range gateway.Services {
				mark := last(t, s, store.Meta, intents.BookmarkSubjects+string(service))
				mark.Header.Del(nats.ExpectedLastSubjSeqHdr)
				_, err := s.JetStream.PublishMsg(t.Context(), &nats.Msg{Subject: mark.Subject, Header: mark.Header, Data: spoil(bytes.Clone(model.Data))})
				rig.Must(t, err)
			}

			r.Node = r.Start()
			agent = r.Agent("requester", "Ask")
			if listed := r.Person("approver", "Approve").Intents("status=pending"); len(listed) != 1 || listed[0].ID != pending.ID {
				t.Fatalf("the approver has %d pending intents", len(listed))
			}
			rig.Equal(t, agent.Call("tip", `{"ref":"unread"}`).ID, unread)
			agent.Await(approved.ID).Want(intent.Succeeded)
			r.Backend.WantEffects(2)
		})
	}
}
