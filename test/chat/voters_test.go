package chat_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestACardSaysWhoIsStillNeeded(t *testing.T) {
	r, s := startSlack(t, callbacks)
	agent := r.Agent("requester")
	h := agent.Ask("pair", `{}`)
	s.deliver(r.Node, s.press("UFIRST", s.card(h, "2 people with the role Approve or Read, one from each"), "approve"))
	s.deliver(r.Node, s.press("USECOND", s.card(h, "1 person"), "approve"))
	s.told("USECOND", "would not help")
	s.deliver(r.Node, s.press("UREADER", s.card(h, "1 person", "including a holder of Read"), "approve"))
	rig.Lacks(t, s.card(h, "Succeeded").words(), "Still needs")

	s.card(agent.Ask("owned", `{"iban":"shop","memo":"second"}`), "the role shop-owners, but not second")
	secret := s.card(agent.Ask("owned_secretly", encode(object{"iban": iban, "memo": "second"})), "whom the policy names")
	s.deliver(r.Node, s.press("UFIRST", secret, "deny"))
	s.refused(r.Node, s.submit("UFIRST", "No."), "lack the roles")
	if s.heard(iban) {
		t.Error("a role that was computed from a sensitive argument reached Slack")
	}
}

func TestAPressDoesNotEndWhatIsHalted(t *testing.T) {
	r, s := startSlack(t, callbacks)
	admin := r.Person("admin", intent.RoleAdmin)
	asked := map[string]api.Handle{"UFIRST": pay(r, 1, "chairs"), "USECOND": plan(r, "Two", step("adjust", 1, "a"), step("pay", 1, "b"))}
	halt := rig.As[api.Halted](admin.Do(http.MethodPost, "/v1/halts", api.HaltRequest{Tool: "pay", Reason: "incident"}))
	for user, h := range asked {
		s.deliver(r.Node, s.press(user, s.card(h), "approve"))
		s.told(user, "a halt would have ended")
		wantUndecided(r, h)
	}
	rig.Contains(t, rig.As[api.Plan](admin.Do(http.MethodGet, "/v1/plans/"+string(asked["USECOND"].ID), nil)).Matter().Halted, "incident")
	rig.As[api.HaltList](admin.Do(http.MethodDelete, "/v1/halts/"+halt.ID, nil))
	for user, h := range asked {
		s.deliver(r.Node, s.press(user, s.card(h), "approve"))
		s.card(h, "Succeeded")
	}
}

func TestAnEscalationTellsTheNewPeopleOnce(t *testing.T) {
	r, s := prepareSlack(t, callbacks)
	r.StartNATS()
	first := r.Start()
	r.Node = r.Start()
	h := r.Agent("requester").Ask("urgent", `{}`)
	in := func(channel string) func(slackMessage) bool {
		return func(m slackMessage) bool { return m.channel == channel && isCard(h)(m) }
	}
	s.await(in("CONCALL"), "the role Lead, or the role Approve")
	first.Stop()
	s.await(func(m slackMessage) bool { return m.channel == "CMAIN" && m.thread != "" }, "Escalated", "or the role Read")

	s.deliver(r.Node, s.press("UFIRST", s.await(in("CONCALL"), "or the role Read"), "approve"))
	wantNoButtons(t, s.await(in("CONCALL"), "Succeeded"))
	wantNoButtons(t, s.await(in("CMAIN"), "Succeeded"))
	rig.Equal(t, len(s.matching(func(slackMessage) bool { return true })), 3)
}

func TestAnEscalationGoesOutWhileTheFirstChannelFails(t *testing.T) {
	r, s := startSlack(t, callbacks)
	s.fail(func(_ string, form url.Values) string {
		return map[string]string{"CMAIN": "not_in_channel"}[form.Get("channel")]
	})
	rig.Equal(t, s.card(r.Agent("requester").Ask("urgent", `{}`)).channel, "CONCALL")
}

func TestACardShowsTheAgentsClaimsAsSuch(t *testing.T) {
	r, s := startSlack(t, callbacks)
	call := object{"tool": "explain", "arguments": object{"cents": 1, "nodgate_reason": "The customer asked."}}
	asked := rig.As[api.Intent](r.User(r.Token("requester", nil, nil)).Do(http.MethodPost, "/v1/intents", call, func(request *http.Request) {
		request.Header.Set(api.HeaderAgent, "coder")
		request.Header.Set(api.HeaderProject, "/src/shop")
	}))
	s.card(asked.Handle, "claim of why\nThe customer asked.", "says that it is\ncoder", "works in\n/src/shop")
}

func TestACardFollowsAPermitAndAJob(t *testing.T) {
	r, s := startSlack(t, callbacks)
	agent := r.Agent("requester")
	permit := agent.Ask("deploy", `{}`)
	s.deliver(r.Node, s.press("UFIRST", s.card(permit), "approve"))
	wantNoButtons(t, s.card(permit, "Permitted: deploy"))
	rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/v1/intents/"+string(permit.ID)+"/report", object{"exit_code": 3}))
	s.card(permit, "as its caller reports it\n3")

	r.Backend.Handle(rig.Reply(http.StatusAccepted, `{"job":"7","done":false}`))
	job := agent.Ask("export", `{}`)
	s.deliver(r.Node, s.press("UFIRST", s.card(job), "approve"))
	s.card(job, "running as a job")
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"done":true}`))
	s.card(job, "Succeeded")
}

func TestGridColleaguesDecideAndGuestsDoNot(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := pay(r, 2, "chairs")
	card := s.card(h)
	press := func(user, team, enterprise string) {
		payload := s.press(user, card, "approve")
		payload["team"], payload["enterprise"], at[object](payload, "user")["team_id"] = object{"id": team}, object{"id": enterprise}, "TOTHER"
		s.deliver(r.Node, payload)
	}
	press("UGUEST", ourTeam, ourGrid)
	s.told("UGUEST", "Only members")
	press("USECOND", "TOTHER", "ETHEIRS")
	s.told("USECOND", "Only members")
	press("UCOLLEAGUE", ourTeam, ourGrid)
	s.told("UCOLLEAGUE", "Link your account")
	wantUndecided(r, h)

	press("UFIRST", ourTeam, ourGrid)
	press("USECOND", "TOTHER", ourGrid)
	r.Agent("requester").Await(h.ID).Want(intent.Succeeded)
}
