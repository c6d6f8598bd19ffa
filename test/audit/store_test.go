package audit_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/forge"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/services/audit"
	"github.com/nodgate/nodgate/test/rig"
)

// shared starts everything on a NATS server that the test can reach too.
func shared(t *testing.T) (*rig.Rig, jetstream.JetStream) {
	t.Parallel()
	r := rig.Prepare(t, tools)
	r.StartNATS()
	r.Node = r.Start()
	conn, err := nats.Connect(r.NATSURL)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	rig.Must(t, err)
	return r, js
}

func stream(t *testing.T, js jetstream.JetStream, name string) jetstream.Stream {
	s, err := js.Stream(t.Context(), name)
	rig.Must(t, err)
	return s
}

func TestReplicasWriteOneLog(t *testing.T) {
	r, _ := shared(t)
	const rounds = 6
	rival, a := r.Start(gateway.Audit), auditorAt(t, r.Node)
	var checkpoints string
	for round := range rounds {
		pay(r.Node, fmt.Sprintf(`{"amount":%d}`, round))
		checkpoints += auditorAt(t, rival).run("checkpoint", "--json")
		rival.Stop()
		rival = r.Start(gateway.Audit)
	}
	export := a.verified("--since", a.save(checkpoints))
	for _, event := range []string{"requested", "decided", "claimed", "answered"} {
		rig.Equal(t, strings.Count(export, `"event":"`+event+`"`), rounds)
	}
}

func TestAReceiptOutlivesTheArguments(t *testing.T) {
	r, js := shared(t)
	a, paid := auditorAt(t, r.Node), pay(r.Node, `{"memo":"canary"}`)
	a.run("checkpoint")
	rig.Must(t, stream(t, js, "INTENTS").Purge(t.Context(), jetstream.WithPurgeSubject("nodgate.intent.>")))
	evidence := a.run("receipt", string(paid.ID), "--evidence")
	rig.Contains(t, evidence, "quorum: 1")
	rig.Lacks(t, evidence, "canary")
	a.run("verify", "--key", a.run("key"), a.save(evidence), "--arguments", `{"memo":"canary"}`)
}

func TestAHeadThatDoesNotVerifyIsNotExtended(t *testing.T) {
	r, js := shared(t)
	pay(r.Node, `{}`)
	r.Audit()
	log := stream(t, js, "AUDIT")
	// A genuine batch, out of its place.
	old, err := log.GetMsg(t.Context(), 1)
	rig.Must(t, err)
	replayed, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: old.Subject, Data: old.Data, Header: nats.Header{"Nodgate-Signature": old.Header["Nodgate-Signature"]}})
	rig.Must(t, err)

	knock(r.Node)
	rig.Eventually(t, "the auditor complains", func() bool { return strings.Contains(r.Logs(), "is not signed by an audit key") })
	_, err = r.TryStart(gateway.Audit)
	rig.Contains(t, fmt.Sprint(err), "is not signed by an audit key")
	info, err := log.Info(t.Context())
	rig.Must(t, err)
	rig.Equal(t, info.State.LastSeq, replayed.Sequence)
}

func TestEditedEntriesAreNeverSigned(t *testing.T) {
	r, js := shared(t)
	paid := pay(r.Node, `{}`)
	r.Audit()
	pay(r.Node, `{"amount":1}`)
	r.Stop()

	log, edited := stream(t, js, "AUDIT"), false
	var batches []*nats.Msg
	for seq := range log.CachedInfo().State.LastSeq {
		msg, err := log.GetMsg(t.Context(), seq+1)
		rig.Must(t, err)
		// The batch disowns the intent, so a search that trusts it finds less.
		if !edited && bytes.Contains(msg.Data, []byte(`"approver"`)) {
			msg.Data, edited = bytes.ReplaceAll(msg.Data, []byte(paid.ID), bytes.Repeat([]byte("a"), len(paid.ID))), true
		}
		batches = append(batches, &nats.Msg{Subject: msg.Subject, Data: msg.Data, Header: nats.Header{"Nodgate-Signature": msg.Header["Nodgate-Signature"]}})
	}
	rig.Must(t, js.DeleteStream(t.Context(), "AUDIT"))
	_, err := js.CreateStream(t.Context(), log.CachedInfo().Config)
	rig.Must(t, err)
	for _, batch := range batches {
		_, err := js.PublishMsg(t.Context(), batch)
		rig.Must(t, err)
	}

	a := auditorAt(t, r.Start())
	a.fails("was changed in the store", "export")
	a.fails("was changed in the store", "receipt", string(paid.ID))
}

func TestANewOriginNamesTheOld(t *testing.T) {
	r, _ := shared(t)
	a := auditorAt(t, r.Node)
	asked := r.Agent("requester").Ask("pay", `{}`)
	last := a.run("checkpoint")
	r.Stop()

	s := forge.Beside(r).State
	origin, err := audit.OpenOrigin(t.Context(), s.Audit, maintenance.AuditKeys(s))
	rig.Must(t, err)

	r.Node = r.Start()
	a = auditorAt(t, r.Node)
	r.Person("approver", "Approve").Approve(asked)
	export, key := a.verified(), a.run("key")
	rig.Contains(t, export, origin, `{"index":0,"id":"origin"`, strings.ReplaceAll(last, "\n", `\n`))
	a.fails("restored from a backup", "verify", "--key", key, "--since", a.save(last), a.save(export))
	a.run("verify", "--key", key, "--since", a.save(last), a.save(a.run("export", "--origin", strings.Fields(last)[0])))
	rig.Contains(t, a.run("verify", "--key", key, a.save(a.run("receipt", string(asked.ID))), "--arguments", "{}"), "requested", "decided")
}
