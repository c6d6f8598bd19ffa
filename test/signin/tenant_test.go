package signin_test

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

const deletions = rig.Shop + `  delete:
    backend: once
    request: DELETE /things/{id}
    input: {type: object, required: [id], properties: {id: {type: string}}}
    roles: [Ask]
    budgets: [{max: 2, per: 1h, by: tenant}]
    approval:
      roles: [Approve]
      quorum: 0
      rules: [{when: 'caller.claims.?team.orValue("") == "audit" && caller.email == "ada@example.com" && caller.name == "Ada"', refuse: Not this team.}]
`

// A firm has staff at the rig's provider, and jobs at another.
type firm struct {
	*rig.Rig
	ci *identitytest.Provider
}

func newFirm(t *testing.T, staff, ci string) firm {
	f := firm{rig.Prepare(t, deletions), identitytest.New(t)}
	f.configure(staff, ci)
	return f
}

func (f firm) configure(staff, ci string) {
	f.Issuers = fmt.Sprintf("  - {issuer: '{{provider}}', audiences: [api://nodgate], approver_clients: [approver-client], %s}\n  - {issuer: %s, audiences: [api://nodgate], %s}",
		staff, f.ci.URL, ci)
}

func (f firm) job(subject string, roles ...string) string {
	return f.ci.Token(claims{"sub": subject, "roles": roles, "azp": identitytest.ApproverClient, "repository": "acme/site"})
}

func TestIssuersOfOneTenantAreOneOrganisation(t *testing.T) {
	t.Parallel()
	f := newFirm(t, "tenant: acme, claims: [team]", `tenant: acme, grant_roles: [{when: 'claims.repository == "acme/site"', roles: [Ask]}, {when: claims.missing, roles: [Read]}]`)
	f.Node = f.Start()
	job, person, admin := f.Connect(f.job("ada")), f.Agent("ada", "Ask"), f.Person("admin", intent.RoleAdmin)

	asked := job.Ask("send_payment", `{"amount_cents":1}`)
	rig.Equal(t, person.Ask("send_payment", `{"amount_cents":1}`).ID == asked.ID, false)
	f.User(f.job("bob", "Approve")).Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeNotAPerson)
	f.User(f.job("bob", intent.RoleAdmin)).Do(http.MethodGet, "/v1/halts", nil).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	f.Person(f.ci.URL+"#ada").Do(http.MethodGet, "/v1/intents", nil).WantProblem(http.StatusUnauthorized, "invalid_token")
	caller := f.Person("ada", "Approve").Approve(asked).Caller
	rig.Equal(t, []string{caller.Tenant, caller.Subject, string(caller.Kind)}, []string{"acme", f.ci.URL + "#ada", "app"})

	auditor := claims{"name": "Ada", "email": "ada@example.com", "team": "audit"}
	f.Connect(f.Token("ada", asks, auditor)).Call("delete", `{"id":"0"}`).WantText("Not this team")
	auditor["email_verified"] = false
	f.Connect(f.Token("ada", asks, auditor)).Call("delete", `{"id":"1"}`).Want(intent.Succeeded)
	job.Call("delete", `{"id":"2"}`).Want(intent.Succeeded)
	job.Call("delete", `{"id":"3"}`).WantText("budget")

	rig.As[api.Halted](admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Reason: "incident"}))
	job.Call("send_payment", `{"amount_cents":2}`).WantRefusal(intent.CodeHalted)
}

