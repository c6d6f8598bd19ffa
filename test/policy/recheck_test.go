//go:build unix

package policy_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func order(status, balance, etag string) http.HandlerFunc {
	return rig.Reply(200, `{"status":"`+status+`","cents":12000,"balance":`+balance+`,"private":1}`, "ETag", etag)
}

func TestPreviewAndReconcile(t *testing.T) {
	t.Parallel()
	r := rig.New(t, base+`
  cancel:
    <<: *pay
    summary: "Cancel {args.to}, {money(preview.cents, 'EUR')}"
    preview: {request: "GET /orders/{args.to}", fields: [status, cents], show: [balance], if_match: true}
    approval: {roles: [Approve], rules: [{when: preview.status != "open", refuse: It is not open.}]}
  traced:
    <<: *auto
    reconcile: {request: "GET /payments/{intent.id}", succeeded: body.state == "paid", failed: body.state != "paid"}
`)
	const a17 = `{"to":"A-17"}`
	r.Scene("agent and approver see it, and only bound fields count", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		answer(r, order("open", "5", `"1"`), ok)
		agent.CallWith("cancel", a17, dry).WantText("Cancel A-17, 120.00 EUR", `"status":"open"`)
		asked := agent.Call("cancel", a17).Want(intent.Pending, "Cancel A-17, 120.00 EUR", `"status":"open"`).Handle
		rig.Equal(t, approver(r).Intent(asked.ID).Target, api.Target{
			Tool: "cancel", Arguments: []byte(a17), Summary: "Cancel A-17, 120.00 EUR",
			Preview: []byte(`{"cents":12000,"status":"open"}`), Shown: []byte(`{"balance":5}`),
		})
		answer(r, order("open", "6", `"2"`), ok)
		approver(r).Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
		rig.Equal(t, r.Backend.WantEffects(1)[0].Header.Get("If-Match"), `"2"`)
	})
	for name, now := range map[string]struct {
		lookup http.HandlerFunc
		why    string
	}{
		"shipped": {order("shipped", "5", `"2"`), "shipped"},
		"gone":    {rig.Reply(404, ""), "could not be read"},
		"no ETag": {order("open", "5", ""), "without an ETag"},
	} {
		r.Scene("an order that is "+name+" by the time it is approved is not called", func(_ *testing.T, r *rig.Rig) {
			agent := requester(r)
			answer(r, order("open", "5", `"1"`), ok)
			asked := agent.Ask("cancel", a17)
			answer(r, now.lookup, ok)
			approver(r).Approve(asked)
			agent.Await(asked.ID).Want(intent.Refused, now.why)
			r.Backend.WantEffects(0)
		})
	}
	r.Scene("it is fetched again before a retry", func(_ *testing.T, r *rig.Rig) {
		agent, open := requester(r), order("open", "5", `"1"`)
		r.Backend.Handle(open, open, rig.Reply(429, ""), order("shipped", "5", `"2"`))
		asked := agent.Ask("cancel", a17)
		approver(r).Approve(asked)
		agent.Await(asked.ID).Want(intent.Failed, "shipped")
		r.Backend.WantEffects(1)
	})
	r.Scene("rules see it, and nobody is asked without it", func(_ *testing.T, r *rig.Rig) {
		r.Backend.Handle(order("shipped", "5", `"1"`), rig.Reply(404, ""))
		requester(r).Call("cancel", a17).WantRefusal(intent.CodeRule, "It is not open.")
		requester(r).Call("cancel", a17).WantRefusal(intent.CodeNoPreview)
	})
	r.Scene("a grant is for the state that was shown", func(t *testing.T, r *rig.Rig) {
		answer(r, order("open", "5", `"1"`), ok)
		ask := api.GrantRequest{Tool: "cancel", Arguments: []byte(a17), Subject: "requester", DryRun: true}
		ask.Digest, ask.DryRun = rig.As[api.Granted](approver(r).Do(http.MethodPost, "/v1/grants", ask)).Digest, false
		answer(r, rig.Reply(200, `{"status":"open","cents":99000}`), ok)
		approver(r).Do(http.MethodPost, "/v1/grants", ask).WantProblem(http.StatusConflict, intent.CodeWrongDigest)
	})

	for state, want := range map[string]intent.Status{"paid": intent.Succeeded, "bounced": intent.Failed} {
		r.Scene("not found settles nothing, and "+state+" does", func(t *testing.T, r *rig.Rig) {
			r.Backend.Handle(rig.Reply(500, ""), rig.Reply(404, `{"state":"missing"}`), rig.Reply(200, `{"state":"`+state+`"}`))
			id := requester(r).Call("traced", `{}`).Want(intent.Unknown).ID
			rig.Eventually(t, "the look-up", func() bool { return approver(r).Intent(id).Status != intent.Unknown })
			rig.Equal(t, approver(r).Intent(id).Status, want)
			requests := r.Backend.Requests()
			rig.Equal(t, len(requests), 3)
			rig.Equal(t, requests[2].URI, "/payments/"+string(id))
		})
	}
	r.Scene("settling by hand takes the quorum", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(rig.Reply(500, ""))
		agent := requester(r)
		asked := agent.Ask("pair", `{}`)
		approver(r).Approve(asked)
		second(r).Approve(asked)
		agent.Await(asked.ID).Want(intent.Unknown)
		rig.Equal(t, rig.As[api.Intent](approver(r).Resolve(asked.ID, intent.Failed, "looked")).Status, intent.Unknown)
		rig.Equal(t, rig.As[api.Intent](second(r).Resolve(asked.ID, intent.Failed, "looked")).Status, intent.Failed)
	})
}

func TestDirectory(t *testing.T) {
	t.Parallel()
	r := rig.New(t, base+`
directory: {backend: again, request: "GET /users/{principal.subject}", check: "roles.all(r, r in body.roles)"}
`)
	for name, row := range map[string]struct {
		subject string
		lookup  http.HandlerFunc
		want    intent.Status
		effects int
	}{
		"everybody holds their roles":      {"nobody", nil, intent.Succeeded, 1},
		"the requester has lost theirs":    {"requester", rig.Reply(200, `{"roles":["Approve"]}`), intent.Refused, 0},
		"an approver has lost theirs":      {"second", rig.Reply(200, `{"roles":["Ask"]}`), intent.Refused, 0},
		"an approver is gone":              {"approver", rig.Reply(404, `{"roles":["Approve"]}`), intent.Refused, 0},
		"the directory's answer is not it": {"approver", rig.Reply(200, `<html>`), intent.Refused, 0},
	} {
		r.Scene(name, func(t *testing.T, r *rig.Rig) {
			var lookups atomic.Int32
			answer(r, func(w http.ResponseWriter, request *http.Request) {
				if lookups.Add(1); strings.HasSuffix(request.URL.Path, "/"+row.subject) {
					row.lookup(w, request)
				} else {
					rig.Reply(200, `{"roles":["Ask","Approve"]}`)(w, request)
				}
			}, ok)
			agent := requester(r)
			asked := agent.Ask("pair", `{}`)
			approver(r).Approve(asked)
			second(r).Approve(asked)
			if agent.Await(asked.ID).Want(row.want); row.want == intent.Succeeded {
				rig.Equal(t, lookups.Load(), 3)
			}
			r.Backend.WantEffects(row.effects)
		})
	}
}
