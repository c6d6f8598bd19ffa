//go:build unix

package policy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestRulesAndQuorum(t *testing.T) {
	t.Parallel()
	r := rig.New(t, base+`
  ruled:
    <<: *pay
    approval:
      roles: [Approve]
      rules:
        - {when: args.amount > 9000, refuse: Above the limit for agents.}
        - {name: large, when: args.amount > 1000, quorum: 2}
        - {when: args.amount == 777, step_up: true}
        - {when: '"Intern" in caller.roles', roles: [Mentor]}
        - {name: petty, when: args.amount < 5, quorum: 0}
  boards: {<<: *pay, approval: {roles: [Approve], one_from_each: [Finance, Legal]}}
  personal: {<<: *pay, approval: {roles: [Approve], require_user: true, allow_self: true}}
`)
	r.Scene("the first rule that matches decides", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		rig.Equal(t, agent.Call("ruled", `{"amount":9001}`).WantRefusal(intent.CodeRule, "Above the limit").Refusal.Rule, "rule 1")
		rig.Equal(t, approver(r).Intent(agent.Ask("ruled", `{"amount":9000}`).ID).Approval,
			api.Approval{Roles: []string{"Approve"}, Quorum: 2, Rule: "large", When: "args.amount > 1000"})
		rig.Equal(t, approver(r).Intent(agent.Ask("ruled", `{"amount":1000}`).ID).Approval, api.Approval{Roles: []string{"Approve"}, Quorum: 1})
		r.Backend.WantEffects(0)
	})
	r.Scene("a rule that errors refuses", func(_ *testing.T, r *rig.Rig) {
		requester(r).Call("ruled", `{}`).WantRefusal(intent.CodePolicyError, "amount")
	})
	r.Scene("quorum 0 runs without a person and is audited so", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		agent.Await(agent.Call("ruled", `{"amount":4}`).ID).Want(intent.Succeeded)
		entry := audited(t, r, "requested")
		rig.Equal(t, entry.Quorum, new(0))
		rig.Equal(t, entry.Rule, "petty")
	})
	r.Scene("a rule sees the caller and replaces the approvers", func(t *testing.T, r *rig.Rig) {
		agent := r.Agent("requester", "Ask", "Intern")
		asked := agent.Ask("ruled", `{"amount":4}`)
		rig.Equal(t, approver(r).Decide(asked, intent.Approve, "").Status, http.StatusForbidden)
		r.Person("mentor", "Mentor").Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
	})
	r.Scene("a rule can ask for step-up", func(t *testing.T, r *rig.Rig) {
		asked := requester(r).Ask("ruled", `{"amount":777}`)
		approver(r).Decide(asked, intent.Approve, "")
		rig.Equal(t, approver(r).Intent(asked.ID).Status, intent.Pending)
		rig.Equal(t, approver(r).Intent(asked.ID).Approval.StepUp, true)
	})
	r.Scene("two tokens of one person are one vote, and one denial ends it", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		asked := agent.Ask("pair", `{}`)
		approver(r).Approve(asked)
		r.Person("approver", "Approve", "Other").Decide(asked, intent.Approve, "")
		rig.Equal(t, approver(r).Intent(asked.ID).Needed, &intent.Lack{People: 1})
		rig.As[api.Intent](second(r).Decide(asked, intent.Deny, "no"))
		agent.Await(asked.ID).Want(intent.Denied)
	})
	r.Scene("one from each role takes different people", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		asked := agent.Ask("boards", `{}`)
		rig.Equal(t, r.Person("both", "Approve", "Finance", "Legal").Approve(asked).Needed.People, 1)
		rig.Equal(t, approver(r).Approve(asked).Status, intent.Pending)
		r.Person("finance", "Approve", "Finance").Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
	})
	r.Scene("require_user refuses an app, and allow_self takes an approver client", func(t *testing.T, r *rig.Rig) {
		r.Connect(r.Token("robot", []string{"Ask"}, identitytest.Claims{"idtyp": "app"})).Call("personal", `{}`).WantRefusal(intent.CodeNeedsUser)
		agent := r.Agent("requester", "Ask", "Approve")
		asked := agent.Ask("personal", `{}`)
		rig.Equal(t, r.User(agent.Token).Decide(asked, intent.Approve, "").Status, http.StatusForbidden)
		r.Person("requester", "Approve").Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
	})
	r.Scene("a dry run gives the verdict and does nothing", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		agent.CallWith("ruled", `{"amount":2000}`, dry).WantText("2 people with the role Approve")
		agent.CallWith("ruled", `{"amount":9999}`, dry).WantText("would be refused")
		agent.CallWith("auto", `{}`, dry).WantText("without a person")
		agent.CallWith("read", `{}`, dry).WantText("Dry run")
		agent.CallWith("auto", `{}`, mcp.Meta{api.MetaDryRun: "true"}).WantRefusal(intent.CodeInvalid)
		rig.Equal(t, len(admin(r).Intents(""))+len(r.Backend.Requests()), 0)

		agent.Call("auto", `{}`).Want(intent.Succeeded)
		rig.Eventually(t, "a repeat to need a person", func() bool { return strings.Contains(agent.CallWith("auto", `{}`, dry).Text, "1 person") })

		asked := agent.Ask("pay", `{}`)
		agent.CallWith(api.ToolWithdraw, rig.ByID(asked.ID), dry).WantRefusal(intent.CodeInvalid, "dry run")
		rig.Equal(t, approver(r).Intent(asked.ID).Status, intent.Pending)
	})
}
