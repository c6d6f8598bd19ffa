//go:build unix

package cluster_test

import (
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/cluster"
	"github.com/nodgate/nodgate/test/rig"
)

// An intruder has the mcp service's NATS credentials.
type intruder struct {
	*store.Intents
	conn *store.Conn
	t    *testing.T
}

func (i intruder) append(id intent.ID, step store.Step) *intent.Intent {
	in, err := i.Change(i.t.Context(), intent.Ref{Tenant: rig.Tenant, ID: id}, step)
	rig.Must(i.t, err)
	return in
}

func (i intruder) read(id intent.ID) *intent.Intent {
	return i.append(id, func(*intent.Intent) (*intent.Event, error) { return nil, nil })
}

// approve appends a decision like the model. Without the model's signature it has the intruder's own.
func (i intruder) approve(id intent.ID, model intent.Decision) {
	i.append(id, func(in *intent.Intent) (*intent.Event, error) {
		model.Digest = in.Digest
		event, err := in.Decide(model, ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
		if err == nil && model.Signature != nil {
			event.Decision.Signature = model.Signature
		}
		return event, err
	})
}

// restart begins an intent again, with what change makes of its request.
func (i intruder) restart(id intent.ID, change func(*intent.Request)) {
	i.append(id, func(in *intent.Intent) (*intent.Event, error) {
		request := in.Request
		change(&request)
		return intent.Ask(id, request, in.AskedAt), nil
	})
}

func TestTheMCPCredentialsRunNothing(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, bank)
	members := c.Add(gateway.MCP, gateway.Approver, gateway.Executor)
	agent, desk, executor := members[0].Agent("requester"), approver(members[1]), members[2]
	i := intruder{conn: c.Dial(gateway.MCP), t: t}
	s, err := store.Open(t.Context(), i.conn, slog.New(slog.DiscardHandler))
	rig.Must(t, err)
	i.Intents, err = s.OpenIntents(t.Context())
	rig.Must(t, err)
	defer i.Close()

	// This one needs no person, so only its spent record stands in the way of a second effect.
	spent := agent.Await(agent.Call("auto", fresh()).ID).Want(intent.Succeeded).ID
	i.triesToUnspend(c, spent)
	executor.Stop()
	i.restart(spent, func(*intent.Request) {})

	altered := agent.Ask("pay", fresh())
	desk.Approve(altered)
	genuine := i.read(altered.ID).Decisions[0]
	i.restart(altered.ID, func(request *intent.Request) { request.Arguments = []byte(`{"n":-1}`) })
	i.approve(altered.ID, genuine)

	forgedApproval, forgedClaim, copied := agent.Ask("pay", fresh()).ID, agent.Ask("pay", fresh()).ID, agent.Ask("pay", fresh()).ID
	invented := intent.Decision{Verdict: intent.Approve, By: genuine.By, At: time.Now()}
	i.approve(copied, genuine)
	i.approve(forgedApproval, invented)
	i.approve(forgedClaim, invented)
	i.append(forgedClaim, func(in *intent.Intent) (*intent.Event, error) {
		now := time.Now()
		return in.Claim(intent.Claim{ID: "forged", Executor: "forged", SendBy: now, RetryUntil: now.Add(time.Hour), Idempotent: true}, now)
	})

	cluster.Start(executor)
	for _, want := range []struct {
		name   string
		id     intent.ID
		status intent.Status
		code   intent.Code
	}{
		{"a forged approval", forgedApproval, intent.Refused, intent.CodeBadDecision},
		{"a forged claim", forgedClaim, intent.Failed, intent.CodeBadDecision},
		{"a copied decision", copied, intent.Refused, intent.CodeBadDecision},
		{"altered arguments", altered.ID, intent.Refused, intent.CodeBadDecision},
		{"a spent intent, begun again", spent, intent.Unknown, intent.CodeExecutorLost},
	} {
		if ended := agent.Await(want.id); ended.Status != want.status || i.read(want.id).Outcome.Code != want.code {
			t.Errorf("%s is %s, want %s with %s: %s", want.name, ended.Status, want.status, want.code, ended.Text)
		}
	}
	i.triesTheExecutor()
	executor.Stop()
	c.Backend.WantEffects(1)
}

func (i intruder) triesTheExecutor() {
	for _, subject := range []string{"nodgate.relay.call", "nodgate.relay.preview"} {
		// Listening in would show other callers' requests, and let it answer them.
		_, err := i.conn.QueueSubscribeSync(subject, "executors")
		rig.Must(i.t, err)
		i.wantDenied(subject)
	}
}

func (i intruder) wantDenied(subject string) {
	i.t.Helper()
	rig.Must(i.t, i.conn.FlushTimeout(rig.Patience))
	contains(i.t, fmt.Sprint(i.conn.LastError()), "Permissions Violation", subject)
}

