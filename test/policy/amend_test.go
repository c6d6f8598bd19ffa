package policy_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const amendable = `
backends: {bank: {http: {base_url: "{{backend}}"}}}
tools:
  fixed: &pay
    backend: bank
    request: POST /pay
    input: {type: object, required: [amount], properties: {to: {type: string}, amount: {type: integer, minimum: 1}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  pay:
    <<: *pay
    budgets: [{sum: args.amount, max: 5000, per: 1h}]
    approval: &amend
      roles: [Approve]
      amend: {fields: [amount], when: amended.amount <= 10 * args.amount}
      rules: [{when: args.amount > 1000, quorum: 2}]
  invoice: {<<: *pay, unique: {key: args.to, for: 1h}, approval: *amend}
`

func amend(u *rig.User, h api.Handle, arguments string) rig.Response {
	return u.Do(http.MethodPost, "/v1/intents/"+string(h.ID)+"/decisions", api.DecisionRequest{Verdict: intent.Amend, Digest: h.Digest, Arguments: jsontext.Value(arguments)})
}

func TestAnAmendmentRunsInPlaceOfTheCall(t *testing.T) {
	t.Parallel()
	r := rig.New(t, amendable)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	for i, tool := range []string{"pay", "invoice"} {
		asked := agent.Ask(tool, `{"to":"a","amount":100}`)
		first := rig.As[api.Intent](amend(approver, asked, `{"to":"a","amount":50}`))
		rig.Equal(t, first.Status, intent.Amended)
		rig.Equal(t, agent.Await(asked.ID).Want(intent.Succeeded, "amount from 100 to 50").ID, first.Successor)
		rig.Equal(t, r.Backend.WantEffects(i + 1)[i].Body, `{"amount":50,"to":"a"}`)
		second := approver.Intent(first.Successor)
		rig.Equal(t, []string{string(second.Amends), second.Decisions[0].By.Subject}, []string{string(asked.ID), "approver"})
	}
	agent.Call("pay", `{"to":"a","amount":100}`).Want(intent.Succeeded, "An approver changed your call")
	agent.Call("invoice", `{"to":"a","amount":100}`).WantRefusal(intent.CodeDuplicate)
	r.Backend.WantEffects(2)
}

func TestAnAmendmentPassesEveryCheckAfresh(t *testing.T) {
	t.Parallel()
	r := rig.New(t, amendable)
	agent, first, second := r.Agent("requester"), r.Person("first", "Approve"), r.Person("second", "Approve")
	rig.Contains(t, amend(first, agent.Ask("fixed", `{"amount":2}`), `{"amount":1}`).WantProblem(http.StatusBadRequest, intent.CodeInvalid), "cannot be amended")
	asked, twin := agent.Ask("pay", `{"to":"a","amount":2000}`), agent.Ask("pay", `{"to":"a","amount":7}`)
	first.Approve(asked)
	for arguments, want := range map[string]string{
		`{"to":"b","amount":1}`: "Only amount", `{"amount":1}`: "Only amount", `{"to":"a","amount":0}`: "Invalid arguments", `{"to":"a","amount":30000}`: "condition",
		`{"to":"a","amount":6000}`: "budget", `{"to":"a","amount":2000}`: "own arguments", `{"to":"a","amount":7}`: string(twin.ID),
	} {
		rig.Contains(t, string(amend(second, asked, arguments).Body), want)
	}
	amend(r.Person("other", "Other"), asked, `{"to":"a","amount":1}`).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	amend(second, api.Handle{ID: asked.ID, Digest: twin.Digest}, `{"to":"a","amount":1}`).WantProblem(http.StatusConflict, intent.CodeWrongDigest)

	// The first approval does not carry over, and the agent's call stands for the changed one while that waits.
	changed := second.Intent(rig.As[api.Intent](amend(second, asked, `{"to":"a","amount":1500}`)).Successor)
	rig.Equal(t, len(changed.Decisions), 1)
	rig.Equal(t, agent.Call("pay", `{"to":"a","amount":2000}`).Want(intent.Pending, "from 2000 to 1500").ID, changed.ID)
	rig.As[api.Intent](amend(first, changed.Handle, `{"to":"a","amount":1200}`))
	agent.Call(api.ToolWithdraw, rig.ByID(asked.ID)).Want(intent.Withdrawn)
	r.Backend.WantEffects(0)
}

func TestTheExecutorHoldsAnAmendmentAgainstItsOwnPolicy(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, amendable)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver)
	agent := r.Agent("requester")
	asked := agent.Ask("pay", `{"to":"a","amount":100}`)
	rig.As[api.Intent](amend(r.Person("approver", "Approve"), asked, `{"to":"a","amount":200}`))
	r.YAML = strings.Replace(amendable, "10 * args", "args", 1)
	r.Start(gateway.Executor)
	agent.Await(asked.ID).Want(intent.Refused, "does not allow this amendment")
	r.Backend.WantEffects(0)
}

func TestAnAmendedCallStaysEscalated(t *testing.T) {
	t.Parallel()
	r := rig.New(t, amendable+"  urgent: {<<: *pay, approval: {<<: *amend, escalate: [{after: 100ms, any_of: [OnCall]}]}}")
	agent, onCall := r.Agent("requester"), r.Person("on-call", "OnCall")
	asked := agent.Ask("urgent", `{"amount":100}`)
	rig.Eventually(t, "it is escalated", func() bool { return len(onCall.Intents("status=pending")) == 1 })
	rig.As[api.Intent](amend(onCall, asked, `{"amount":50}`))
	agent.Await(asked.ID).Want(intent.Succeeded)
}

func TestAnAmendersVoteCoversOnlyWhatTheySaw(t *testing.T) {
	t.Parallel()
	r := rig.New(t, amendable+"  previewed: {<<: *pay, preview: {request: GET /account, fields: [owner], show: [balance]}, approval: *amend}")
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	halve := func(asked api.Handle) api.Intent {
		return approver.Intent(rig.As[api.Intent](amend(approver, asked, `{"amount":50}`)).Successor)
	}
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"owner":"ann"}`))
	asked := agent.Ask("previewed", `{"amount":100}`)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"owner":"bob"}`))
	moved := halve(asked)
	rig.Equal(t, []any{moved.Status, len(moved.Decisions)}, []any{intent.Pending, 0})
	approver.Approve(moved.Handle)
	agent.Await(asked.ID).Want(intent.Succeeded)

	repeat := halve(agent.Ask("previewed", `{"amount":101}`))
	rig.Equal(t, []any{repeat.Status, repeat.Repeat.ID}, []any{intent.Pending, moved.ID})

	asked = agent.Ask("previewed", `{"amount":102}`)
	rig.As[api.Intent](amend(approver, asked, `{"amount":51}`))
	agent.Await(asked.ID).Want(intent.Succeeded)

	asked = agent.Ask("previewed", `{"amount":103}`)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"owner":"bob","balance":-900}`))
	unbound := approver.Intent(rig.As[api.Intent](amend(approver, asked, `{"amount":52}`)).Successor)
	rig.Equal(t, []any{unbound.Status, len(unbound.Decisions)}, []any{intent.Pending, 0})
}
