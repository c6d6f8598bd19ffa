package blackbox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// tally counts entries by event and code.
func tally(entries []entry.Entry) map[string]int {
	counts := map[string]int{}
	for _, logged := range entries {
		counts[strings.TrimSpace(logged.Event+" "+string(logged.Code))] += max(logged.Count, 1)
	}
	return counts
}

func TestAuditHasEverythingOnceAndNoSecrets(t *testing.T) {
	t.Parallel()
	const canary, arguments, flood = "canary", `{"memo":"canary"}`, 40
	r := rig.New(t, tools)
	r.Backend.Handle(rig.Reply(200, arguments), rig.Reply(200, arguments), rig.Reply(500, canary), rig.Drop)
	agent := r.Connect(r.Token("requester", []string{"Ask"}, identitytest.Claims{"name": canary, "preferred_username": canary}))

	agent.Call("read", arguments).WantText(canary)
	agent.CallWith("auto", arguments, mcp.Meta{api.MetaIdempotencyKey: canary}).Want(intent.Succeeded, canary)
	unknown := agent.Call("auto", arguments).Want(intent.Unknown)
	rig.As[api.Intent](approver(r).Resolve(unknown.ID, intent.Failed, canary))
	agent.Call("read", arguments).WantText("Failed")
	asked := agent.Ask("pay", arguments)
	r.Person("other").Decide(asked, intent.Approve, canary).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	rig.As[api.Intent](approver(r).Decide(asked, intent.Deny, canary))
	agent.Call("pay", `{"canary":1}`).WantRefusal(intent.CodeInvalid)
	_, err := agent.Try(t.Context(), canary, `{}`, nil)
	rig.Contains(t, fmt.Sprint(err), "unknown tool")
	approver(r).Do(http.MethodGet, "/v1/audit/tail", nil).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	for range flood {
		r.User(canary).Do(http.MethodPost, "/mcp", nil).WantProblem(http.StatusUnauthorized, "invalid_token")
	}
	r.Restart()

	entries := r.Audit()
	rig.Equal(t, tally(entries), map[string]int{
		"called": 1, "called no_answer": 1, "requested": 3, "claimed": 2, "answered": 1, "answered unclear_answer": 1, "resolved": 1, "decided": 1,
		"decision_refused missing_role": 1, "call_refused invalid": 1, "call_refused unknown_tool": 1,
		"access_refused missing_role": 1, "access_refused unauthenticated": flood,
	})
	rig.Equal(t, slices.ContainsFunc(entries, func(e entry.Entry) bool { return e.Count > 1 }), true)
	for i, logged := range entries {
		rig.Equal(t, logged.Index, uint64(i))
	}
	written := fmt.Sprint(entries) + r.Logs()
	rig.Lacks(t, written, canary)
	rig.Lacks(t, written, agent.Token)
}
