package browser_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const auditedTools = `
backends:
  shop: {http: {base_url: "{{backend}}"}}
tools:
  refund: &refund
    backend: shop
    request: POST /refunds
    summary: Refund order {args.order}
    input: &input {type: object, required: [order], properties: {order: {type: string}, amount: {type: integer}}}
    roles: []
    audit_fields: [order]
    wait: 0s
    approval:
      roles: [Approve]
      amend: {fields: [amount]}
      rules:
        - {name: large, when: 'args.?amount.orValue(0) > 1000', quorum: 2, step_up: true}
        - {name: small, when: 'args.?amount.orValue(0) == 1', quorum: 1}
  brief: {<<: *refund, retention: 48h}
  deploy: {permit: true, input: *input, roles: [], wait: 0s, approval: {roles: [Approve]}}
`

func TestAnAuditorInABrowser(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, "    step_up: {acr: [strong]}\n"+auditedTools)
	r.Issuers = fmt.Sprintf("  - issuer: \"{{provider}}\"\n    audiences: [%q]\n    tenants: [%s]\n    approver_clients: [%s]", identitytest.Audience, rig.Tenant, identitytest.ApproverClient)
	r.Node = r.Start()
	named := func(subject, name string) *rig.User {
		return r.User(r.Token(subject, []string{"Approve"}, identitytest.Claims{"azp": identitytest.ApproverClient, "name": name, "acr": "strong", "auth_time": time.Now().Unix()}))
	}
	requester := r.Token("u1", nil, identitytest.Claims{"name": "<b>Requester"})
	erased := r.Connect(requester).Ask("brief", `{"order":"B-1"}`)
	rig.As[api.Intent](named("u2", "First Approver").Decide(erased, intent.Deny, "a reason that goes"))
	// The call comes due only after it has been read, since an unread outcome is kept for an hour.
	r.Connect(requester).Await(erased.ID)
	r.YAML = strings.Replace(r.YAML, "48h", "100ms", 1)
	r.Restart()

	agent, first, second := r.Connect(requester), named("u2", "First Approver"), named("u3@example.com", "Second Approver")
	for n := range 10 {
		first.Approve(agent.Ask("refund", fmt.Sprintf(`{"order":"A-1%d","amount":1}`, n)))
	}
	large := agent.Ask("refund", `{"order":"A-1","amount":5000}`)
	rig.As[api.Intent](first.Decide(large, intent.Approve, "The customer wrote in."))
	second.Approve(large)
	amended := agent.Ask("refund", `{"order":"C-1","amount":900}`)
	rig.As[api.Intent](second.Do(http.MethodPost, "/v1/intents/"+string(amended.ID)+"/decisions", api.DecisionRequest{Verdict: intent.Amend, Digest: amended.Digest, Arguments: []byte(`{"order":"C-1","amount":90}`)}))
	permit := agent.Ask("deploy", `{"order":"D-1"}`)
	second.Approve(permit)
	for _, asked := range []api.Handle{large, amended, permit} {
		agent.Await(asked.ID)
	}
	rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/mcp/v1/intents/"+string(permit.ID)+"/report", api.ReportRequest{ExitCode: new(0)}))

	outsider := newVisitor(t, r.URL).enter(first)
	for _, page := range []string{"calls", "calls.csv", "calls/" + string(large.ID), "overview"} {
		outsider.get("/inbox/audit/"+page).want(403, intent.RoleAudit)
	}

	b := newTab(chromium(t), t)
	call(b, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Pacific/Kiritimati"})
	b.enter(r.Person("auditor", intent.RoleAudit))
	rows := func(selector string, want int) {
		t.Helper()
		b.until(fmt.Sprintf("document.querySelectorAll(%q).length == %d", selector, want))
	}

	// From a call's entries to the call and back, without any approver's role.
	b.open(r.URL + "/inbox/audit?intent=" + string(large.ID))
	b.see("by First Approver", "by Second Approver", "step-up: ", "asked by <b>Requester")
	b.inspect("audit-entries")
	shown := eval[string](b, `[...document.querySelectorAll(".utc")].at(-1).textContent`)
	b.click("#to-call")
	b.see("Refund order A-1", `"amount": 5000`, "The customer wrote in.")
	rows("#to-intent", 0)
	b.inspect("audit-call")
	b.click("#to-entries")
	b.see("evidence_exported")

	// The time on the screen finds its entry, whatever the browser's zone.
	at, err := time.Parse(time.DateTime+" MST", shown)
	rig.Must(t, err)
	b.fill("#from", shown)
	b.fill("#until", at.Add(time.Second).Format(time.DateTime))
	b.fill("#event", "requested")
	b.click("#search")
	rows(".entry", 1)

	b.open(r.URL + "/inbox/audit/calls/" + amended.ID.Short())
	b.click("#successor")
	b.see(`"amount": 90,`, "the one that was asked for")
	b.open(r.URL + "/inbox/audit/calls/" + string(permit.ID))
	b.see("Permission, not execution", "reported exit code 0")
	rig.Eventually(t, "the call is erased", func() bool {
		return first.Do(http.MethodGet, "/v1/intents/"+string(erased.ID), nil).Status == http.StatusNotFound
	})
	b.open(r.URL + "/inbox/audit?intent=" + string(erased.ID))
	b.see("Retention has erased this call")
	b.click("#to-call")
	b.see("Erased by retention", "B-1", "First Approver denied")
	rig.Lacks(t, eval[string](b, "document.body.innerText"), "a reason that goes", "Refund order")
	b.inspect("audit-erased")

	b.click(".back")
	rows("#calls tbody tr", 15)
	b.inspect("audit-calls")
	b.fill("#q", "a-1")
	b.fill("#from", "7d")
	b.click("#search")
	rows("#calls tbody tr", 11)
	rig.Contains(t, eval[string](b, `document.querySelector("#calls tbody tr").innerText`), "First Approver approved", "Second Approver approved", "rule large")
	rig.Contains(t, eval[string](b, `document.querySelector("#from").value`), at.AddDate(0, 0, -7).Format("2006-01"))

	// A download has what the form says, also before that has been searched for.
	b.fill("#principal", "second approver")
	file := eval[string](b, `{
		const button = document.querySelector("#csv");
		fetch(button.formAction + "?" + new URLSearchParams(new FormData(button.form))).then((answer) => answer.text())
	}`)
	rig.Equal(t, strings.Count(file, "\n"), 2)
	rig.Contains(t, file, "Refund order A-1,'<b>Requester,First Approver | Second Approver,,,First Approver: ")

	b.click("#to-overview")
	b.see("People approved all 10 calls of refund under the rule small", "12 (92%)")
	rows(".routine", 1)
	b.inspect("audit-overview")
	b.click("#last-month")
	b.see("No matches")

	// Other pages have the reader's own time, and say so.
	b.click(".me")
	b.see("GMT+14")
}
