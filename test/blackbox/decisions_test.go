package blackbox_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestDecisions(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)

	r.Scene("refusals leave the intent pending", func(t *testing.T, r *rig.Rig) {
		asked, roles := r.Agent("requester", "Ask", "More").Ask("guarded", `{}`), []string{"Approve", "More"}
		with := func(claim string, value any) *rig.User {
			return r.User(r.Token("approver", roles, identitytest.Claims{"azp": identitytest.ApproverClient, claim: value}))
		}
		for _, c := range []struct {
			who  *rig.User
			code intent.Code
		}{
			{r.Person("requester", roles...), intent.CodeSelfApproval},
			{with("idtyp", "app"), intent.CodeNotAPerson},
			{with("act", map[string]string{"sub": "agent"}), intent.CodeNotAPerson},
			{with("azp", identitytest.Client), intent.CodeWrongClient},
			{approver(r), intent.CodeMissingRole},
			{r.Person("admin", intent.RoleAdmin), intent.CodeMissingRole},
		} {
			c.who.Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, c.code)
			c.who.Decide(asked, intent.Deny, "").WantProblem(http.StatusForbidden, c.code)
		}
		person := r.Person("approver", roles...)
		person.Decide(api.Handle{ID: asked.ID}, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeWrongDigest)
		person.Decide(asked, "maybe", "").WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		person.Decide(asked, intent.Deny, strings.Repeat("é", 1001)).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		for _, body := range []string{``, `{"verdict":"deny","verdict":"approve"}`, `{"Verdict":"approve"}`} {
			person.Do(http.MethodPost, "/v1/intents/"+string(asked.ID)+"/decisions", []byte(body)).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		}
		rig.Equal(t, len(person.Intent(asked.ID).Decisions), 0)
		rig.Equal(t, rig.As[api.Intent](person.Decide(asked, intent.Deny, strings.Repeat("é", 1000))).Status, intent.Denied)
	})
	r.Scene("quorum 2 takes two people", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		asked := agent.Ask("pair", `{}`)
		rig.Equal(t, approver(r).Approve(asked).Status, intent.Pending)
		approver(r).Decide(asked, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeAlreadyDecided)
		r.Person("second", "Approve").Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
		r.Person("third", "Approve").Decide(asked, intent.Deny, "").WantProblem(http.StatusConflict, intent.CodeWrongStatus)
		agent.Call(api.ToolWithdraw, rig.ByID(asked.ID)).Want(intent.Succeeded, "Too late")
		r.Backend.WantEffects(1)
	})
	r.Scene("allow_self admits the person but not their agent", func(_ *testing.T, r *rig.Rig) {
		agent := r.Agent("requester", "Ask", "Approve")
		asked := agent.Ask("own", `{}`)
		r.User(agent.Token).Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeWrongClient)
		r.Person("requester", "Approve").Approve(asked)
		agent.Await(asked.ID).Want(intent.Succeeded)
	})
	r.Scene("a denial's reason reaches the agent", func(_ *testing.T, r *rig.Rig) {
		agent := requester(r)
		asked := agent.Ask("pair", `{}`)
		approver(r).Approve(asked)
		rig.As[api.Intent](r.Person("second", "Approve").Decide(asked, intent.Deny, "Wrong payee."))
		agent.Await(asked.ID).Want(intent.Denied, "Wrong payee.")
		r.Backend.WantEffects(0)
	})
	r.Scene("an undecided intent expires with nobody watching", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		asked := agent.Call("brief", `{}`).Handle
		audited(t, r, intent.Expired)
		rig.Equal(t, approver(r).Decide(asked, intent.Approve, "").Status, http.StatusConflict)
		agent.Await(asked.ID).Want(intent.Expired)
	})
	r.Scene("an unknown outcome is joined until approvers resolve it", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(rig.Drop)
		agent, first, second := requester(r), approver(r), r.Person("second", "Approve")
		asked := agent.Ask("pair", `{}`)
		first.Resolve(asked.ID, intent.Failed, "checked").WantProblem(http.StatusConflict, intent.CodeWrongStatus)
		first.Approve(asked)
		second.Approve(asked)
		agent.Await(asked.ID).Want(intent.Unknown, "Do not send it again")
		rig.Equal(t, agent.Call("pair", `{}`).Want(intent.Unknown).ID, asked.ID)

		r.Person("requester", "Approve").Resolve(asked.ID, intent.Failed, "checked").WantProblem(http.StatusForbidden, intent.CodeSelfApproval)
		r.Person("other").Resolve(asked.ID, intent.Failed, "checked").WantProblem(http.StatusForbidden, intent.CodeMissingRole)
		first.Resolve(asked.ID, intent.Failed, " ").WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		first.Resolve(asked.ID, intent.Denied, "checked").WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		rig.Equal(t, rig.As[api.Intent](first.Resolve(asked.ID, intent.Succeeded, "checked")).Status, intent.Unknown)
		rig.Equal(t, rig.As[api.Intent](second.Resolve(asked.ID, intent.Succeeded, "on the statement")).Status, intent.Succeeded)
		rig.Equal(t, agent.Call("pair", `{}`).Want(intent.Succeeded, "on the statement").ID, asked.ID)
		r.Backend.WantEffects(1)
	})
	r.Scene("lists page through open and then ended intents", func(t *testing.T, r *rig.Rig) {
		agent, person := requester(r), approver(r)
		var ids []intent.ID
		for n, tool := range []string{"pay", "pair", "pay", "pair", "pay"} {
			asked := agent.Ask(tool, fmt.Sprintf(`{"n":%d}`, n))
			if ids = append(ids, asked.ID); n < 3 {
				rig.As[api.Intent](person.Decide(asked, intent.Deny, ""))
			}
		}
		for query, places := range map[string][]int{
			"limit=1": {4, 3, 2, 1, 0}, "limit=2": {4, 3, 2, 1, 0}, "limit=1000": {4, 3, 2, 1, 0},
			"limit=1&status=pending": {4, 3}, "limit=2&status=Denied": {2, 1, 0}, "limit=1&tool=pair": {3, 1},
			"prefix=" + ids[1].Short(): {1}, "status=failed": nil,
		} {
			var got []int
			for _, in := range person.Intents(query) {
				got = append(got, slices.Index(ids, in.ID))
			}
			rig.Equal(t, got, places)
		}
		for _, query := range []string{"status=open", "limit=0", "limit=1001", "cursor=x"} {
			person.Do(http.MethodGet, "/v1/intents?"+query, nil).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
		}
		rig.Equal(t, len(r.Person("other").Intents("")), 0)
		rig.Equal(t, len(r.Person("admin", intent.RoleAdmin).Intents("")), len(ids))
	})
}