func TestTheSamePeopleAtTwoIssuers(t *testing.T) {
	t.Parallel()
	f := newFirm(t, "tenant: acme", "tenant: acme, approver_clients: [approver-client]")
	_, err := f.TryStart()
	rig.Contains(t, fmt.Sprint(err), "one person could approve as two", "same_people_as")

	f.configure("subject_claim: email", "same_people_as: '{{provider}}', subject_claim: user.mail, approver_clients: [approver-client]")
	f.Node = f.Start()
	asked := f.Connect(f.Token("1", asks, claims{"email": "Ada@example.com"})).Ask("send_payment", `{"amount_cents":1}`)
	other := func(mail any) *rig.User {
		return f.User(f.ci.Token(claims{"user": claims{"mail": mail}, "roles": "Approve", "azp": identitytest.ApproverClient}))
	}
	other("ada@example.com").Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeSelfApproval)
	rig.Contains(t, other(nil).Decide(asked, intent.Approve, "").WantProblem(http.StatusUnauthorized, "invalid_token"), "subject_claim")
	other("bob@example.com").Approve(asked)
}

func TestMovingAnIssuerDropsNothingUnasked(t *testing.T) {
	t.Parallel()
	f := newFirm(t, "", "")
	f.Node = f.Start()
	for _, admin := range []*rig.User{f.Person("admin", intent.RoleAdmin), f.User(f.job("admin", intent.RoleAdmin))} {
		rig.As[api.Halted](admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Reason: "incident"}))
	}
	f.Stop()
	var err error
	for _, move := range [][3]string{
		{"tenant: acme", "", "would move to the tenant acme"},
		{"subject_claim: email", "", "would get other subjects"},
		{"", "tenant: '{{provider}}'", f.ci.URL + " would move"},
	} {
		f.configure(move[0], move[1])
		_, err = f.TryStart()
		rig.Contains(t, fmt.Sprint(err), move[2])
	}
	f.YAML += regexp.MustCompile(`accept_lapses: \[.*?\]`).FindString(err.Error())
	f.Node = f.Start()
	f.Connect(f.job("ada", "Ask")).Call("send_payment", `{"amount_cents":1}`).WantRefusal(intent.CodeHalted)
}

func TestAnOperatorHaltsEveryTenant(t *testing.T) {
	t.Parallel()
	f := newFirm(t, "operators: [olga]", "approver_clients: [approver-client]")
	f.Node = f.Start()
	ask := api.HaltRequest{Gateway: true, Reason: "incident"}
	for _, other := range []*rig.User{f.Person("admin", intent.RoleAdmin), f.User(f.job("olga")), f.User(f.Token("olga", nil, nil))} {
		rig.Equal(t, other.Do(http.MethodPost, "/v1/halts", ask).Status, http.StatusForbidden)
	}
	waiting := f.Connect(f.job("ada", "Ask")).Ask("send_payment", `{"amount_cents":1}`)
	operator := func(args ...string) string {
		said, _ := command.Run(t, append(args, "--gateway", "--url", f.URL, "--token", f.Person("olga").Token)...)
		return said
	}
	said := operator("halt", "--reason", "incident")
	rig.Contains(t, said, "Halted all calls of every tenant.")
	f.Restart()
	job := f.Connect(f.job("ada", "Ask"))
	f.User(f.job("bob", "Approve")).Approve(waiting)
	job.Await(waiting.ID).Want(intent.Refused, "incident")
	f.Agent("ada", "Read").Call("get_order", `{"order_id":"1"}`).WantRefusal(intent.CodeHalted)
	id := regexp.MustCompile(`gateway-\w+`).FindString(said)
	f.User(f.job("admin", intent.RoleAdmin)).Do(http.MethodDelete, "/v1/halts/"+id, nil).WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	rig.Contains(t, operator("resume"), "Lifted")
	job.Call("delete", `{"id":"1"}`).Want(intent.Succeeded)
}

func TestAnOperatorsAddressMatchesInEitherCase(t *testing.T) {
	t.Parallel()
	f := newFirm(t, "subject_claim: email, operators: [Olga@Example.com]", "")
	f.Node = f.Start()
	olga := f.User(f.Token("1", nil, claims{"email": "Olga@Example.com", "azp": identitytest.ApproverClient}))
	rig.Contains(t, string(olga.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Gateway: true, Reason: "incident"}).Body), "gateway-")
}
