package trial_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/cli/trial"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/test/forge"
	"github.com/nodgate/nodgate/test/rig"
)

const enforced = `
backends: {bank: {http: {base_url: "{{backend}}"}}}
tools:
  pay: &pay
    backend: bank
    request: POST /pay
    input: {type: object, properties: {amount: {type: integer}}}
    roles: []
    wait: 0s
    approval: {roles: [Approve]}
  close: {<<: *pay, request: POST /close, preview: {request: GET /account, fields: [state], show: [tier]}}
  look: {<<: *pay, request: GET /look, approval: none}
`

// candidate writes the rig's configuration with replacements.
func candidate(r *rig.Rig, t *testing.T, oldNew ...string) string {
	return write(t, "candidate.yaml", strings.NewReplacer(oldNew...).Replace(read(t, r.ConfigFile())))
}

func replay(t *testing.T, r *rig.Rig, file string, flags ...string) (report trial.Report) {
	t.Helper()
	said := run(t, 0, append([]string{"replay", file, "--json", "--url", r.URL, "--token", r.Person("auditor", intent.RoleAudit).Token}, flags...)...)
	rig.Must(t, json.Unmarshal([]byte(said), &report))
	return report
}

func changes(report trial.Report) (all []string) {
	for _, c := range report.Changes {
		all = append(all, fmt.Sprintf("%s %s %s: %s", c.Tool, c.Arguments, c.Status, c.WouldBe))
	}
	return all
}

func TestAReplayJudgesStoredCallsAndSaysWhatItCannot(t *testing.T) {
	t.Parallel()
	r := rig.New(t, enforced)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"state":"open","tier":"gold","owner":"other"}`))
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	approver.Decide(agent.Ask("pay", `{"amount":1}`), intent.Deny, "")
	for _, amount := range []string{"60", "70"} {
		agent.Await(approver.Approve(agent.Ask("pay", `{"amount":`+amount+`}`)).ID).Want(intent.Succeeded)
	}
	middle := time.Now().Format(time.RFC3339Nano)
	agent.Ask("close", `{}`)
	agent.Call(api.ToolPlan, `{"title":"Two","steps":[{"tool":"pay","arguments":{"amount":2}},{"tool":"pay","arguments":{"amount":3}}]}`).WantText("Not run yet")
	agent.Call("look", `{}`)
	agent.Call("pay", `{"amount":"x"}`).WantRefusal(intent.CodeInvalid)
	r.Connect(r.Token("requester", nil, identitytest.Claims{"tid": rig.OtherTenant})).Ask("pay", `{"amount":4}`)

	same := replay(t, r, candidate(r, t))
	rig.Equal(t, []int{same.Judged, len(same.Changes), same.Decisions.Was, same.Decisions.WouldBe}, []int{6, 0, 5, 5})
	rig.Equal(t, []int{replay(t, r, candidate(r, t), "--until", middle).Judged, replay(t, r, candidate(r, t), "--from", middle).Judged}, []int{3, 3})
	rig.Equal(t, []bool{same.ErasedBefore.IsZero(), replay(t, r, candidate(r, t), "--from", "2000h").ErasedBefore.IsZero()}, []bool{true, false})

	const rules = "budgets: [{sum: 'args.?amount.orValue(0)', max: 100, per: 1h}]\n    approval: {roles: [Approve], rules: [{when: 'args.?amount.orValue(99) < 10', quorum: 0}]}"
	looser := replay(t, r, candidate(r, t, "approval: {roles: [Approve]}", rules, "approval: none", "budgets: [], approval: {roles: [Approve], quorum: 2}"))
	rig.Equal(t, changes(looser), []string{`pay {"amount":1} denied: nobody`, `pay {"amount":70} succeeded: refused as over_budget`})
	rig.Equal(t, looser.Decisions, trial.Votes{Was: 5, WouldBe: 3})
	rig.Contains(t, strings.Join(strings.Fields(looser.Text(false)), " "), "look 1 ungated", "GATES it, for 2.0 more", "pay 1 refused at once", "1 1 pay")

	byPreview := func(field, when string) trial.Report {
		return replay(t, r, candidate(r, t, "fields: [state], show: [tier]}", "fields: ["+field+"]}, approval: {roles: [Approve], rules: [{name: kept, when: '"+when+"', refuse: Never.}]}"))
	}
	rig.Equal(t, changes(byPreview("tier", `preview.tier == "gold"`)), []string{"close {} pending: refused by kept"})
	blind := byPreview("owner", "has(preview.owner)")
	rig.Equal(t, []any{blind.Judged, blind.Unjudged[0]}, []any{5, trial.Unjudged{Tool: "close", Calls: 1, Why: "the candidate reads preview.owner, which was not stored"}})
	rig.Equal(t, changes(replay(t, r, candidate(r, t, "  close: {", "  shut: {was: close, "))), nil)
	rig.Equal(t, changes(replay(t, r, candidate(r, t, "  close: {", "  shut: {"))), []string{"close {} pending: refused as unknown_tool"})
}

func TestAReplayTakesAnOverseerInPersonAndIsAudited(t *testing.T) {
	t.Parallel()
	r := rig.New(t, enforced)
	r.Agent("requester").Ask("pay", `{"amount":1}`)
	const route = "/v1/replay/calls"
	r.Person("approver", "Approve").Do(http.MethodGet, route, nil).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	rig.Equal(t, r.User(r.Token("admin", []string{intent.RoleAdmin}, nil)).Do(http.MethodGet, route, nil).Status, http.StatusForbidden)
	admin := r.Person("admin", intent.RoleAdmin)
	for _, query := range []string{"?from=noon", "?cursor=-1"} {
		admin.Do(http.MethodGet, route+query, nil).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
	}
	rig.Equal(t, len(rig.As[api.StoredCalls](admin.Do(http.MethodGet, route+"?cursor=1", nil)).Events), 1)
	rig.Eventually(t, "the replay is audited", func() bool {
		return slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Event == "calls_replayed" && e.Subject == "admin" && e.Count == 1 })
	})
}

func TestAReplayReadsEveryPageAndNothingThatIsErased(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, strings.Replace(enforced, "{amount: {type: integer}}}", "{memo: {type: string}}}\n    limits: {argument_bytes: 800KiB}", 1))
	r.StartNATS()
	r.Node = r.Start()
	agent := r.Agent("requester")
	for n := range 7 {
		agent.Ask("pay", fmt.Sprintf(`{"memo":"%d%s"}`, n, strings.Repeat("x", 750<<10)))
	}
	first := rig.As[api.StoredCalls](r.Person("admin", intent.RoleAdmin).Do(http.MethodGet, "/v1/replay/calls", nil))
	rig.Equal(t, first.Next != "", true)
	rig.Equal(t, replay(t, r, candidate(r, t)).Judged, 7)

	// Retention destroys keys before it removes records.
	agent.Call(api.ToolWithdraw, rig.ByID(first.Events[0].ID)).Want(intent.Withdrawn)
	f := forge.Beside(r)
	r.Stop()
	retention := f.State.Retention()
	remains, err := retention.Remains(t.Context(), []intents.Candidate{{Subject: intents.Subject(rig.Tenant, first.Events[0].ID.Key())}})
	rig.Must(t, err)
	rig.Must(t, retention.DestroyKeys(t.Context(), remains[0], func(context.Context) error { return nil }))
	r.Node = r.Start()
	after := replay(t, r, candidate(r, t))
	rig.Equal(t, []any{after.Judged, after.Unjudged}, []any{6, []trial.Unjudged{{Tool: "pay", Calls: 1, Why: "erased by retention"}}})
}
