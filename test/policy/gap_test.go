//go:build unix

package policy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func haltIDs(r *rig.Rig) (ids []string) {
	for _, h := range rig.As[api.HaltList](admin(r).Do(http.MethodGet, "/v1/halts", nil)).Halts {
		ids = append(ids, h.ID)
	}
	return ids
}

// An directiveLog is the directives of a rig on an external server.
type directiveLog struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	t      *testing.T
}

func withDirectiveLog(t *testing.T) (*rig.Rig, directiveLog) {
	r := rig.Prepare(t, base)
	r.StartNATS()
	r.Node = r.Start()
	conn, err := nats.Connect(r.NATSURL)
	rig.Must(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	rig.Must(t, err)
	stream, err := js.Stream(t.Context(), "INTENTS")
	rig.Must(t, err)
	return r, directiveLog{js: js, stream: stream, t: t}
}

func (l directiveLog) latest() *jetstream.RawStreamMsg {
	msg, err := l.stream.GetLastMsgForSubject(l.t.Context(), "nodgate.control.*")
	rig.Must(l.t, err)
	return msg
}

func (l directiveLog) lose(directive *jetstream.RawStreamMsg) {
	rig.Must(l.t, l.stream.DeleteMsg(l.t.Context(), directive.Sequence))
}

func TestAMissingDirectiveHaltsTheTenantAndLaterOnesApply(t *testing.T) {
	t.Parallel()
	r, log := withDirectiveLog(t)
	leaver := r.Person("leaver").Token
	rig.As[api.Granted](grant(approver(r), "pay", `{}`))
	halt(r, "pair", "")
	lost := log.latest()
	later := halt(r, "auto", "")
	revoke(r, "leaver")
	log.lose(lost)
	r.Restart()

	rig.Equal(t, haltIDs(r), []string{"gap-2", later.ID})
	requester(r).Call("read", `{}`).WantRefusal(intent.CodeHalted, "Directive 2", "audit log", "resume gap-2")
	rig.Contains(t, r.Logs(), "halt=gap-2", "tenant="+rig.Tenant)
	rig.Equal(t, r.User(leaver).Do(http.MethodGet, "/v1/intents", nil).Status, http.StatusUnauthorized)

	redone := halt(r, "", "")
	resume(r, "gap-2")
	rig.Equal(t, haltIDs(r), []string{later.ID, redone.ID})
	resume(r, redone.ID)
	r.Restart()
	rig.Equal(t, haltIDs(r), []string{later.ID})
	rig.Equal(t, strings.Count(r.Logs(), "halt=gap-2"), 1)
	// The grant is void, so this is the call's first vote.
	rig.Equal(t, len(approver(r).Approve(requester(r).Ask("pay", `{}`)).Decisions), 1)
}

func TestAReplicaThatSawTheLostDirectiveStillHaltsAndResumes(t *testing.T) {
	t.Parallel()
	r, log := withDirectiveLog(t)
	halt(r, "pair", "")
	log.lose(log.latest())
	halt(r, "auto", "")
	late := r.Start().Agent("requester", "Ask")
	late.Call("pay", `{}`).WantRefusal(intent.CodeHalted, "resume gap-1")
	for _, future := range []string{"gap-3", "gap-1-3", "gap-all-1"} {
		admin(r).Do(http.MethodDelete, "/v1/halts/"+future, nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)
	}
	resume(r, "gap-1")
	rig.Eventually(t, "the later replica serves", func() bool { return late.Call("pay", `{}`).Refusal.Code == "" })
}

func TestAGapInTheDirectivesForEveryTenantHaltsEach(t *testing.T) {
	t.Parallel()
	r, log := withDirectiveLog(t)
	resume(r, halt(r, "", "").ID)
	_, err := log.js.Publish(t.Context(), "nodgate.control."+intent.Hash("tenant", "")[:24], []byte("damaged"))
	rig.Must(t, err)
	rig.Eventually(t, "the halt", func() bool { return len(haltIDs(r)) == 1 })
	resume(r, "gap-all-1")
	r.Restart()
	requester(r).Call("read", `{}`).WantText(`"ok"`)
	r.Tenant = rig.OtherTenant
	requester(r).Call("read", `{}`).WantRefusal(intent.CodeHalted, "for every tenant", "resume gap-all-1")
}
