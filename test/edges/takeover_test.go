//go:build unix

package edges_test

import (
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

func TestATakeoverTrustsNoRecordThatMayHaveExpired(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, plain)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver)
	agent, f := r.Agent("requester"), forge.Beside(r)
	change := func(id intent.ID, step intents.Step) {
		_, err := f.Change(t.Context(), intent.Ref{Tenant: rig.Tenant, ID: id}, step)
		rig.Must(t, err)
	}
	// claimed leaves what an executor does that stops for so long, with nothing in DECISIONS.
	claimed := func(n int, ago time.Duration) intent.ID {
		id, then := agent.Call("auto", numbered(n)).ID, time.Now().Add(-ago)
		change(id, func(in *intent.Intent) (*intent.Event, error) { return intent.Ask(id, in.Request, then), nil })
		change(id, func(in *intent.Intent) (*intent.Event, error) {
			return in.Claim(intent.Claim{ID: "stopped", Executor: "stopped", SendBy: then, RetryUntil: then}, then)
		})
		return id
	}
	// A store whose clock has jumped drops a record early.
	early := agent.CallWith("gated", `{}`, atOnce)
	r.Person("approver", "Approve").Approve(early.Handle)
	f.Claim(early.ID)
	r.Stop() // The approver service would expire what is dated back below.
	r.Node = r.Start(gateway.MCP)
	agent = r.Agent("requester")
	js := f.State.Store.JetStream
	decisions, err := js.Stream(t.Context(), "KV_DECISIONS")
	rig.Must(t, err)
	kept := decisions.CachedInfo().Config
	rig.Must(t, js.DeleteStream(t.Context(), kept.Name))
	_, err = js.CreateStream(t.Context(), kept)
	rig.Must(t, err)

	const day = 24 * time.Hour
	recent, old, voided := claimed(1, day), claimed(2, 10*day), claimed(3, 10*day)
	// A takeover that found nothing has refused, and then stopped too.
	none, err := f.State.Decisions.Authority(t.Context(), &intent.Intent{ID: voided})
	rig.Must(t, err)
	_, err = f.State.Decisions.Spend(t.Context(), none, intent.Spend{Claim: "second", At: time.Now(), Void: true})
	rig.Must(t, err)

	r.Start(gateway.Executor)
	f.Want(agent, []forge.Ending{
		{Name: "a claim whose spend would still be stored", ID: recent, Status: intent.Failed, Code: intent.CodeTooLate},
		{Name: "a claim older than its record", ID: old, Status: intent.Unknown, Code: intent.CodeExecutorLost},
		{Name: "such a claim after a void spend", ID: voided, Status: intent.Unknown, Code: intent.CodeExecutorLost},
		{Name: "a claim whose approvals are gone", ID: early.ID, Status: intent.Unknown, Code: intent.CodeExecutorLost},
	})
	r.Backend.WantEffects(0)
}
