//go:build unix

package policy_test

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func halt(r *rig.Rig, tool, subject string) api.Halted {
	return rig.As[api.Halted](admin(r).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: tool, Subject: subject, Reason: "incident"}))
}

func resume(r *rig.Rig, id string) {
	rig.As[api.HaltList](admin(r).Do(http.MethodDelete, "/v1/halts/"+id, nil))
}

func revoke(r *rig.Rig, subject string) api.Revoked {
	return rig.As[api.Revoked](admin(r).Do(http.MethodPost, "/v1/revocations", control.Revocation{Subject: subject, Reason: "left"}))
}

func TestDirectivesAcrossReplicas(t *testing.T) {
	t.Parallel()
	c := newCluster(t, base+"  retried: {<<: *auto, backend: again}\n")
	c.Scene("a halt covers what it names", func(t *testing.T, r *rig.Rig) {
		agent, other := requester(r), r.Agent("other", "Ask")
		earlier := agent.Ask("pay", `{}`)
		byTool, byCaller := halt(r, "pay", ""), halt(r, "", "other")
		rig.Equal(t, halt(r, "pay", "").ID, byTool.ID)
		agent.Call("pay", `{"n":1}`).WantRefusal(intent.CodeHalted, "incident")
		other.Call("read", `{}`).WantRefusal(intent.CodeHalted)
		agent.Call("auto", `{}`).Want(intent.Succeeded)
		approver(r).Approve(earlier)
		agent.Await(earlier.ID).Want(intent.Refused, "halted")

		all := halt(r, "", "")
		resume(r, byCaller.ID)
		agent.Call("read", `{}`).WantRefusal(intent.CodeHalted)
		resume(r, all.ID)
		other.Call("read", `{}`).WantText(`"ok"`)
		r.Backend.WantEffects(1)
		rig.Equal(t, audited(t, r, "halted").Object, byTool.ID)
		rig.Equal(t, audited(t, r, "resumed").Caller, "other")
	})
	c.Scene("halting takes the role, and resuming a person too", func(t *testing.T, r *rig.Rig) {
		approver(r).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Reason: "x"}).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
		admin(r).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "pya", Reason: "x"}).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		monitor := r.User(r.Token("monitor", []string{intent.RoleAdmin}, nil))
		halted := rig.As[api.Halted](monitor.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Reason: "x"}))
		rig.Equal(t, monitor.Do(http.MethodDelete, "/v1/halts/"+halted.ID, nil).Status, http.StatusForbidden)
	})
	for status, want := range map[int]intent.Status{429: intent.Failed, 503: intent.Unknown} {
		c.Scene("a halt lists what is under way, and stops its retries after "+http.StatusText(status), func(t *testing.T, r *rig.Rig) {
			release, agents := make(chan struct{}), c.agents(r, "requester")
			r.Backend.Handle(rig.After(release, rig.Reply(status, "")))
			calls := race(t, agents, 6, "retried", `{"n":#}`, func(int) mcp.Meta { return atOnce })
			r.Backend.AwaitEffects(6)
			rig.Equal(t, len(halt(r, "retried", "").UnderWay), 6)
			close(release)
			for _, call := range calls {
				agents[0].Await(call.ID).Want(want, "halted")
			}
			r.Backend.WantEffects(6)
		})
	}
	c.Scene("whatever is sent after a halt returns was on its list", func(t *testing.T, r *rig.Rig) {
		agents, ended := c.agents(r, "requester"), make(chan []rig.Result, 1)
		go func() { defer close(ended); ended <- race(t, agents, 30, "auto", `{"n":#}`, plain) }()
		r.Backend.AwaitEffects(1)
		listed := halt(r, "", "").UnderWay
		before := len(r.Backend.Effects())
		rig.Equal(t, len(<-ended), 30)
		for _, late := range r.Backend.Effects()[before:] {
			rig.Equal(t, slices.ContainsFunc(listed, func(u api.UnderWay) bool { return u.ID == late.Intent() }), true)
		}
	})
	c.Scene("a revoked approver's vote and grant are void", func(t *testing.T, r *rig.Rig) {
		agent, leaver := requester(r), approver(r)
		asked := agent.Ask("pair", `{}`)
		leaver.Approve(asked)
		rig.As[api.Granted](grant(leaver, "pay", `{}`))
		revoke(r, "approver")
		agent.Await(asked.ID).Want(intent.Refused, "revoked")
		asked = agent.Ask("pay", `{}`)
		rig.Equal(t, leaver.Decide(asked, intent.Approve, "").Status, http.StatusUnauthorized)
		rig.Equal(t, len(second(r).Approve(asked).Decisions), 1)
		rig.Equal(t, audited(t, r, "revoked").Caller, "approver")
	})
	c.Scene("a revoked caller's intents end, and only a later token works", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		asked := agent.Ask("pay", `{}`)
		at := revoke(r, "requester").At
		rig.Equal(t, approver(r).Intent(asked.ID).Status, intent.Refused)
		_, err := agent.Try(t.Context(), "read", `{}`, nil)
		rig.Equal(t, err != nil, true)
		r.Connect(r.Token("requester", []string{"Ask"}, identitytest.Claims{"iat": at.Add(time.Second).Unix()})).Call("auto", `{}`).Want(intent.Succeeded)
	})
}

func TestDirectivesAndBudgetsSurviveARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t, capped)
	leaver := r.Person("leaver").Token
	requester(r).Call("capped", `{"amount":1000}`).Want(intent.Succeeded)
	requester(r).Call("invoice", `{"to":"INV-7"}`).Want(intent.Succeeded)
	rig.As[api.Granted](grant(approver(r), "pay", `{}`))
	resume(r, halt(r, "", "").ID)
	halt(r, "auto", "")
	revoke(r, "leaver")
	r.Restart()
	agent := requester(r)
	agent.Call("auto", `{}`).WantRefusal(intent.CodeHalted)
	agent.Call("capped", `{"amount":1}`).WantRefusal(intent.CodeOverBudget)
	agent.Call("invoice", `{"to":"INV-7","n":1}`).WantRefusal(intent.CodeDuplicate)
	agent.Await(agent.Call("pay", `{}`).ID).Want(intent.Succeeded)
	rig.Equal(t, r.User(leaver).Do(http.MethodGet, "/v1/intents", nil).Status, http.StatusUnauthorized)
}

func TestAReplayedDirectiveChangesNothingAndAForgedOneHalts(t *testing.T) {
	t.Parallel()
	r, log := withDirectiveLog(t)
	write := func(model *jetstream.RawStreamMsg, replacements ...string) {
		data := []byte(strings.NewReplacer(replacements...).Replace(string(model.Data)))
		rig.Equal(t, bytes.Equal(data, model.Data), len(replacements) == 0)
		_, err := log.js.PublishMsg(t.Context(), &nats.Msg{Subject: model.Subject, Data: data, Header: nats.Header{"Nodgate-Signature": {model.Header.Get("Nodgate-Signature")}}})
		rig.Must(t, err)
	}

	agent := requester(r)
	rig.As[api.Granted](grant(approver(r), "pay", `{}`))
	granted := log.latest()
	agent.Await(agent.Call("pay", `{}`).ID).Want(intent.Succeeded)
	lifted := halt(r, "read", "")
	halted := log.latest()
	resume(r, lifted.ID)
	resumed := log.latest()
	standing := halt(r, "auto", "")

	write(granted)
	write(halted)
	rig.Equal(t, haltIDs(r), []string{standing.ID})
	write(granted, `"number":1`, `"number":6`)
	write(resumed, `"number":4`, `"number":6`, lifted.ID, standing.ID)
	rig.Equal(t, haltIDs(r), []string{standing.ID, "gap-6-7"})
	agent.Call("read", `{}`).WantRefusal(intent.CodeHalted, "Directives 6 to 7")
	rig.Contains(t, r.Logs(), "halt=gap-6-7")
	resume(r, "gap-6-7")
	for _, restart := range []bool{false, true} {
		if restart {
			r.Restart()
		}
		rig.Equal(t, rig.As[api.HaltList](admin(r).Do(http.MethodGet, "/v1/halts", nil)).Halts, []control.Halt{standing.Halt})
		agent = requester(r)
		agent.Call("auto", `{}`).WantRefusal(intent.CodeHalted)
		asked := agent.Ask("pay", `{}`)
		agent.CallWith(api.ToolAwait, rig.ByID(asked.ID), mcp.Meta{api.MetaWait: "200ms"}).Want(intent.Pending)
	}
	resume(r, standing.ID)
	agent.Call("auto", `{}`).Want(intent.Succeeded)
	r.Backend.WantEffects(2)
}
