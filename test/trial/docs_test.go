package trial_test

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// blocks returns the code under a heading of docs/policy.md.
func blocks(t *testing.T, heading string) (code []string) {
	_, section, _ := strings.Cut(read(t, "../../docs/policy.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, match := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(section, -1) {
		code = append(code, match[1])
	}
	return code
}

// recipe returns a configuration whose one tool has the first code under a heading.
func recipe(t *testing.T, heading string) string {
	return `backends: {bank: {http: {base_url: "{{backend}}"}}}
tools:
  send_payment:
    backend: bank
    request: POST /payments
    input:
      type: object
      properties: {amount_cents: {type: integer}, repo: {type: string}, index: {type: integer}}
    roles: []
    ` + strings.ReplaceAll(blocks(t, heading)[0], "\n", "\n    ") + "wait: 0s\n"
}

func offline(t *testing.T, heading, cases string) string {
	config := strings.NewReplacer("{{backend}}", "https://bank.example").Replace(recipe(t, heading))
	if strings.Contains(config, "{repo}") {
		config = strings.Replace(config, "type: object", "type: object\n      required: [repo, index]", 1)
	}
	file := write(t, "nodgate.test.yaml", cases, "nodgate.yaml", issuers+config)
	return strings.ReplaceAll(run(t, 0, "test", file), filepath.Dir(file)+string(filepath.Separator), "")
}

func TestTheRecipesDoWhatTheySay(t *testing.T) {
	t.Parallel()
	offline(t, "The right person", `cases:
  - tool: send_payment
    arguments: {repo: site, index: 1, nodgate_reason: It is green.}
    preview: {author: {email: author@example.com}}
    expect: {verdict: waits, any_of: [site-owners, Lead], exclude: author@example.com, escalate: [{after: 10m, any_of: OnCall}], body: {repo: site, index: 1}}
  - {tool: send_payment, arguments: {repo: site, index: 1}, expect: {verdict: refused, code: invalid, message: nodgate_reason}}`)
	offline(t, "Freeze changes", "cases: [{tool: send_payment, at: 2026-12-23T23:00:00Z, expect: {verdict: refused, rule: freeze}}]")
	offline(t, "Observe first", "cases: [{tool: send_payment, repeat: true, expect: {verdict: runs, observed: 2}}]")
	test := blocks(t, "Test a policy")
	rig.Equal(t, "$ nodgate test\n"+offline(t, "Freeze changes", test[0]), test[1])

	r := rig.New(t, recipe(t, "Amend a call"))
	agent, approver := r.Agent("requester"), r.Person("approver", "Payments.Approve")
	approver.Decide(agent.Ask("send_payment", `{"amount_cents":100}`), intent.Deny, "")
	agent.Ask("send_payment", `{"amount_cents":200}`)
	asked := agent.Ask("send_payment", `{"amount_cents":90000}`)

	// Times and IDs differ from run to run.
	steady := regexp.MustCompile(`\d{4}-\S+ \S+ UTC|  [a-z2-7]{8}  1 person|^\$.*\n|\.\.\.\n$`)
	looser := candidate(r, t, "amend:", "rules: [{when: args.amount_cents < 500, quorum: 0}]\n      amend:")
	said := run(t, 0, "replay", looser, "--from", "168h", "--url", r.URL, "--token", r.Person("admin", intent.RoleAdmin).Token)
	rig.Contains(t, steady.ReplaceAllString(said, ""), steady.ReplaceAllString(blocks(t, "Replay the past")[0], ""))

	for _, try := range []struct {
		arguments string
		status    int
	}{{`{"amount_cents":90001}`, http.StatusBadRequest}, {`{"amount_cents":60000}`, http.StatusOK}} {
		body := api.DecisionRequest{Verdict: intent.Amend, Digest: asked.Digest, Arguments: jsontext.Value(try.arguments)}
		rig.Equal(t, approver.Do(http.MethodPost, "/v1/intents/"+string(asked.ID)+"/decisions", body).Status, try.status)
	}
	agent.Await(asked.ID).Want(intent.Succeeded, "from 90000 to 60000")

	agent.Call(api.ToolPlan, blocks(t, "Decide on a plan")[0]).WantText("Not run yet")
	path := "/v1/plans/" + string(approver.Intents("status=pending")[0].Step.Plan)
	plan := rig.As[api.Plan](approver.Do(http.MethodGet, path, nil))
	rig.As[api.Plan](approver.Do(http.MethodPost, path+"/decisions", api.PlanDecisionRequest{Verdict: intent.Approve, Digest: plan.Digest}))
	agent.Call(api.ToolAwait, rig.ByID(plan.ID)).WantText("succeeded: 1, 2.")
}
