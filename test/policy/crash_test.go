//go:build unix

package policy_test

import (
	"testing"

	"github.com/nodgate/nodgate/test/forge"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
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
	f := forge.Beside(r)

	agent := requester(r)
	reserve := func(arguments string) intent.ID {
		in, err := f.Get(t.Context(), intent.Ref{Tenant: rig.Tenant, ID: agent.CallWith("capped", arguments, atOnce).Want(intent.Approved).ID})
		rig.Must(t, err)
		charges, err := compiled.Tool("capped").Charges(in.Call)
		rig.Must(t, err)
		rig.Must(t, f.State.Budgets.Reserve(t.Context(), in.Ref(), charges))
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
