//go:build unix

package durability_test

import (
	"crypto/ed25519"
	"log/slog"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/rig"
)

// A forger can write to NATS, and has no key.
type forger struct {
	*store.Intents
	js jetstream.JetStream
	t  *testing.T
}

func newForger(t *testing.T, r *rig.Rig) forger {
	log := slog.New(slog.DiscardHandler)
	conn, err := store.Dial(config.NATS{URL: r.NATSURL, Replicas: 1}, log)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	s, err := store.Open(t.Context(), conn, log)
	rig.Must(t, err)
	f := forger{t: t}
	f.Intents, err = s.OpenIntents(t.Context())
	rig.Must(t, err)
	t.Cleanup(f.Close)
	f.js, err = jetstream.New(conn.Conn)
	rig.Must(t, err)
	return f
}

func (f forger) append(id intent.ID, step store.Step) *intent.Intent {
	in, err := f.Change(f.t.Context(), intent.Ref{Tenant: rig.Tenant, ID: id}, step)
	rig.Must(f.t, err)
	return in
}

func (f forger) read(id intent.ID) *intent.Intent {
	return f.append(id, func(*intent.Intent) (*intent.Event, error) { return nil, nil })
}

// approve stores a decision like the model in both places. Without the model's signature it has the forger's own.
func (f forger) approve(id intent.ID, model intent.Decision) {
	f.append(id, func(in *intent.Intent) (*intent.Event, error) {
		d := model
		d.Digest = in.Digest
		event, err := in.Decide(d, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		rig.Must(f.t, err)
		if model.Signature != nil {
			event.Decision.Signature = model.Signature
		}
		return event, f.StoreApproval(f.t.Context(), *event.Decision)
	})
}

// replay appends the intent's first n events again, byte for byte.
func (f forger) replay(id intent.ID, n int) {
	stream, err := f.js.Stream(f.t.Context(), "INTENTS")
	rig.Must(f.t, err)
	for _, step := range f.read(id).History[:n] {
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
	genuine := f.read(replayedApproval).Decisions[0]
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
	f.append(forgedClaim, func(in *intent.Intent) (*intent.Event, error) {
		now := time.Now()
		return in.Claim(intent.Claim{ID: "forged", Executor: "forged", SendBy: now, RetryUntil: now.Add(time.Hour), Idempotent: true}, now)
	})

	rewrite := func(id intent.ID, change func(*intent.Request)) {
		f.append(id, func(in *intent.Intent) (*intent.Event, error) {
			request := in.Request
			change(&request)
			return intent.Ask(id, request, in.AskedAt), nil
		})
	}
	altered, needsNobody := approve(), ask()
	decision := f.read(altered).Decisions[0]
	rewrite(altered, func(request *intent.Request) { request.Arguments = []byte(`{"path":"elsewhere"}`) })
	f.approve(altered, decision)
	rewrite(needsNobody, func(request *intent.Request) { request.Terms.Quorum = 0 })

	// This is what deleting a key from the bucket writes. The record might have been a spend.
	deleted := approve()
	_, err := f.js.PublishMsg(t.Context(), &nats.Msg{Subject: "$KV.DECISIONS." + string(deleted), Header: nats.Header{"KV-Operation": {"DEL"}}})
	rig.Must(t, err)

	executor = r.Start(gateway.Executor)
	for _, want := range []struct {
		name   string
		id     intent.ID
		status intent.Status
		code   intent.Code
	}{
		{"a forged approval", forgedApproval, intent.Refused, intent.CodeBadDecision},
		{"a forged claim", forgedClaim, intent.Failed, intent.CodeBadDecision},
		{"a decision copied from another intent", copied, intent.Refused, intent.CodeBadDecision},
		{"altered arguments", altered, intent.Refused, intent.CodeBadDecision},
		{"altered terms", needsNobody, intent.Refused, intent.CodePolicyChanged},
		{"a log replayed up to the approval", replayedApproval, intent.Unknown, intent.CodeExecutorLost},
		{"a log replayed up to the claim", replayedClaim, intent.Unknown, intent.CodeExecutorLost},
		{"a log replayed without its withdrawal", withdrawn, intent.Refused, intent.CodeBadDecision},
		{"a deleted decision", deleted, intent.Unknown, intent.CodeExecutorLost},
	} {
		if ended := agent.Await(want.id); ended.Status != want.status || f.read(want.id).Outcome.Code != want.code {
			t.Errorf("%s is %s, want %s with %s: %s", want.name, ended.Status, want.status, want.code, ended.Text)
		}
	}
	executor.Stop()
	r.Backend.WantEffects(2)
}
