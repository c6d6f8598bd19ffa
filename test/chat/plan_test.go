package chat_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestAPlanIsOneCard(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := plan(r, "Month end", step("adjust", 10, "a"), step("adjust", 20, "b"), step("pay", 2, "c"))
	card := s.card(h, "Approval needed: a plan of 3 steps", "Month end", "Steps 1–2: adjust", `2. {"cents":20,"memo":"b"}`,
		"Step 3: pay", "Summary: Pay 2 for c", "args.cents = 30 over 2 steps", "Steps 1–2: 1 person", "Step 3: 2 people")
	s.deliver(r.Node, s.press("UFIRST", card, "leaveout"))
	s.refused(r.Node, s.fill("UFIRST", map[string]string{"Steps to leave out": "Step"}), "keep at least one")
	s.deliver(r.Node, s.press("UFIRST", card, "leaveout"))
	s.deliver(r.Node, s.fill("UFIRST", map[string]string{"Steps to leave out": "Step 1:"}))
	shorter := s.card(h, "1. (left out)", "args.cents = 20 over 1 step", "Steps left out by First", "Step 3: 1 person")

	s.deliver(r.Node, s.press("USECOND", card, "approve"))
	s.told("USECOND", "digest")
	r.Backend.WantEffects(0)
	r.Restart()
	s.deliver(r.Node, s.press("USECOND", shorter, "approve"))
	wantNoButtons(t, s.card(h, "Succeeded", "Step 1: left out", "Steps 2–3: succeeded"))
	wantSent(r, `{"cents":20,"memo":"b"}`, `{"cents":2,"memo":"c"}`)
	rig.Equal(t, len(s.matching(func(m slackMessage) bool { return m.user == "" })), 1)
}

func TestAPlansCardSaysWhereItStopped(t *testing.T) {
	r, s := startSlack(t, callbacks)
	r.Backend.Handle(rig.Reply(http.StatusOK, "{}"), rig.Reply(http.StatusBadRequest, ""))
	failing, denied := plan(r, "Fails", step("pay", 1, "a"), step("pay", 1, "b"), step("pay", 1, "c")), plan(r, "Denied", step("pay", 1, "d"), step("pay", 1, "e"))
	s.deliver(r.Node, s.press("UFIRST", s.card(failing), "approve"))
	s.card(failing, "Failed", "Step 1: succeeded\nStep 2: failed\nStep 3: not run")
	s.deliver(r.Node, s.press("UFIRST", s.card(denied), "deny"))
	s.deliver(r.Node, s.submit("UFIRST", "Not today."))
	s.card(denied, "Denied: a plan", "Not today.")
}

func TestTheLongestPlanFitsIfItsStepsAreShort(t *testing.T) {
	r, s := startSlack(t, callbacks)
	var steps []object
	for n := range intent.MaxSteps {
		steps = append(steps, step("adjust", n, fmt.Sprintf("order %020d", n)))
	}
	h := plan(r, "All orders", steps...)
	card := s.card(h, "\n1. {", "\n100. {", "= 4950 over 100 steps")
	s.deliver(r.Node, s.press("UFIRST", card, "leaveout"))
	s.deliver(r.Node, s.fill("UFIRST", map[string]string{"Steps to leave out": "Step 100:"}))
	s.card(h, "Steps 1–99: succeeded")
	wantCards(t, s, 1, h)
}

func TestAPlanThatIsNotShownWholeIsApprovedOnlyInTheInbox(t *testing.T) {
	r, s := startSlack(t, callbacks)
	var long []object
	for n := range 5 {
		long = append(long, step("adjust", n, strings.Repeat("x", 2000)))
	}
	for why, h := range map[string]api.Handle{
		"too long":           plan(r, "Long", long...),
		"sensitive":          plan(r, "To "+iban, step("pay", 1, "a"), object{"tool": "wire", "arguments": object{"iban": iban}}),
		"passkey":            plan(r, "Step-up", step("pay", 1, "b"), step("pay", 3, "c")),
		"different channels": plan(r, "Apart", step("pay", 1, "d"), step("refund", 1, "for one team")),
	} {
		card := s.card(h, why)
		if card.button("approve") != nil || card.button("leaveout") != nil || card.button("open")["url"] != r.URL+"/inbox/plans/"+string(h.ID) {
			t.Errorf("%s: the buttons are %v", why, find(card.blocks, "button"))
		}
		press := s.press("UFIRST", card, "deny")
		find(press, "button")[0]["action_id"] = "approve"
		s.deliver(r.Node, press)
		s.told("UFIRST", why)
		wantUndecided(r, h)
	}
	if s.heard(iban) || s.heard("for one team") {
		t.Error("a step was shown where it does not belong")
	}
}
