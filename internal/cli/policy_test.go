package cli_test

import (
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
)

const policyTools = `
  blind: {backend: orders, request: POST /crash, roles: [], approval: none}
  refund:
    backend: orders
    request: POST /echo
    input: {type: object, properties: {cents: {type: integer}}}
    roles: [Orders.Cancel]
    summary: Refund {money(args.cents, "EUR")}
    preview: {request: GET /order, show: [text]}
    budgets: [{sum: args.cents, max: 5000, per: 1h}]
    approval:
      roles: [Orders.Approve]
      rules:
        - {when: caller.subject == "intern" || has(preview.frozen), refuse: Not now.}
        - {name: large, when: args.cents > 1000, one_from_each: [Orders.Approve, Finance]}
`

func TestExplainAndDryRun(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	const large = `{"cents":2000}`
	offline := func(args ...string) result {
		return run(t, "", append([]string{"explain", "-c", filepath.Join(tm.dir, "nodgate.yaml")}, args...)...)
	}
	for _, r := range []result{
		offline("refund", large, "--preview", `{"text":"open"}`), tm.agent.run("explain", "refund", large), tm.agent.run("call", "refund", large, "--dry-run"),
	} {
		r.want(0, "Refund 20.00 EUR", "large: args.cents > 1000", "2 people", "not bound")
	}
	offline("refund", large).want(1, "--preview")
	offline("refund", large, "--preview", "{").want(1, "not valid JSON")
	offline("refund", large, "--preview", `{"frozen":true}`).want(1, "rule 1", "Not now.")
	offline("refund", large, "--as", "intern").want(1, "Not now.")
	offline("refund", large, "--roles", "Other").want(1, "Orders.Cancel")
	offline("refund", `{"cents":5001}`, "--preview", "{}").want(1, "budget")
	offline("refnud").want(1, "it has:", "refund")
	if got := decoded[api.Verdict](offline("pair", "--json").want(0)); got.Approval.Quorum != 2 {
		t.Errorf("got %+v", got.Approval)
	}
	tm.approver.run("list", "--all").want(0, "no intents")

	id := tm.agent.ask("refund", large)
	tm.approver.run("list").want(0, "0/2", "large", "Refund 20.00 EUR")
	tm.approver.run("approve", id, "-y").want(0, "Refund 20.00 EUR", "not bound", `open\u001b`, "holder of Finance")
	tm.approver.run("show", id).want(0, "Needs      1 person", "large: args.cents > 1000")
	tm.user("another", "--approver", "--roles", "Orders.Approve").typing("n\n", "approve", id).want(1, "would not help")
	tm.wantEffects(0)
	tm.agent.run("call", "blind").want(4, "may or may not")
}

func TestGrantShowsTheCallAndAsks(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	grant := []string{"grant", "refund", `{"cents":500}`, "--for", "requester"}
	tm.approver.typing("n\n", grant...).want(1, "Refund 5.00 EUR", "[y/N]", "not granted")
	tm.approver.run(grant...).want(1, "--yes")
	tm.agent.run(append(grant, "--yes")...).want(1, "Only a person")
	tm.agent.run("withdraw", tm.agent.ask("refund", `{"cents":500}`)).want(0)
	tm.approver.typing("y\n", grant...).want(0, "Granted")
	tm.agent.run("call", "refund", `{"cents":500}`).want(0)
	tm.wantEffects(1)
}

func TestHaltResumeRevoke(t *testing.T) {
	t.Parallel()
	tm := newTeam(t)
	admin := tm.user("admin", "--approver", "--roles", "Nodgate.Admin")
	admin.run("halt").want(2, "--reason")
	admin.run("halt", "--tool", "", "--reason", "x").want(2, "cannot be empty")
	admin.run("halt", "--subject= ", "--reason", "x").want(2, "cannot be empty")
	admin.run("halt", "--gateway", "--tool", "note", "--reason", "x").want(2, "--gateway", "--tool")
	admin.run("halt", "--list", "--reason", "x").want(2, "--list", "--reason")
	admin.run("resume", "").want(2, "cannot be empty")
	waiting := tm.agent.ask("note", `{"text":"before the halt"}`)
	admin.run("halt", "--tool", "note", "--reason", "Incident.").want(0, "Halted all calls of note", "No gated call")
	tm.approver.run("list").want(0, "pending, halted")
	tm.approver.typing("n\n", "approve", waiting).want(1, "HALTED", "Incident.", "ends it for good", "still pending")
	all := decoded[api.Halted](admin.run("halt", "--reason", "Worse.", "--json").want(0))
	admin.run("halt", "--list").want(0, all.ID, "Incident.")
	admin.run("resume", "--subject", "requester").want(1, "no such halt")
	admin.run("resume", all.ID).want(0, "Lifted", "all calls of note")
	tm.agent.run("call", "note").want(1, "Incident.")
	admin.run("resume", "--tool", "note").want(0, "No halt is in force")

	id := tm.agent.ask("note", `{}`)
	admin.run("revoke", "requester", "--reason", "Left.").want(0, "Revoked")
	admin.run("show", id).want(0, "refused")
	tm.agent.run("list").want(1, "revoked")
}
