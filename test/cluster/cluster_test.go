//go:build unix

package cluster_test

import (
	"testing"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	m.Run()
}

func TestShippedFiles(t *testing.T) {
	c := cluster.New(t, rig.Shop)
	m := c.Add(gateway.Services...)
	agent := m[0].Agent("requester", "Ask", "Read")
	agent.Call("get_order", `{"order_id":"A-17"}`).WantText("ok")
	h := agent.Ask("send_payment", `{"amount_cents":1}`)
	m[1].Person("approver", "Approve").Approve(h)
	agent.Await(h.ID).Want(intent.Succeeded)
	if len(m[1].Person("approver", "Approve").Intents("limit=10")) != 1 || len(m[3].Audit()) == 0 {
		t.Error("the intent is not listed and audited")
	}
}
