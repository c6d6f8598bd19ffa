package upstream_test

import (
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAValueOfAnotherTypePassesNoCondition(t *testing.T) {
	t.Parallel()
	const rules = `roles: [], wait: 0s, approval: {roles: [Approve], rules: [{when: args.amount == 1000, refuse: Not that.}]}`
	r := rig.New(t, `
backends:
  shop: {http: {base_url: "{{backend}}"}}
  program: {mcp: `+newProgram(t, tool("foreign", "")).yaml("30s")+`, expose: [{match: foreign, `+rules+`}]}
tools:
  untyped: {backend: shop, request: POST /pay, input: &any {type: object, properties: {amount: {}}}, `+rules+`}
  union: {backend: shop, request: POST /pay, input: {type: object, properties: {amount: {type: [integer, string]}}}, `+rules+`}
  allowed: {backend: shop, request: POST /pay, input: *any, roles: [], wait: 0s, approval: {roles: [Approve], max_allow: 1h}}
  previewed:
    backend: shop
    request: POST /pay
    preview: {request: GET /account}
    roles: []
    approval: {roles: [Approve], rules: [{when: preview.frozen == true, refuse: It is frozen.}]}
`)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	for _, name := range []string{"untyped", "union", "foreign"} {
		agent.Call(name, `{"amount":"1000"}`).WantRefusal(intent.CodePolicyError, "string cannot be compared")
		agent.Call(name, `{"amount":1000.0}`).WantRefusal(intent.CodeRule)
		agent.Ask(name, `{"amount":999}`)
	}
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"frozen":"true"}`))
	agent.Call("previewed", `{}`).WantRefusal(intent.CodePolicyError)

	rig.As[api.Allowance](approver.Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "allowed", Subject: "requester", When: "args.amount != 1000", For: "1h"}))
	disguised := agent.Ask("allowed", `{"amount":"1000"}`)
	agent.Await(agent.Call("allowed", `{"amount":999}`).ID).Want(intent.Succeeded)
	rig.Equal(t, approver.Intent(disguised.ID).Status, intent.Pending)
}
