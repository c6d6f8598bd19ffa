// Package blackbox_test checks the product's promises through MCP and the HTTP API.
package blackbox_test

import (
	"slices"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestApprovedCallRunsOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop)
	agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")

	asked := agent.Ask("send_payment", `{"memo":"rent", "amount_cents":9007199254740993}`)
	r.Backend.WantEffects(0)
	approver.Approve(asked)
	ended := agent.Await(asked.ID).Want(intent.Succeeded, `{"ok":true}`)

	if got, want := r.Backend.WantEffects(1)[0].Body, `{"amount_cents":9007199254740993,"memo":"rent"}`; got != want {
		t.Errorf("the backend got %s, want %s", got, want)
	}
	var statuses []intent.Status
	entries := r.Audit()
	for _, entry := range entries {
		statuses = append(statuses, entry.Status)
	}
	if want := []intent.Status{intent.Pending, intent.Approved, intent.Running, intent.Succeeded}; !slices.Equal(statuses, want) {
		t.Fatalf("audit has %v, want %v", statuses, want)
	}
	if ended.AuditID != entries[3].ID {
		t.Errorf("audit_id is %q, want %q", ended.AuditID, entries[3].ID)
	}
}
