package policy_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const planned = `
backends: {bank: {http: {base_url: "{{backend}}"}}}
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: {type: object, required: [n], properties: {n: {type: integer}, amount: {type: number}}}
    roles: []
    wait: 0s
    budgets: [{sum: args.n, max: 6000, per: 1h}]
    approval: {roles: [Approve], quorum: 0, max_allow: 1h, rules: [{when: 'args.?amount.orValue(0.0) > 1000.0', quorum: 2}]}
  close: {<<: *pay, request: POST /close, budgets: [], approval: {roles: [Close]}}
  look: {backend: bank, request: GET /look, input: {type: object, additionalProperties: true}, roles: [], approval: none}
`

// steps takes a tool and its n for each, such as "pay 1".
func steps(each ...string) string {
	var calls []string
	for _, step := range each {
		tool, n, _ := strings.Cut(step, " ")
		calls = append(calls, fmt.Sprintf(`{"tool":%q,"arguments":{"n":%s,"amount":999.5}}`, tool, n))
	}
	return `{"title":"Month end","steps":[` + strings.Join(calls, ",") + `]}`
}

func planOf(t *testing.T, result rig.Result) (handle api.PlanHandle) {
	t.Helper()
	data, _ := json.Marshal(result.Raw.Meta[api.MetaPlan])
	if json.Unmarshal(data, &handle) != nil || handle.ID == "" {
		t.Fatalf("no plan: %s", result.Text)
	}
	return handle
}

func readPlan(u *rig.User, h api.PlanHandle) api.Plan {
	return rig.As[api.Plan](u.Do(http.MethodGet, "/v1/plans/"+string(h.ID), nil))
}

func decidePlan(u *rig.User, h api.PlanHandle, verdict intent.Verdict, leaveOut ...intent.ID) rig.Response {
	return u.Do(http.MethodPost, "/v1/plans/"+string(h.ID)+"/decisions", api.PlanDecisionRequest{Verdict: verdict, Digest: h.Digest, LeaveOut: leaveOut})
}

func statuses(plan api.Plan) (all []intent.Status) {
	for _, step := range plan.Steps {
		all = append(all, step.Status)
	}
	return all
}

func sent(r *rig.Rig) (bodies []string) {
	for _, effect := range r.Backend.Effects() {
		bodies = append(bodies, effect.URI+strings.TrimPrefix(effect.Body, `{"amount":999.5,"n"`))
	}
	return bodies
}

func TestAPlanIsOneDecisionAndRunsInOrder(t *testing.T) {
	t.Parallel()
	r := rig.New(t, planned)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	var all, want []string
	for n := range intent.MaxSteps {
		all, want = append(all, fmt.Sprint("pay ", n)), append(want, fmt.Sprintf("/pay:%d}", n))
	}
	rig.As[api.Allowance](approver.Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "pay", When: "true", For: "1h", Subject: "requester"}))
	handle := planOf(t, agent.Call(api.ToolPlan, steps(all...)).WantText("Not run yet"))
	rig.Equal(t, planOf(t, agent.Call(api.ToolPlan, steps(all...))), handle)

	plan := readPlan(approver, handle)
	rig.Equal(t, plan.Totals, []api.Total{{Of: "pay", Sum: "args.n", Amount: "4950", Steps: 100}, {Of: "pay", Sum: "args.amount", Amount: "99950", Steps: 100}})
	approver.Decide(plan.Steps[0].Handle, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeInPlan)
	decidePlan(approver, api.PlanHandle{ID: handle.ID, Digest: plan.Steps[0].Digest}, intent.Approve).WantProblem(http.StatusConflict, intent.CodeWrongDigest)
	decidePlan(r.Person("other", "Other"), handle, intent.Approve).WantProblem(http.StatusNotFound, intent.CodeNotFound)
	r.Backend.WantEffects(0)

	rig.As[api.Plan](decidePlan(approver, handle, intent.Approve, plan.Steps[0].ID, plan.Steps[50].ID))
	rig.Equal(t, planOf(t, agent.Call(api.ToolAwait, rig.ByID(handle.ID)).WantText("run to its end", "succeeded: 2, 3,", "left out 2")).Status, intent.Succeeded)
	rig.Equal(t, sent(r), slices.Concat(want[1:50], want[51:]))
}

func TestTheFirstStepThatDoesNotSucceedStopsThePlan(t *testing.T) {
	t.Parallel()
	for answer, want := range map[int]intent.Status{http.StatusBadRequest: intent.Failed, http.StatusInternalServerError: intent.Unknown} {
		r := rig.New(t, planned)
		agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
		r.Backend.Handle(rig.Reply(http.StatusOK, `{"id":7}`), rig.Reply(answer, ""))
		handle := planOf(t, agent.Call(api.ToolPlan, steps("pay 1", "pay 2", "pay 3", "pay 4")))
		rig.As[api.Plan](decidePlan(approver, handle, intent.Approve))
		agent.Call(api.ToolAwait, rig.ByID(handle.ID)).WantText("Stopped at step 2", "succeeded: 1.", `{"id":7}`)
		rig.Equal(t, statuses(readPlan(approver, handle)), []intent.Status{intent.Succeeded, want, intent.Refused, intent.Refused})
		r.Backend.WantEffects(2)
	}
}