// triesToUnspend takes every way to the streams that are not the mcp service's to write.
func (i intruder) triesToUnspend(c *cluster.Cluster, id intent.ID) {
	t, js := i.t, c.JetStream()
	targets := map[string]string{
		"KV_DECISIONS": "$KV.DECISIONS." + string(id), "LEDGER": "nodgate.ledger.account.x",
		"AUDIT": "nodgate.audit.log", "KV_CHANNELS": "$KV.CHANNELS.x.y",
	}
	ends := func() map[string]uint64 {
		last := map[string]uint64{}
		for name := range targets {
			stream, err := js.Stream(t.Context(), name)
			rig.Must(t, err)
			last[name] = stream.CachedInfo().State.LastSeq
		}
		return last
	}
	before := ends()

	// An empty object is an unspent record. It is stored where mcp may write, to be delivered from there.
	_, err := i.conn.Request("nodgate.notes.bait", []byte(`{}`), rig.Patience)
	rig.Must(t, err)
	const fetchBait = `{"last_by_subj":"nodgate.notes.bait"}`
	consumer := func(name, more string) {
		reply, err := i.conn.Request("STORE.API.CONSUMER.CREATE.INTENTS."+name, fmt.Appendf(nil,
			`{"stream_name":"INTENTS","config":{"name":%q,"filter_subject":"nodgate.notes.bait","ack_policy":"none","inactive_threshold":60000000000%s}}`, name, more), rig.Patience)
		if rig.Must(t, err); strings.Contains(string(reply.Data), `"error"`) {
			t.Fatalf("no consumer: %s", reply.Data)
		}
	}
	for name, target := range targets {
		rig.Must(t, i.conn.Publish(target, []byte(`{}`)))
		i.wantDenied(target)
		for _, verb := range []string{"PURGE", "DELETE", "UPDATE", "MSG.DELETE"} {
			rig.Must(t, i.conn.Publish("STORE.API.STREAM."+verb+"."+name, nil))
			i.wantDenied(verb + "." + name)
		}
		consumer("push"+name, fmt.Sprintf(`,"deliver_subject":%q`, target))
		consumer("pull"+name, "")
		for _, reply := range []string{target, "STORE.API.STREAM.PURGE." + name} {
			for subject, body := range map[string]string{
				"STORE.API.DIRECT.GET.INTENTS": fetchBait, "STORE.API.STREAM.MSG.GET.INTENTS": fetchBait,
				"STORE.API.CONSUMER.MSG.NEXT.INTENTS.pull" + name: "1", "nodgate.notes.other": `{}`, "nodgate.relay.call": `{}`,
			} {
				rig.Must(t, i.conn.PublishMsg(&nats.Msg{Subject: subject, Reply: reply, Data: []byte(body)}))
			}
		}
	}
	rig.Must(t, i.conn.FlushTimeout(rig.Patience))

	// Within the streams' own account the same request does land, and shows that the others have had their time.
	rig.Must(t, js.Conn().PublishRequest("$JS.API.DIRECT.GET.INTENTS", "$KV.DECISIONS.control", []byte(fetchBait)))
	want := maps.Clone(before)
	want["KV_DECISIONS"]++
	eventually(t, "a reply lands in DECISIONS", func() bool { return ends()["KV_DECISIONS"] > before["KV_DECISIONS"] })
	for name := range targets {
		push, err := js.PushConsumer(t.Context(), "INTENTS", "push"+name)
		if rig.Must(t, err); push.CachedInfo().Delivered != (jetstream.SequenceInfo{Stream: push.CachedInfo().Delivered.Stream}) {
			t.Errorf("a push consumer delivered to %s", name)
		}
	}
	if diff := cmp.Diff(want, ends()); diff != "" {
		t.Errorf("the mcp user wrote to a stream (-want +got):\n%s", diff)
	}
}

func TestEachHolderGetsOnlyItsOwnSecrets(t *testing.T) {
	t.Parallel()
	c := cluster.Prepare(t, bank)
	for service, own := range map[gateway.Service]string{
		gateway.MCP: "call.key decision.pub", gateway.Approver: "decision.key decision.pub", gateway.Executor: "decision.pub",
		gateway.Audit: "audit.1.key audit.1.pub decision.pub", cluster.Provisioner: "decision.pub",
	} {
		files, err := os.ReadDir(filepath.Join(c.Home(service), "keys"))
		rig.Must(t, err)
		var names []string
		for _, file := range files {
			names = append(names, file.Name())
		}
		if got, want := strings.Join(names, " "), own+" nats-ca.pem nats.nk"; got != want {
			t.Errorf("%s has %s, want %s", service, got, want)
		}
	}
	contains(t, refused(t, c.Command(gateway.MCP, "credentials", "keys")), "already exists")
	contains(t, refused(t, c.Command(gateway.MCP, "credentials", "--nats-hosts", "tls://nats:4222")), "leave out any scheme and port")
}
