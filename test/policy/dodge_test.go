//go:build unix

package policy_test

import (
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const dodged = `
backends: {bank: {http: {base_url: "{{backend}}"}}}
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: {type: object, properties: {to: {type: string}, amount: {type: integer}, count: {type: integer}, price: {type: string}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve], exclude: args.to, amend: {fields: "*"}, rules: [{when: args.amount < 10, quorum: 0}]}
  raise: {<<: *pay, approval: {roles: [Approve], quorum: 2, amend: {fields: amount, when: amended.amount <= 2 * args.amount}}}
  buy: {<<: *pay, approval: {roles: [Approve], rules: [{when: args.count * int(args.price) > 1000 || args.count > 50, quorum: 2}]}}
`

func TestNobodyGetsPastARuleByAnotherWay(t *testing.T) {
	t.Parallel()
	r := rig.New(t, dodged)
	r.Scene("an amender pays themselves an amount that needs nobody", func(t *testing.T, r *rig.Rig) {
		changed := rig.As[api.Intent](amend(approver(r), requester(r).Ask("pay", `{"to":"other","amount":100}`), `{"to":"approver","amount":9}`)).Successor
		waiting := second(r).Intent(changed)
		rig.Equal(t, []any{waiting.Status, len(waiting.Decisions)}, []any{intent.Pending, 0})
	})
	r.Scene("an amender doubles an amount twice", func(t *testing.T, r *rig.Rig) {
		changed := rig.As[api.Intent](amend(approver(r), requester(r).Ask("raise", `{"amount":100}`), `{"amount":200}`)).Successor
		rig.Contains(t, amend(approver(r), approver(r).Intent(changed).Handle, `{"amount":400}`).WantProblem(http.StatusBadRequest, intent.CodeInvalid), "condition")
	})
	r.Scene("an agent hides a character in its beneficiary", func(_ *testing.T, r *rig.Rig) {
		approver(r).Decide(requester(r).Ask("pay", `{"to":"appro\u200bver","amount":100}`), intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeExcluded)
	})
	r.Scene("an agent splits an amount that a rule works out", func(t *testing.T, r *rig.Rig) {
		plan := planOf(t, requester(r).Call(api.ToolPlan, `{"title":"Stock","steps":[
			{"tool":"buy","arguments":{"count":3,"price":"300"}},{"tool":"buy","arguments":{"count":2,"price":"400"}}]}`))
		rig.Equal(t, readPlan(approver(r), plan).Totals, []api.Total{
			{Of: "buy", Sum: "args.count", Amount: "5", Steps: 2}, {Of: "buy", Sum: "args.count * int(args.price)", Amount: "1700", Steps: 2},
		})
	})
}
