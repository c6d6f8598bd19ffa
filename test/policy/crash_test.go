//go:build unix

package policy_test

import (
	"log/slog"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/rig"
)

func TestACrashKeepsItsReservationUntilSettled(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, capped)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver)
	executor, agent := r.Spawn(gateway.Executor), requester(r)
	r.Backend.Handle(rig.After(nil, ok), ok)
	lost := agent.CallWith("capped", `{"amount":1000}`, atOnce)
	r.Backend.AwaitEffects(1)
	executor.Kill()
	r.Start(gateway.Executor)
	agent.Await(lost.ID).Want(intent.Unknown)
	agent.Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
	rig.As[api.Intent](approver(r).Resolve(lost.ID, intent.Failed, "looked"))
	agent.Call("capped", `{"amount":1000,"n":2}`).Want(intent.Succeeded)
	agent.Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
}

// No signal can be aimed between a reservation and the spend, so this writes what a crash there leaves.
func TestAReservationLeftBehindCountsOnceOrIsReleased(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, capped)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(t, err)
	compiled, err := policy.Compile(cfg)
	rig.Must(t, err)
	log := slog.New(slog.DiscardHandler)
	conn, err := store.Dial(*cfg.NATS, log)
	rig.Must(t, err)
	defer conn.Close()
	s, err := store.Open(t.Context(), conn, log)
	rig.Must(t, err)
	intents, err := s.OpenIntents(t.Context())
	rig.Must(t, err)
	defer intents.Close()

	agent := requester(r)
	reserve := func(arguments string) intent.ID {
		in, err := intents.Get(t.Context(), intent.Ref{Tenant: rig.Tenant, ID: agent.CallWith("capped", arguments, atOnce).Want(intent.Approved).ID})
		rig.Must(t, err)
		charges, err := compiled.Tool("capped").Charges(in.Call)
		rig.Must(t, err)
		rig.Must(t, intents.Charge(t.Context(), in.Ref(), charges))
		return in.ID
	}
	kept, abandoned := reserve(`{"amount":600}`), reserve(`{"amount":400}`)
	agent.Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
	agent.Call(api.ToolWithdraw, rig.ByID(abandoned)).Want(intent.Withdrawn)
	r.Start(gateway.Executor)
	agent.Await(kept).Want(intent.Succeeded)
	agent.Call("capped", `{"amount":400,"n":2}`).Want(intent.Succeeded)
	agent.Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
}
