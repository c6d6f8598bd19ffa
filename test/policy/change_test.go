//go:build unix

package policy_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// rewrite edits the rig's file, and reloads its first node.
func rewrite(r *rig.Rig, replacements ...string) error {
	r.YAML = strings.NewReplacer(replacements...).Replace(r.YAML)
	cfg, err := config.Load(r.ConfigFile())
	rig.Must(r.T, err)
	return r.Gateway.Reload(cfg)
}

func haltTool(r *rig.Rig, tool string) {
	r.T.Helper()
	rig.Equal(r.T, admin(r).Do("POST", "/v1/halts", map[string]string{"tool": tool, "reason": "Checking."}).Status/100, 2)
}

func TestARenamedToolKeepsItsControls(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, base+`
  old: {<<: *auto, unique: {key: args.to, for: 1h}, budgets: [{sum: args.amount, max: 100, per: 1h}]}
  tip: {<<: *auto}
  peek: {<<: *read}
`)
	r.StartNATS()
	r.Node = r.Start()
	other := r.Start()
	behind := other.Agent("requester", "Ask")
	agent, keyed := requester(r), func(key string) mcp.Meta { return mcp.Meta{api.MetaIdempotencyKey: key} }
	paid := agent.CallWith("old", `{"amount":40,"to":"INV-7"}`, keyed("a")).Want(intent.Succeeded)
	tipped := agent.CallWith("tip", `{}`, keyed("b")).Want(intent.Succeeded)
	r.Backend.Handle(rig.Reply(500, ""), ok)
	doubtful := agent.Call("tip", `{"n":1}`).Want(intent.Unknown)
	haltTool(r, "peek")

	refusal := fmt.Sprint(rewrite(r, "  old: {", "  mid: {", "  tip: {", "  gift: {", "  peek: {", "  look: {"))
	rig.Contains(t, refusal, `was: ["old"]`, `was: ["tip"]`, `was: ["peek"]`)
	_, err := r.TryStart()
	rig.Contains(t, fmt.Sprint(err), `was: ["old"]`)

	// The other process stays on the old file, and the two count together.
	rig.Must(t, rewrite(r, "  mid: {", "  old: {", "  gift: {", "  tip: {", "  look: {", "  peek: {", "args.amount, max", "int(args.amount), was: {sum: args.amount}, max"))
	agent.Call("old", `{"amount":20,"to":"INV-8"}`).Want(intent.Succeeded)
	behind.Call("old", `{"amount":20,"to":"INV-9"}`).Want(intent.Succeeded)
	behind.Call("old", `{"amount":21,"to":"INV-10"}`).WantRefusal(intent.CodeOverBudget)
	other.Stop()

	rig.Must(t, rewrite(r, "  old: {", "  mid: {was: old, ", "  tip: {", "  gift: {was: tip, ", "  peek: {", "  look: {was: peek, "))
	r.YAML = strings.Replace(r.YAML, "  mid: {was: old, ", "  new: {was: [old, mid], ", 1)
	r.Restart()
	agent = requester(r)
	agent.Call("new", `{"amount":21,"to":"INV-10"}`).WantRefusal(intent.CodeOverBudget)
	agent.Call("new", `{"amount":1,"to":"INV\u200b-7"}`).WantRefusal(intent.CodeDuplicate)
	rig.Equal(t, agent.CallWith("new", `{"amount":40,"to":"INV-7"}`, keyed("a")).ID, paid.ID)
	rig.Equal(t, agent.CallWith("gift", `{}`, keyed("b")).ID, tipped.ID)
	rig.Equal(t, agent.Call("gift", `{"n":1}`).ID, doubtful.ID)
	agent.CallWith("auto", `{}`, keyed("b")).WantRefusal(intent.CodeKeyReused)
	agent.Call("look", `{}`).WantRefusal(intent.CodeHalted)
	r.Backend.WantEffects(5)

	haltTool(r, "gift")
	rig.Must(t, rewrite(r, "  gift: {was: tip, ", "  treat: {was: [tip, gift], "))
	agent.Call("treat", `{"n":2}`).WantRefusal(intent.CodeHalted)
}

