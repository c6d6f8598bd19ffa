//go:build unix

package durability_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// A forger can write anywhere in NATS.
type forger struct {
	forge.Forger
	js jetstream.JetStream
	t  *testing.T
}

func newForger(t *testing.T, r *rig.Rig) forger {
	f := forge.Beside(r)
	return forger{Forger: f, js: f.State.Store.JetStream, t: t}
}

// approve puts the decision in DECISIONS too.
func (f forger) approve(id intent.ID, model intent.Decision) {
	rig.Must(f.t, f.State.Decisions.AddApproval(f.t.Context(), f.Approve(id, model)))
}

// replay appends the intent's first n events again, byte for byte.
func (f forger) replay(id intent.ID, n int) {
	stream, err := f.js.Stream(f.t.Context(), "INTENTS")
	rig.Must(f.t, err)
	for _, step := range f.Read(id).History[:n] {
		msg, err := stream.GetMsg(f.t.Context(), step.Seq)
		rig.Must(f.t, err)
		_, err = f.js.Publish(f.t.Context(), msg.Subject, msg.Data)
		rig.Must(f.t, err)
	}
}

func TestExecutorTakesNobodysWord(t *testing.T) {
	t.Parallel()
	r, _ := cluster(t, allButExecutor...)
	agent, f := r.Agent("requester"), newForger(t, r)
	ask := func() intent.ID { return agent.Ask("again", to("pay")).ID }
	approve := func() intent.ID { return approved(r.Node, agent, "again", "pay").ID }

	executor := r.Start(gateway.Executor)
	replayedApproval, replayedClaim := approve(), approve()
	ends(r, replayedApproval, intent.Succeeded, 1)
	ends(r, replayedClaim, intent.Succeeded, 1)
	executor.Stop()
	genuine := f.Read(replayedApproval).Decisions[0]
	invented := intent.Decision{Verdict: intent.Approve, By: genuine.By, At: time.Now()}
	f.replay(replayedApproval, 2)
	f.replay(replayedClaim, 3)

	withdrawn := approve()
	agent.Call(api.ToolWithdraw, rig.ByID(withdrawn)).Want(intent.Withdrawn)
	f.replay(withdrawn, 2)

	forgedApproval, forgedClaim, copied := ask(), ask(), ask()
	f.approve(forgedApproval, invented)
	f.approve(copied, genuine)
	f.approve(forgedClaim, invented)
	f.Claim(forgedClaim)

	altered, needsNobody := approve(), ask()
	decision := f.Read(altered).Decisions[0]
	f.Rewrite(altered, func(request *intent.Request) { request.Arguments = []byte(`{"path":"elsewhere"}`) })
	f.approve(altered, decision)
	f.Rewrite(needsNobody, func(request *intent.Request) { request.Terms.Quorum = 0 })

	// This is what deleting a key from the bucket writes. The record might have been a spend.
	deleted := approve()
	_, err := f.js.PublishMsg(t.Context(), &nats.Msg{Subject: "$KV.DECISIONS." + string(deleted), Header: nats.Header{"KV-Operation": {"DEL"}}})
	rig.Must(t, err)

	executor = r.Start(gateway.Executor)
	f.Want(agent, []forge.Ending{
		{Name: "a forged approval", ID: forgedApproval, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "a forged claim", ID: forgedClaim, Status: intent.Failed, Code: intent.CodeBadDecision},
		{Name: "a decision copied from another intent", ID: copied, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "altered arguments", ID: altered, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "altered terms", ID: needsNobody, Status: intent.Refused, Code: intent.CodePolicyChanged},
		{Name: "a log replayed up to the approval", ID: replayedApproval, Status: intent.Unknown, Code: intent.CodeExecutorLost},
		{Name: "a log replayed up to the claim", ID: replayedClaim, Status: intent.Unknown, Code: intent.CodeExecutorLost},
		{Name: "a log replayed without its withdrawal", ID: withdrawn, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "a deleted decision", ID: deleted, Status: intent.Unknown, Code: intent.CodeExecutorLost},
	})
	executor.Stop()
	r.Backend.WantEffects(2)
}