func TestVotesOnALongerListDoNotCount(t *testing.T) {
	t.Parallel()
	r := rig.New(t, planned)
	agent, payer, closer := r.Agent("requester"), r.Person("payer", "Approve"), r.Person("closer", "Close")
	handle := planOf(t, agent.Call(api.ToolPlan, steps("pay 1", "close 1", "close 2")))
	plan := rig.As[api.Plan](decidePlan(payer, handle, intent.Approve))
	rig.Equal(t, statuses(plan), []intent.Status{intent.Approved, intent.Pending, intent.Pending})
	decidePlan(payer, handle, intent.Approve, plan.Steps[1].ID).WantProblem(http.StatusForbidden, intent.CodeMissingRole)

	shorter := rig.As[api.Plan](decidePlan(closer, handle, intent.Approve, plan.Steps[1].ID))
	rig.Equal(t, statuses(shorter), []intent.Status{intent.Pending, intent.Denied, intent.Approved})
	decidePlan(payer, handle, intent.Approve).WantProblem(http.StatusConflict, intent.CodeWrongDigest)
	r.Backend.WantEffects(0)
	rig.As[api.Plan](decidePlan(payer, shorter.PlanHandle, intent.Approve))
	agent.Call(api.ToolAwait, rig.ByID(handle.ID)).WantText("succeeded: 1, 3.")
	seen := readPlan(closer, handle).Steps
	rig.Equal(t, []int{seen[0].Outcome.HTTPStatus, seen[2].Outcome.HTTPStatus}, []int{0, http.StatusOK})
}

func TestAPlanIsRefusedOrEndedAsAWhole(t *testing.T) {
	t.Parallel()
	r := rig.New(t, planned)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve", "Close")
	agent.Call(api.ToolPlan, steps("pay 3000", "pay 3001")).WantRefusal(intent.CodeOverBudget, "do not fit together")
	agent.Call(api.ToolPlan, steps("pay 1", "pay 1")).WantRefusal(intent.CodeDuplicate, "Step 2")
	agent.Call(api.ToolPlan, steps("pay 1", "look 1")).WantRefusal(intent.CodeInvalid, "Step 2")
	agent.Call(api.ToolPlan, steps("pay 1", `pay "x"`)).WantRefusal(intent.CodeInvalid, "Step 2")
	agent.Ask("close", `{"n":9,"amount":999.5}`)
	agent.Call(api.ToolPlan, steps("pay 1", "close 9")).WantRefusal(intent.CodeDuplicate, "Step 2")
	rig.Equal(t, len(approver.Intents("status=pending")), 1)

	for n, end := range []func(api.Plan){
		func(p api.Plan) { rig.As[api.Plan](decidePlan(approver, p.PlanHandle, intent.Deny)) },
		func(p api.Plan) { rig.As[api.Intent](approver.Decide(p.Steps[1].Handle, intent.Deny, "")) },
		func(p api.Plan) { agent.Call(api.ToolWithdraw, rig.ByID(p.ID)) },
		func(p api.Plan) {
			// What is left of the budget would hold the first step, and not both.
			agent.Await(agent.Call("pay", `{"n":1000}`).ID).Want(intent.Succeeded)
			rig.As[api.Plan](decidePlan(approver, p.PlanHandle, intent.Approve))
		},
		func(p api.Plan) {
			rig.As[struct{}](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "close", Reason: "incident"}))
			decidePlan(approver, p.PlanHandle, intent.Approve)
		},
	} {
		handle := planOf(t, agent.Call(api.ToolPlan, steps(fmt.Sprint("pay ", n), fmt.Sprint("pay ", 5500-1000*(n/4)-n), fmt.Sprint("close ", n))))
		end(readPlan(approver, handle))
		agent.Call(api.ToolAwait, rig.ByID(handle.ID)).WantText("Stopped at step", "succeeded: none")
		rig.Equal(t, slices.ContainsFunc(statuses(readPlan(approver, handle)), intent.Status.Open), false)
	}
	r.Backend.WantEffects(1)
}

func TestIdenticalPlansThatRaceAreOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t, planned)
	agent := r.Agent("requester")
	results := make([]rig.Result, 4)
	var racing sync.WaitGroup
	for i := range results {
		racing.Go(func() {
			results[i], _ = agent.Try(t.Context(), api.ToolPlan, steps("pay 1", "pay 2", "pay 3", "pay 4", "pay 5"), nil)
		})
	}
	racing.Wait()
	for _, result := range results {
		rig.Equal(t, planOf(t, result).ID, planOf(t, results[0]).ID)
	}
	rig.Equal(t, len(r.Person("approver", "Approve").Intents("")), 5)
}

func TestPlansCountAmongOpenIntents(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "limits: {open_intents: 1}"+planned)
	agent := r.Agent("requester")
	var first, second []string
	for n := range 60 {
		first, second = append(first, fmt.Sprint("close ", n)), append(second, fmt.Sprint("close ", 100+n))
	}
	planOf(t, agent.Call(api.ToolPlan, steps(first...)))
	agent.Call(api.ToolPlan, steps(second...)).WantRefusal(intent.CodeTooManyOpen)
}
