package upstream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestANewPrefixKeepsBudgetsAndHalts(t *testing.T) {
	t.Parallel()
	p := newProgram(t, tool("write", ""), tool("erase", ""))
	r := rig.New(t, `backends: {program: {mcp: `+p.yaml("30s")+`, prefix: a_,
  expose: [{match: "*", roles: [], approval: {roles: [Approve], quorum: 0}, budgets: [{max: 1, per: 1h}]}]}}`)
	r.Agent("requester").Call("a_write", `{"n":1}`).Want(intent.Succeeded)
	admin(r, "", 0, "halt", "--tool", "a_erase", "--reason", "Checking.")
	r.Stop()

	r.YAML = strings.Replace(r.YAML, "prefix: a_", "prefix: b_", 1)
	_, err := r.TryStart()
	rig.Contains(t, fmt.Sprint(err), "b_write seems to take the place of a_write", `was: ["a_*"]`)
	r.YAML = strings.Replace(r.YAML, "roles: [],", `roles: [], was: "a_*",`, 1)
	r.Node = r.Start()
	r.Agent("requester").Call("b_write", `{"n":2}`).WantRefusal(intent.CodeOverBudget)
	r.Agent("requester").Call("b_erase", `{}`).WantRefusal(intent.CodeHalted)
}