func TestToolsShareANamedBudgetAndBringTheirSpending(t *testing.T) {
	t.Parallel()
	r := rig.New(t, base+`
  refund: {<<: *auto, budgets: [{sum: args.amount, max: 100, per: 1h, by: tenant}]}
  bonus: {<<: *auto, budgets: [{sum: args.n, max: 100, per: 1h, by: tenant}]}
`)
	agent := requester(r)
	agent.Call("refund", `{"amount":30}`).Want(intent.Succeeded)
	agent.Call("bonus", `{"n":30}`).Want(intent.Succeeded)
	r.Backend.Handle(rig.Reply(400, ""), ok)
	agent.Call("bonus", `{"n":50}`).Want(intent.Failed)

	r.YAML += "budgets: {payouts: {by: tenant, per: 1h, max: 100}}\n"
	rig.Contains(t, fmt.Sprint(rewrite(r, "max: 100, per: 1h, by: tenant", "budget: payouts")), "refund would forget", "bonus would forget")
	rig.Must(t, rewrite(r, "max: 100}", "max: 100, was: [{tool: refund, sum: args.amount, by: tenant}, {tool: bonus, sum: args.n, by: tenant}]}"))
	agent.Call("refund", `{"amount":41}`).WantRefusal(intent.CodeOverBudget, "budget payouts of 100")
	agent.Call("bonus", `{"n":39}`).Want(intent.Succeeded)
	agent.Call("refund", `{"amount":2}`).WantRefusal(intent.CodeOverBudget)

	refusal := rewrite(r, "per: 1h", "per: 2h")
	rig.Contains(t, fmt.Sprint(refusal), "grows to 2h")
	names := regexp.MustCompile(`accept_lapses: \[(.*?)\]`).FindAllStringSubmatch(refusal.Error(), -1)
	r.YAML += "accept_lapses: [" + names[0][1] + ", " + names[1][1] + "]\n"
	r.Restart()
	requester(r).Call("refund", `{"amount":2}`).WantRefusal(intent.CodeOverBudget, "per 2h")
}

func TestATenantDoesNotTakeThePlaceOfAnother(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, base)
	r.Tenants = rig.Tenant
	r.Node = r.Start()
	haltTool(r, "pay")
	r.Stop()

	r.Tenants = rig.OtherTenant
	_, refusal := r.TryStart()
	rig.Contains(t, fmt.Sprint(refusal), "seems to take the place of "+rig.Tenant)
	r.YAML += regexp.MustCompile(`accept_lapses: \[.*?\]`).FindString(refusal.Error()) + "\n"
	r.Node = r.Start()

	r.Tenants += ", " + rig.Tenant
	r.Restart()
	requester(r).Call("pay", `{}`).WantRefusal(intent.CodeHalted)
}

func TestAChangeOfPolicyIsAuditedOnce(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, base)
	r.StartNATS()
	r.Node = r.Start()
	changes := func() (n int) {
		// A later entry shows that the audit log has caught up.
		marker := requester(r).Ask("pay", fmt.Sprintf(`{"n":%d}`, len(r.YAML))).ID
		rig.Eventually(t, "the audit log", func() (caughtUp bool) {
			n = 0
			for _, e := range r.Audit() {
				if caughtUp = caughtUp || e.Intent == marker; !caughtUp && e.Event == string(entry.Reloaded) {
					n++
				}
			}
			return caughtUp
		})
		return n
	}
	r.Restart()
	rig.Must(t, rewrite(r))
	rig.Equal(t, changes(), 0)

	r.YAML += "retention: 100h\n"
	r.Restart()
	r.Start().Stop()
	rig.Equal(t, changes(), 1)

	rig.Must(t, rewrite(r, "quorum: 2", "quorum: 10"))
	r.Start().Stop()
	rig.Must(t, rewrite(r, "failures: 1000", "failures: 10000"))
	rig.Equal(t, changes(), 3)

	// Who may call changes only at a start.
	r.Tenants = rig.Tenant
	r.YAML += "\n"
	rig.Must(t, rewrite(r))
	rig.Equal(t, changes(), 3)
	r.YAML += "\n"
	r.Restart()
	rig.Equal(t, changes(), 4)
}

func TestAReloadIsAuditedBeforeItTakesEffect(t *testing.T) {
	t.Parallel()
	r := rig.Prepare(t, base)
	process := r.Spawn()
	r.YAML += "  added: *read\n"
	r.ConfigFile()
	process.HangUp()
	rig.Eventually(t, "the reload", func() bool { return strings.Contains(r.Logs(), "reloaded the policy") })
	process.Kill()
	r.Node = r.Start()
	audited(t, r, string(entry.Reloaded))
}

func TestABoundFieldThatIsMissingRefuses(t *testing.T) {
	t.Parallel()
	r := rig.New(t, base+`
  cancel: {<<: *pay, preview: {request: GET /order, fields: [ok, stauts, lines.sku]}}
`)
	answer(r, rig.Reply(200, `{"ok":true,"status":"open","lines":[{"sku":1},{}]}`), ok)
	agent := requester(r)
	agent.Call("cancel", `{}`).WantRefusal(intent.CodeNoPreview, "lacks lines.sku, stauts")

	rig.Must(t, rewrite(r, "stauts, lines.sku]", "status, lines.sku], optional: [lines.sku]"))
	kept, lost := agent.Ask("cancel", `{"n":1}`), agent.Ask("cancel", `{"n":2}`)
	rig.Must(t, rewrite(r, "optional: [", "optional: [ok, "))
	approver(r).Approve(kept)
	agent.Await(kept.ID).Want(intent.Succeeded)
	answer(r, rig.Reply(200, `{"ok":true,"lines":[{"sku":1},{}]}`), ok)
	approver(r).Approve(lost)
	agent.Await(lost.ID).Want(intent.Refused, "lacks status")
	r.Backend.WantEffects(1)
}
