//go:build unix

package cluster_test

import (
	"fmt"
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
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

// An intruder has the mcp service's NATS credentials.
type intruder struct {
	forge.Forger
	conn *store.Conn
	t    *testing.T
}

func TestTheMCPCredentialsRunNothing(t *testing.T) {
	t.Parallel()
	c := cluster.New(t, bank)
	members := c.Add(gateway.MCP, gateway.Approver, gateway.Executor)
	agent, desk, executor := members[0].Agent("requester"), approver(members[1]), members[2]
	conn := c.Dial(gateway.MCP)
	i := intruder{Forger: forge.New(t, conn, c.Home(gateway.MCP)), conn: conn, t: t}

	// This one needs no person, so only its spent record stands in the way of a second effect.
	spent := agent.Await(agent.Call("auto", fresh()).ID).Want(intent.Succeeded).ID
	i.triesToUnspend(c, spent)
	executor.Stop()
	i.Rewrite(spent, func(*intent.Request) {})

	altered := agent.Ask("pay", fresh())
	desk.Approve(altered)
	genuine := i.Read(altered.ID).Decisions[0]
	i.Rewrite(altered.ID, func(request *intent.Request) { request.Arguments = []byte(`{"n":-1}`) })
	i.Approve(altered.ID, genuine)

	forgedApproval, forgedClaim, copied := agent.Ask("pay", fresh()).ID, agent.Ask("pay", fresh()).ID, agent.Ask("pay", fresh()).ID
	invented := intent.Decision{Verdict: intent.Approve, By: genuine.By, At: time.Now()}
	i.Approve(copied, genuine)
	i.Approve(forgedApproval, invented)
	i.Approve(forgedClaim, invented)
	i.Claim(forgedClaim)

	cluster.Start(executor)
	i.Want(agent, []forge.Ending{
		{Name: "a forged approval", ID: forgedApproval, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "a forged claim", ID: forgedClaim, Status: intent.Failed, Code: intent.CodeBadDecision},
		{Name: "a copied decision", ID: copied, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "altered arguments", ID: altered.ID, Status: intent.Refused, Code: intent.CodeBadDecision},
		{Name: "a spent intent, begun again", ID: spent, Status: intent.Unknown, Code: intent.CodeExecutorLost},
	})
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
	rig.Contains(i.t, fmt.Sprint(i.conn.LastError()), "Permissions Violation", subject)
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
	rig.Eventually(t, "a reply lands in DECISIONS", func() bool { return ends()["KV_DECISIONS"] > before["KV_DECISIONS"] })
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
		gateway.MCP: "call.key data.key decision.pub", gateway.Approver: "account.pub data.key decision.key decision.pub",
		gateway.Executor: "account.key data.key decision.pub", gateway.Audit: "audit.1.key decision.pub", cluster.Provisioner: "decision.pub",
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
	rig.Contains(t, refused(t, c.Command(gateway.MCP, "credentials", "keys")), "already exists")
	rig.Contains(t, refused(t, c.Command(gateway.MCP, "credentials", "--nats-hosts", "tls://nats:4222")), "leave out any scheme and port")
}
