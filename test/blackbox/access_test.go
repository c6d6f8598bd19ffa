package blackbox_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAccess(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)

	r.Scene("listing and calling take every role", func(t *testing.T, r *rig.Rig) {
		for roles, want := range map[string]bool{"Ask": false, "More": false, "Ask More": true} {
			agent := r.Agent("requester", strings.Fields(roles)...)
			list, err := agent.ListTools(t.Context(), nil)
			rig.Must(t, err)
			rig.Equal(t, list.CacheScope, "private")
			rig.Equal(t, slices.ContainsFunc(list.Tools, func(tool *mcp.Tool) bool { return tool.Name == "guarded" }), want)
			if result := agent.Call("guarded", `{}`); want {
				result.Want(intent.Pending)
			} else {
				result.WantRefusal(intent.CodeMissingRole, "Ask and More")
			}
		}
		r.Agent("requester").Call("read", `{}`).WantRefusal(intent.CodeMissingRole)
		rig.Equal(t, len(r.Backend.Requests()), 0)
	})
	r.Scene("annotations follow the method", func(t *testing.T, r *rig.Rig) {
		list, err := r.Agent("requester", "Ask", "More").ListTools(t.Context(), nil)
		rig.Must(t, err)
		hints := map[string][3]bool{}
		for _, tool := range list.Tools {
			hints[tool.Name] = [3]bool{tool.Annotations.ReadOnlyHint, *tool.Annotations.DestructiveHint, tool.Annotations.IdempotentHint}
		}
		rig.Equal(t, hints["read"], [3]bool{true, false, true})
		rig.Equal(t, hints["pay"], [3]bool{false, true, false})
		rig.Equal(t, hints["guarded"], [3]bool{false, true, true})
		rig.Equal(t, hints[api.ToolAwait], [3]bool{true, false, true})
	})
	r.Scene("a missing or bad token is challenged", func(t *testing.T, r *rig.Rig) {
		with := func(claim string, value any) string {
			return r.Token("requester", []string{"Ask"}, identitytest.Claims{claim: value})
		}
		for _, token := range []string{"", "garbage", with("aud", "other"), with("exp", 1), with("tid", "unlisted"), with("iss", "other")} {
			code := intent.Code("invalid_token")
			if token == "" {
				code = "missing_token"
			}
			response := r.User(token).Do(http.MethodPost, "/mcp", wireCall("read", `{}`))
			response.WantProblem(http.StatusUnauthorized, code)
			rig.Contains(t, response.Header.Get("WWW-Authenticate"), `resource_metadata="`+r.URL+`/.well-known/oauth-protected-resource/mcp"`)
			r.User(token).Do(http.MethodGet, "/v1/intents", nil).WantProblem(http.StatusUnauthorized, code)
		}
	})
	r.Scene("metadata names the resource and its issuer", func(t *testing.T, r *rig.Rig) {
		for _, suffix := range []string{"", "/mcp"} {
			metadata := rig.As[oauthex.ProtectedResourceMetadata](r.User("").Do(http.MethodGet, "/.well-known/oauth-protected-resource"+suffix, nil))
			rig.Equal(t, metadata.Resource, r.URL+"/mcp")
			rig.Equal(t, metadata.AuthorizationServers, []string{r.Provider.URL})
		}
	})
	r.Scene("a foreign Origin or Host is refused", func(t *testing.T, r *rig.Rig) {
		send := func(adjust func(*http.Request)) rig.Response {
			return r.Person("requester", "Ask").Do(http.MethodPost, "/mcp", wireCall("read", `{}`), adjust)
		}
		send(func(q *http.Request) { q.Header.Set("Origin", "https://other.example") }).WantProblem(http.StatusForbidden, "wrong_origin")
		send(func(q *http.Request) { q.Host = "other.example" }).WantProblem(http.StatusForbidden, "wrong_host")
		rig.Equal(t, len(r.Backend.Requests()), 0)
		rig.Equal(t, send(func(q *http.Request) { q.Header.Set("Origin", r.URL) }).Status, http.StatusOK)
	})
	r.Scene("built-in tools reach only the caller's intents", func(t *testing.T, r *rig.Rig) {
		agent, other := requester(r), r.Agent("other", "Ask", "Approve", intent.RoleAdmin)
		asked := agent.Ask("pay", `{}`)
		other.Call(api.ToolAwait, rig.ByID(asked.ID)).WantRefusal(intent.CodeNotFound)
		other.Call(api.ToolWithdraw, rig.ByID(asked.ID)).WantRefusal(intent.CodeNotFound)
		rig.Equal(t, other.Call(api.ToolList, `{}`).Text, `{"intents":[]}`)
		agent.Call(api.ToolList, `{"status":"pending"}`).WantText(string(asked.ID))
		agent.Call(api.ToolWithdraw, rig.ByID(asked.ID)).Want(intent.Withdrawn)
		approver(r).Decide(asked, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeWrongStatus)
	})
	r.Scene("tenants are apart", func(t *testing.T, r *rig.Rig) {
		asked := requester(r).Ask("pay", `{}`)
		token := r.Token("requester", []string{"Ask", "Approve", intent.RoleAdmin, intent.RoleAudit},
			identitytest.Claims{"tid": rig.OtherTenant, "azp": identitytest.ApproverClient})
		outsider, agent := r.User(token), r.Connect(token)
		outsider.Do(http.MethodGet, "/v1/intents/"+string(asked.ID), nil).WantProblem(http.StatusNotFound, intent.CodeNotFound)
		outsider.Decide(asked, intent.Approve, "").WantProblem(http.StatusNotFound, intent.CodeNotFound)
		agent.Call(api.ToolWithdraw, rig.ByID(asked.ID)).WantRefusal(intent.CodeNotFound)
		rig.Equal(t, len(outsider.Intents("")), 0)
		rig.Equal(t, agent.Ask("pay", `{}`).ID == asked.ID, false)
		tail := string(outsider.Do(http.MethodGet, "/v1/audit/tail", nil).Body)
		rig.Contains(t, tail, rig.OtherTenant)
		rig.Lacks(t, tail, r.Tenant)
	})
}
