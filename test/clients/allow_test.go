package clients_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func allow(by *rig.User, tool, when, lasts string) rig.Response {
	return by.Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: tool, When: when, For: lasts, Subject: "requester"})
}

// staysPending gives the approver service time to cast a vote that it should not.
func staysPending(agent *rig.Agent, handles ...api.Handle) {
	wait := "300ms"
	for _, h := range handles {
		agent.CallWith(api.ToolAwait, rig.ByID(h.ID), mcp.Meta{api.MetaWait: wait}).Want(intent.Pending)
		wait = "0s" // The others have had that time too.
	}
}

func inForce(by *rig.User) int {
	return len(rig.As[api.AllowanceList](by.Do(http.MethodGet, "/v1/allowances", nil)).Allowances)
}

func TestAllowances(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)

	r.Scene("approve matching calls as their giver, and are audited", func(t *testing.T, r *rig.Rig) {
		agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
		waiting := agent.Ask("lenient", `{"n":1}`)
		given := rig.As[api.Allowance](allow(approver, "lenient", "args.n < 10", "1h"))
		agent.Await(waiting.ID).Want(intent.Succeeded)
		agent.Await(agent.Call("lenient", `{"n":2}`).ID).Want(intent.Succeeded)

		unmatched, unevaluable, stepUp, repeat := agent.Ask("lenient", `{"n":10}`), agent.Ask("lenient", `{}`), agent.Ask("lenient", `{"n":7}`), agent.Ask("lenient", `{"n":2}`)
		staysPending(agent, unmatched, unevaluable, stepUp, repeat, agent.Ask("pair", `{"n":3}`))
		other := r.Agent("other", "Ask")
		staysPending(other, other.Ask("lenient", `{"n":3}`))

		r.Person("colleague", "Approve").Do(http.MethodDelete, "/v1/allowances/"+given.ID, nil).WantProblem(404, intent.CodeNotFound)
		rig.Equal(t, inForce(approver), 1)
		rig.As[api.AllowanceList](approver.Do(http.MethodDelete, "/v1/allowances/"+given.ID, nil))
		staysPending(agent, agent.Ask("lenient", `{"n":4}`))
		r.Backend.WantEffects(2)
		for _, event := range []string{"allowed", "decided", "disallowed"} {
			if !slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Event == event && e.Object == given.ID && e.Subject == "approver" }) {
				t.Errorf("audit has no %q entry for the allowance", event)
			}
		}
	})

	r.Scene("expire", func(t *testing.T, r *rig.Rig) {
		agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
		rig.As[api.Allowance](allow(approver, "lenient", "true", "1ns"))
		staysPending(agent, agent.Ask("lenient", `{"n":1}`))
		rig.Equal(t, inForce(approver), 0)
	})

	r.Scene("are one vote each", func(_ *testing.T, r *rig.Rig) {
		agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
		rig.As[api.Allowance](allow(approver, "pair", "true", "1h"))
		rig.As[api.Allowance](allow(approver, "pair", "args.n == 1", "1h"))
		asked := agent.Ask("pair", `{"n":1}`)
		staysPending(agent, asked)
		r.Person("colleague", "Approve").Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
	})

	r.Scene("are refused", func(t *testing.T, r *rig.Rig) {
		approver := r.Person("approver", "Approve")
		rig.Contains(t, allow(approver, "pay", "true", "1h").WantProblem(400, intent.CodeInvalid), "max_allow")
		rig.Contains(t, allow(approver, "lenient", "true", "3h").WantProblem(400, intent.CodeInvalid), "2h")
		rig.Contains(t, allow(approver, "lenient", "args.m == 1", "1h").WantProblem(400, intent.CodeInvalid), "condition")
		allow(approver, "lenient", " ", "1h").WantProblem(400, intent.CodeInvalid)
		allow(r.Person("other"), "lenient", "true", "1h").WantProblem(403, intent.CodeMissingRole)
		allow(r.Person("requester", "Approve"), "lenient", "true", "1h").WantProblem(403, intent.CodeSelfApproval)
		allow(r.User(r.Token("approver", []string{"Approve"}, nil)), "lenient", "true", "1h").WantProblem(403, intent.CodeWrongClient)
	})
}

func TestRevokingAnAllowanceStopsCallsThatHaveNotStarted(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, tools)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver)
	agent, approver := r.Agent("requester", "Ask"), r.Person("approver", "Approve")
	given := rig.As[api.Allowance](allow(approver, "lenient", "true", "1h"))
	asked := agent.Call("lenient", `{"n":1}`)
	for approver.Intent(asked.ID).Status == intent.Pending {
		agent.CallWith(api.ToolAwait, rig.ByID(asked.ID), mcp.Meta{api.MetaWait: "20ms"})
	}
	rig.Equal(t, approver.Intent(asked.ID).Status, intent.Approved)
	rig.As[api.AllowanceList](approver.Do(http.MethodDelete, "/v1/allowances/"+given.ID, nil))
	r.Start(gateway.Executor)
	agent.Await(asked.ID).Want(intent.Refused, "allowance")
	r.Backend.WantEffects(0)
}
