//go:build unix

package policy_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

const mishaps = planned + `  seen: {<<: *pay, budgets: [], approval: {roles: [Watch], observe: true}}
  send:
    <<: *pay
    input: {type: object, properties: {n: {type: integer}, to: {type: string}}}
    budgets: []
    approval: {roles: [Approve], quorum: 2, max_allow: 1h, amend: {fields: n}, exclude: "args.?to"}
`

func TestVotesAreWhatTheirPeopleMeant(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, mishaps)
	r.StartNATS()
	r.Node = r.Start()
	f := forge.Beside(r)
	r.Scene("a refused approval is not stored", func(t *testing.T, r *rig.Rig) {
		asked := requester(r).Ask("send", `{"n":1}`)
		body := api.DecisionRequest{Verdict: intent.Approve, Digest: asked.Digest, Arguments: jsontext.Value(`{"n":2}`)}
		approver(r).Do(http.MethodPost, "/v1/intents/"+string(asked.ID)+"/decisions", body).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		stored, err := f.State.Decisions.Authority(t.Context(), &intent.Intent{ID: asked.ID})
		rig.Must(t, err)
		rig.Equal(t, len(stored.Approvals), 0)
	})
	r.Scene("an allowance does not cover an amendment", func(t *testing.T, r *rig.Rig) {
		changed := rig.As[api.Intent](amend(approver(r), requester(r).Ask("send", `{"n":100}`), `{"n":1}`)).Successor
		later := requester(r).Ask("send", `{"n":2}`)
		rig.As[api.Allowance](second(r).Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "send", When: "args.n < 10", For: "1h", Subject: "requester"}))
		approver(r).Approve(later)
		requester(r).Await(later.ID).Want(intent.Succeeded)
		rig.Equal(t, len(approver(r).Intent(changed).Decisions), 1)
	})
	r.Scene("a chosen name lifts no exclusion", func(_ *testing.T, r *rig.Rig) {
		author := r.User(r.Token("7", []string{"Approve"}, identitytest.Claims{"azp": identitytest.ApproverClient, "name": "other@example.com"}))
		author.Decide(requester(r).Ask("send", `{"to":"author@example.com"}`), intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeExcluded)
	})
	r.Scene("a denial that stops nothing says so", func(t *testing.T, r *rig.Rig) {
		plan := planOf(t, requester(r).Call(api.ToolPlan, steps("pay 1", "seen 1")))
		rig.Contains(t, decidePlan(r.Person("watcher", "Watch"), plan, intent.Deny).WantProblem(http.StatusConflict, intent.CodeWrongStatus), "not denied")
	})
}

func TestAPlanKeepsItsPromisesAfterACrashOrARestore(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, mishaps)
	r.StartNATS()
	r.Node = r.Start(gateway.MCP, gateway.Approver)
	agent, f := requester(r), forge.Beside(r)

	restored := readPlan(approver(r), planOf(t, agent.Call(api.ToolPlan, steps("pay 1", "pay 2"))))
	for _, step := range restored.Steps {
		_, err := f.Change(t.Context(), intent.Ref{Tenant: rig.Tenant, ID: step.ID}, func(in *intent.Intent) (*intent.Event, error) { return in.Restore(time.Now()) })
		rig.Must(t, err)
	}
	rig.Lacks(t, agent.Call(api.ToolAwait, rig.ByID(restored.ID)).WantText("unknown from step 1 on").Text, "No later step ran")

	// An executor claims the first step and stops, and the one that takes over has room for only that step.
	plan := planOf(t, agent.Call(api.ToolPlan, steps("pay 2000", "pay 3000")))
	rig.As[api.Plan](decidePlan(approver(r), plan, intent.Approve))
	f.Claim(plan.ID)
	r.YAML = strings.Replace(r.YAML, "max: 6000", "max: 4000", 1)
	r.Start(gateway.Executor)
	agent.Call(api.ToolAwait, rig.ByID(plan.ID)).WantText("Stopped at step 1", "budget")
	r.Backend.WantEffects(0)
}
