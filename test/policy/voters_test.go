package policy_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const voters = `
backends: {git: {http: {base_url: "{{backend}}"}}}
tools:
  merge: &merge
    backend: git
    request: POST /merge
    input: {type: object, properties: {repo: {type: string}, n: {type: integer}}}
    roles: []
    wait: 0s
    approval: {any_of: [Maintainer, Lead]}
  owned:
    <<: *merge
    preview: {request: GET /pull}
    approval: {any_of: ["{args.repo}-owners", "{preview.teams}"], exclude: "[preview.author]"}
  urgent:
    <<: *merge
    approval:
      roles: [Lead]
      escalate: [{after: 300ms, any_of: [OnCall]}, {after: 10m, any_of: [Anybody]}]
      rules: [{when: args.n > 100, roles: [Board]}]
  frozen:
    <<: *merge
    approval:
      roles: [Lead]
      rules: [{when: 'now.getFullYear("Europe/Berlin") > 2000 && now >= timestamp(args.repo)', refuse: The freeze has begun.}]
  reasoned: {<<: *merge, approval: {roles: [Lead], require_reason: true}}
  watched: {<<: *merge, wait: 1m, approval: {roles: [Lead], one_from_each: [Finance, Legal], observe: true, rules: [{when: args.n > 100, refuse: Too many.}]}}
`

func TestOneOfSeveralRolesIsEnough(t *testing.T) {
	t.Parallel()
	r := rig.New(t, voters)
	agent := r.Agent("requester")
	asked := agent.Ask("merge", `{}`)
	rig.Contains(t, r.Person("other", "Other").Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeMissingRole), "Maintainer or Lead")
	r.Person("lead", "Lead").Approve(asked)
	agent.Await(asked.ID).Want(intent.Succeeded)
}

func TestWhoDecidesCanComeFromTheCallAndStaysSealed(t *testing.T) {
	t.Parallel()
	r := rig.New(t, voters)
	agent := r.Agent("requester")
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"author":"Author-Canary","teams":["ops"]}`))
	asked, byTeam := agent.Ask("owned", `{"repo":"repo-canary"}`), agent.Ask("owned", `{"repo":"other"}`)
	r.Person("stranger", "other-owners").Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	author := r.User(r.Token("7", []string{"repo-canary-owners"}, identitytest.Claims{"azp": identitytest.ApproverClient, "name": "author-canary"}))
	author.Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeExcluded)
	rig.Equal(t, len(author.Intents("status=pending")), 1)
	// A login counts beside a display name, also when only an earlier token has shown it.
	for i, claim := range []identitytest.Claims{{"preferred_username": "author-canary"}, {"upn": "author-canary@example.com"}, {"email": "author-canary@example.com"}} {
		claim["azp"], claim["name"] = identitytest.ApproverClient, "Ann Author"
		r.User(r.Token(strconv.Itoa(i), []string{"ops"}, claim)).Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeExcluded)
		r.Person(strconv.Itoa(i), "ops").Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeExcluded)
	}
	r.User(r.Token("operator", []string{"ops"}, identitytest.Claims{"azp": identitytest.ApproverClient, "name": "Operator", "preferred_username": "login-canary"})).Approve(byTeam)
	agent.Await(byTeam.ID).Want(intent.Succeeded)

	// Without an address of their own, somebody could be the one whose address is excluded.
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"author":"author@example.com","teams":["ops"]}`))
	byAddress := agent.Ask("owned", `{"repo":"third"}`)
	r.Person("operator", "ops").Decide(byAddress, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeExcluded)
	r.User(r.Token("8", []string{"ops"}, identitytest.Claims{"azp": identitytest.ApproverClient, "email": "operator@example.com"})).Approve(byAddress)
	agent.Await(byAddress.ID).Want(intent.Succeeded)

	r.Stop()
	rig.Must(t, filepath.WalkDir(r.Dir, func(path string, file fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); file.Type().IsRegular() && bytes.Contains(bytes.ToLower(data), []byte("-canary")) {
			t.Errorf("%s has the call's text", path)
		}
		return nil
	}))
}

func TestEscalationGoesByStoredTimeAndApprovesNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, voters)
	board, asked := r.Agent("requester").Ask("urgent", `{"n":1000}`), r.Agent("requester").Ask("urgent", `{"n":1}`)
	r.Restart()
	onCall := r.Person("on-call", "OnCall")
	rig.Eventually(t, "it is escalated", func() bool { return len(onCall.Intents("status=pending")) == 1 })
	r.Person("anybody", "Anybody").Decide(asked, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	onCall.Decide(board, intent.Approve, "").WantProblem(http.StatusForbidden, intent.CodeMissingRole)
	r.Backend.WantEffects(0)
	onCall.Approve(asked)
	r.Agent("requester").Await(asked.ID).Want(intent.Succeeded)
	rig.Equal(t, slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Event == "escalated" && e.Intent == asked.ID }), true)
}

func TestARuleReadsTheTimeAgainBeforeTheCallRuns(t *testing.T) {
	t.Parallel()
	r := rig.New(t, voters)
	agent := r.Agent("requester")
	// The freeze is put further off until a call gets in before it, which on a busy machine takes more than one try.
	var asked rig.Result
	var freeze time.Time
	for ahead := 200 * time.Millisecond; asked.Status != intent.Pending; ahead *= 2 {
		freeze = time.Now().Add(ahead)
		asked = agent.Call("frozen", `{"repo":"`+freeze.Format(time.RFC3339Nano)+`"}`)
	}
	<-time.After(time.Until(freeze))
	r.Person("lead", "Lead").Decide(asked.Handle, intent.Approve, "")
	agent.Await(asked.ID).Want(intent.Refused, "The freeze has begun.")
	agent.Call("frozen", `{"repo":"2020-01-01T00:00:00Z"}`).WantRefusal(intent.CodeRule)
}

func TestTheAgentsReasonReachesPeopleAndNoBackend(t *testing.T) {
	t.Parallel()
	r := rig.New(t, voters)
	agent, lead := r.Agent("requester"), r.Person("lead", "Lead")
	agent.Call("reasoned", `{"n":1}`).WantRefusal(intent.CodeInvalid, "nodgate_reason")
	asked := agent.Ask("reasoned", `{"n":1,"nodgate_reason":"The build is green."}`)
	rig.Equal(t, agent.Ask("reasoned", `{"n":1,"nodgate_reason":"Other words."}`).ID, asked.ID)
	rig.Equal(t, lead.Approve(asked).Why, "The build is green.")
	rig.Equal(t, r.Backend.AwaitEffects(1)[0].Body, `{"n":1}`)
}

func TestAnObservedToolAsksNobodyAndRecordsWhomItWould(t *testing.T) {
	t.Parallel()
	r := rig.New(t, voters)
	agent := r.Agent("requester")
	for range 2 {
		agent.Call("watched", `{"n":1}`).Want(intent.Succeeded)
	}
	rig.Contains(t, r.User(agent.Token).Intents("")[0].Approval.Enforced().Who(), "2 people", "one from each of Finance, Legal")
	agent.Call("watched", `{"n":1000}`).WantRefusal(intent.CodeRule)
	r.Backend.WantEffects(2)
	requested := slices.DeleteFunc(r.Audit(), func(e entry.Entry) bool { return e.Event != "requested" })
	rig.Equal(t, []int{*requested[0].Quorum, *requested[0].Observed}, []int{0, 2})
}
