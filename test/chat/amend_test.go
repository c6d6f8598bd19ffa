package chat_test

import (
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func successorOf(r *rig.Rig, h api.Handle) api.Handle {
	r.T.Helper()
	rig.Eventually(r.T, "the amendment", func() bool { return intentOf(r, h).Successor != "" })
	return api.Handle{ID: intentOf(r, h).Successor}
}

func TestAnAmendedCardLeadsToItsSuccessors(t *testing.T) {
	r, s := startSlack(t, callbacks)
	rig.Equal(t, s.card(pay(r, 1, "fixed")).button("amend"), nil)
	agent := r.Agent("requester")
	h := agent.Ask("adjust", `{"cents":500,"memo":"chairs","iban":"kept"}`)
	card := s.card(h)
	s.deliver(r.Node, s.press("UREADER", card, "amend"))
	s.told("UREADER", "lack the roles")
	for typed, want := range map[string]string{"five": "is not JSON", "900": "condition", "500": "own arguments"} {
		s.deliver(r.Node, s.press("UFIRST", card, "amend"))
		s.refused(r.Node, s.fill("UFIRST", map[string]string{"cents": typed}), want)
	}
	wantUndecided(r, h)

	s.deliver(r.Node, s.press("UFIRST", card, "amend"))
	s.deliver(r.Node, s.fill("UFIRST", map[string]string{"cents": " 50 ", "memo": `one "chair"`, "Reason": "One is enough."}))
	agent.Await(h.ID).Want(intent.Succeeded, "cents from 500 to 50")
	wantSent(r, `{"cents":50,"iban":"kept","memo":"one \"chair\""}`)
	next := s.card(successorOf(r, h), "Succeeded", "cents from 500 to 50", "Approved by First Approver")
	wantNoButtons(t, s.card(h, "Amended by First Approver", "One is enough.", "/archives/CMAIN/p"+next.ts))
}

func TestASuccessorThatNeedsMoreIsDecidedOnItsOwnCard(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := r.Agent("requester").Ask("adjust", `{"cents":5000,"memo":" odd\u202e"}`)
	s.deliver(r.Node, s.press("UFIRST", s.card(h), "amend"))
	s.deliver(r.Node, s.fill("UFIRST", map[string]string{"cents": "2000"}))
	s.deliver(r.Node, s.press("USECOND", s.card(successorOf(r, h), "1 person"), "approve"))
	wantSent(r, "{\"cents\":2000,\"memo\":\" odd\u202e\"}")
}
