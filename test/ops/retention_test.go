package ops_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAPurgedIntentsKeyLeavesTheDiskAndTheGatewayGoesOn(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop)
	agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"receipt":"result-canary"}`))
	run := func(tool, arguments string) api.Handle {
		h := agent.Ask(tool, arguments)
		approver.Approve(h)
		agent.Await(h.ID).Want(intent.Succeeded)
		return h
	}
	const payment = `{"amount_cents":1,"memo":"argument-canary"}`
	open := agent.Ask("send_payment", `{"amount_cents":2,"memo":"still-open"}`)
	paid := run("send_payment", payment)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{}`))
	kept := run("cancel_order", `{"order_id":"kept-longer"}`)
	r.Stop()
	s := newSweeper(r)
	gone, stays := s.saltOf(paid.ID), s.saltOf(kept.ID)
	s.close()
	if !onDisk(t, r.Dir, gone) {
		t.Fatal("the search does not find the salt that is stored")
	}

	r.YAML = strings.Replace(rig.Shop, "  send_payment:\n", "  send_payment:\n    retention: 100ms\n", 1)
	r.Node = r.Start()
	rig.Eventually(t, "the intent is purged", func() bool { return metricsOf(t, r.Node)[`nodgate_purged_intents_total{method="overwritten"}`] == 1 })
	if onDisk(t, r.Dir, gone) || !onDisk(t, r.Dir, stays) {
		t.Error("the purged intent's salt is still on disk, or its neighbour's is not")
	}

	r.Restart()
	agent, approver = r.Agent("requester", "Ask"), r.Person("approver", "Approve")
	approver.Do(http.MethodGet, "/v1/intents/"+string(paid.ID), nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)
	if left := approver.Intents(""); len(left) != 2 || left[0].ID != open.ID || left[1].ID != kept.ID {
		t.Errorf("what is left is %+v", left)
	}
	steps := 0
	for _, entry := range r.Audit() {
		if entry.Intent == paid.ID {
			steps++
		}
	}
	if again := run("send_payment", payment); steps != 4 || again.ID == paid.ID {
		t.Errorf("the audit log has %d of the purged intent's 4 steps, and the same call is now %s", steps, again.ID)
	}
}
