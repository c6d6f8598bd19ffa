package policy_test

import (
	"net/http"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const permits = `
tools:
  deploy: &permit
    permit: true
    input: {type: object, properties: {n: {type: integer}}}
    roles: []
    wait: 0s
    budgets: [{max: 3, per: 1h}]
    approval: {roles: [Approve]}
  build: {<<: *permit, wait: 1m, approval: {roles: [Approve], quorum: 0, repeatable: true}}
`

func TestAPermitPassesEveryCheckAndSendsNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t, permits)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	asked := agent.Ask("deploy", `{"n":1}`)
	approver.Approve(asked)
	rig.Equal(t, agent.Await(asked.ID).Want(intent.Permitted, "you may now do exactly this").Raw.IsError, false)
	rig.Equal(t, approver.Intent(agent.Ask("deploy", `{"n":1}`).ID).Repeat.Status, intent.Permitted)

	for range 3 {
		agent.Call("build", `{}`).Want(intent.Permitted)
	}
	agent.Call("build", `{}`).WantRefusal(intent.CodeOverBudget)

	// A permission that nobody has read is not handed out under a halt.
	unread := agent.Ask("deploy", `{"n":2}`)
	approver.Approve(unread)
	rig.Eventually(t, "it is permitted", func() bool { return approver.Intent(unread.ID).Status == intent.Permitted })
	rig.As[struct{}](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "deploy", Reason: "incident"}))
	agent.Call("deploy", `{"n":2}`).WantRefusal(intent.CodeHalted)
	rig.Equal(t, len(r.Backend.Requests()), 0)
}

func TestIdenticalCallsNeverShareAPermit(t *testing.T) {
	t.Parallel()
	r := rig.New(t, permits)
	agent, approver := r.Agent("requester"), r.Person("approver", "Approve")
	post := func() api.Intent {
		return rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/v1/intents", api.CallRequest{Tool: "deploy", Arguments: []byte(`{}`)}))
	}
	first := post()
	post()
	agent.Ask("deploy", `{}`)
	approver.Approve(first.Handle)
	rig.Eventually(t, "it is permitted", func() bool { return approver.Intent(first.ID).Status == intent.Permitted })
	rig.Equal(t, len(approver.Intents("status=pending")), 2)

	// The first caller has yet to read its permission.
	late := post()
	rig.Equal(t, late.Status, intent.Pending)
	rig.Equal(t, late.Repeat.ID, first.ID)
}
