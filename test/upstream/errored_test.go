package upstream_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// erring is arguments that make the upstream report a tool error.
func erring(more string) string {
	return `{` + more + `"result":{"isError":true,"content":[{"type":"text","text":"disk full"}]}}`
}

func listed(u *rig.User, query string) (lines []string) {
	for _, in := range u.Intents(query) {
		lines = append(lines, fmt.Sprint(in.ID, " ", in.Status))
	}
	return lines
}

func TestErrored(t *testing.T) {
	t.Parallel()
	p := newProgram(t, tool("write", ""), tool("petty", ""), tool("pay", ""), tool("dual", ""), tool("save", ""), tool("peek", ""), tool("touch", ""))
	r := rig.New(t, `
backends:
  program:
    mcp: `+p.yaml("30s")+`
    expose:
      - {match: write, roles: [], wait: 0s, approval: {roles: [Approve], max_allow: 1h}, budgets: [{max: 2, per: 1h, by: tenant}]}
      - {match: petty, roles: [], wait: 0s, approval: {roles: [Approve], quorum: 0}}
      - {match: pay, `+gated+`, unique: {key: args.invoice, for: 24h}}
      - {match: dual, roles: [], wait: 0s, approval: {roles: [Approve], quorum: 2}}
      - {match: save, `+gated+`, reconcile: {tool: peek, arguments: {path: args.path}, succeeded: 'body.text == "saved"'}}
      - {match: touch, `+ungated+`}
`)
	r.Scene("the agent gets the error, and an identical call needs a person", func(t *testing.T, r *rig.Rig) {
		agent := r.Agent("requester")
		rig.As[api.Allowance](r.Person("approver", "Approve").Do(http.MethodPost, "/v1/allowances", api.AllowRequest{Tool: "write", Subject: "requester", When: "true", For: "1h"}))
		for _, name := range []string{"petty", "write"} {
			first := agent.Await(agent.Call(name, erring("")).ID).Want(intent.Errored, "disk full", "may have done part of its work")
			again := agent.Ask(name, erring(""))
			rig.Equal(t, r.Person("approver", "Approve").Intent(again.ID).Repeat.ID, first.ID)
			approved(r, agent, again).Want(intent.Errored)
			rig.Equal(t, r.Person("approver", "Approve").Intent(again.ID).Decisions[0].Channel, "api")
		}
		rig.Contains(t, admin(r, "", 4, "call", "touch", erring(""), "--json"), `"errored"`, "disk full")
	})
	r.Scene("it keeps its budget until it is resolved as failed, also after a repeat", func(t *testing.T, r *rig.Rig) {
		agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
		first := approved(r, agent, agent.Ask("write", erring(""))).Want(intent.Errored)
		second := approved(r, agent, agent.Ask("write", erring(""))).Want(intent.Errored)
		agent.Call("write", `{}`).WantRefusal(intent.CodeOverBudget)

		rig.Equal(t, rig.As[api.Intent](approver.Resolve(first.ID, intent.Failed, "The file is as it was.")).Status, intent.Failed)
		approver.Resolve(first.ID, intent.Succeeded, "Or is it?").WantProblem(http.StatusConflict, intent.CodeWrongStatus)
		agent.Await(first.ID).Want(intent.Failed, "as it was")
		rig.Equal(t, listed(approver, ""), []string{string(first.ID) + " failed", string(second.ID) + " errored"})
		rig.Equal(t, listed(approver, "status=errored"), []string{string(second.ID) + " errored"})
		rig.Equal(t, listed(approver, "status=failed"), []string{string(first.ID) + " failed"})

		rig.As[api.Intent](approver.Resolve(second.ID, intent.Succeeded, "The file is whole."))
		rig.Equal(t, listed(approver, "status=errored"), nil)
		approved(r, agent, agent.Ask("write", `{}`)).Want(intent.Succeeded)
		agent.Call("write", `{"n":1}`).WantRefusal(intent.CodeOverBudget)
	})
	r.Scene("it keeps its business key until it is resolved as failed", func(_ *testing.T, r *rig.Rig) {
		agent, arguments := r.Agent("requester"), erring(`"invoice":"INV-7",`)
		first := approved(r, agent, agent.Ask("pay", arguments)).Want(intent.Errored)
		agent.Call("pay", arguments).WantRefusal(intent.CodeDuplicate)
		agent.Call("pay", `{"invoice":"INV-7"}`).WantRefusal(intent.CodeDuplicate)
		rig.As[api.Intent](r.Person("approver", "Approve").Resolve(first.ID, intent.Failed, "Not on the statement."))
		approved(r, agent, agent.Ask("pay", `{"invoice":"INV-7"}`)).Want(intent.Succeeded)
	})
	r.Scene("resolving it takes the quorum, and leaves a waiting repeat alone", func(t *testing.T, r *rig.Rig) {
		agent, one, other := r.Agent("requester"), r.Person("one", "Approve"), r.Person("approver", "Approve")
		first := agent.Ask("dual", erring(""))
		one.Approve(first)
		approved(r, agent, first).Want(intent.Errored)
		rig.Equal(t, rig.As[api.Intent](one.Resolve(first.ID, intent.Failed, "Looked.")).Status, intent.Errored)
		again := agent.Ask("dual", erring(""))
		one.Approve(again)
		rig.Equal(t, rig.As[api.Intent](other.Resolve(first.ID, intent.Failed, "Looked too.")).Status, intent.Failed)
		approved(r, agent, again).Want(intent.Errored)
		rig.Equal(t, other.Intent(first.ID).Status, intent.Failed)
	})
	r.Scene("a look-up settles it, unless it may have seen a repeat's work", func(t *testing.T, r *rig.Rig) {
		agent, approver, arguments := r.Agent("requester"), r.Person("approver", "Approve"), erring(`"path":"file",`)
		first := approved(r, agent, agent.Ask("save", arguments)).Want(intent.Errored)
		second := approved(r, agent, agent.Ask("save", arguments)).Want(intent.Errored)
		waiting := agent.Ask("save", arguments)
		p.write("file", "saved")
		rig.Eventually(t, "the second is reconciled", func() bool { return approver.Intent(second.ID).Status == intent.Succeeded })
		rig.Equal(t, []intent.Status{approver.Intent(first.ID).Status, approver.Intent(waiting.ID).Status}, []intent.Status{intent.Errored, intent.Pending})
	})
}
