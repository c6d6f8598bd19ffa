package ops_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const order = `{"order_id":"1"}`

func TestAFullStoreRefusesNewWorkEndsTheOldAndRecovers(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*rig.Rig){
		"admission.max_bytes": func(r *rig.Rig) { r.YAML += "admission: {max_bytes: 2MiB}\n" },
		// NATS enforces this one, so an intent that was let in without room could not end.
		"the account's limit": func(r *rig.Rig) {
			rig.Must(r.T, r.StartNATS().GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{
				"": {MaxStore: 2 << 20, MaxMemory: -1, MaxStreams: -1, MaxConsumers: -1},
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.Prepare(t, rig.Shop)
			prepare(r)
			r.Node = r.Start()
			r.Backend.Handle(rig.Reply(http.StatusOK, `"`+strings.Repeat("r", 65000)+`"`))
			agent, approver := r.Agent("requester", "Ask", "Read"), r.Person("approver", "Approve")
			payment := func(n int) string {
				return fmt.Sprintf(`{"amount_cents":%d,"memo":"%s"}`, n, strings.Repeat("m", 60000))
			}

			var accepted []api.Handle
			for {
				result := agent.Call("send_payment", payment(len(accepted)))
				if result.Status != intent.Pending {
					result.WantRefusal(intent.CodeStoreFull, "nearly full")
					break
				}
				accepted = append(accepted, result.Handle)
			}
			if len(accepted) < 8 {
				t.Fatalf("only %d calls fitted", len(accepted))
			}
			if again := agent.Ask("send_payment", payment(0)); again.ID != accepted[0].ID {
				t.Error("a call that was accepted cannot be joined")
			}
			for _, h := range accepted {
				approver.Approve(h)
			}
			for _, h := range accepted {
				agent.Await(h.ID).Want(intent.Succeeded, "rrrr")
			}
			r.Backend.WantEffects(len(accepted))

			r.YAML += "retention: 100ms\n"
			cfg, err := config.Load(r.ConfigFile())
			rig.Must(t, err)
			rig.Must(t, r.Gateway.Reload(cfg))
			rig.Eventually(t, "retention has made room", func() bool { return metricsOf(t, r.Node)["nodgate_store_used_bytes"] < 1<<20 })
			rig.Eventually(t, "calls are accepted", func() bool { return agent.Call("send_payment", payment(-1)).Status == intent.Pending })
			audited := map[intent.ID]bool{}
			for _, entry := range r.Audit() {
				if entry.Status == intent.Succeeded {
					audited[entry.Intent] = true
				}
			}
			if len(audited) != len(accepted) {
				t.Errorf("%d of %d outcomes were audited", len(audited), len(accepted))
			}
		})
	}
}

func TestAFullDiskRefusesGatedAndUngatedCalls(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop+"admission: {reserve_bytes: 1000TiB}\n")
	agent := r.Agent("requester", "Ask", "Read")
	agent.Call("cancel_order", order).WantRefusal(intent.CodeStoreFull)
	agent.Call("get_order", order).WantRefusal(intent.CodeStoreFull)
	wantMetrics(t, scrape{"nodgate_admitting": 0}, r.Node)
	if len(r.Backend.Requests()) > 0 || !strings.Contains(r.Logs(), "the disk") {
		t.Error("the backend was called, or the log does not name the limit")
	}
}

func TestWithoutAuditNothingNewStarts(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, rig.Shop+"admission: {audit_lag: 300ms}\n")
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver, gateway.Executor)
	agent := r.Agent("requester", "Ask", "Read")
	accepted := agent.Ask("cancel_order", order)
	rig.Eventually(t, "calls are refused", func() bool { return agent.Call("get_order", order).Refusal.Code == intent.CodeAuditBehind })
	agent.Call("send_payment", `{"amount_cents":1}`).WantRefusal(intent.CodeAuditBehind, "audit log")
	if m := metricsOf(t, r.Node); m["nodgate_audit_lag_seconds"] < 0.3 || m["nodgate_audit_lag_records"] < 1 {
		t.Errorf("the lag does not show: %v", m)
	}
	r.Person("approver", "Approve").Approve(accepted)
	agent.Await(accepted.ID).Want(intent.Succeeded)

	r.Start(gateway.Audit)
	rig.Eventually(t, "calls are accepted", func() bool { return agent.Call("send_payment", `{"amount_cents":1}`).Status == intent.Pending })
}
