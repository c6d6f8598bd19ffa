package upgrade_test

import (
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAWaitingCallIsNotSentInANewStyle(t *testing.T) {
	t.Parallel()
	s := newSite(t, false)
	s.YAML += `
  prune:
    {backend: once, request: DELETE /branches, input: {type: object, additionalProperties: true}, roles: [], wait: 0s, approval: {roles: [Approve]}}
`
	s.serve(released(t))
	listed, single := s.agent().Ask("prune", `{"labels":[1]}`), s.agent().Ask("prune", `{"label":1}`)
	s.process.Kill()

	s.serve(today(t))
	approver := s.Person("second", "Approve")
	approver.Decide(listed, intent.Approve, "")
	s.agent().Await(listed.ID).Want(intent.Refused, "Send it again")
	approver.Approve(single)
	s.agent().Await(single.ID).Want(intent.Succeeded)
	again := s.agent().Ask("prune", `{"labels":[1]}`)
	approver.Approve(again)
	rig.Equal(t, s.Backend.AwaitEffects(2)[1].URI, "/branches?labels=1")
}
