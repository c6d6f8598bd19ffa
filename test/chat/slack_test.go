package chat_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const callbacks = "signing_secret: " + signingSecret

func prepareSlack(t *testing.T, transport string) (*rig.Rig, *fakeSlack) {
	t.Parallel()
	return slackRig(t, transport)
}

func slackRig(t testing.TB, transport string) (*rig.Rig, *fakeSlack) {
	s := newFakeSlack(t)
	return rig.Prepare(t, shop+`
slack:
  bot_token: `+botToken+`
  `+transport+`
  api_url: `+s.url+`
  team: `+ourTeam+`
  tenant: `+rig.Tenant+`
  channel: CMAIN
  approvers:
    UFIRST: {subject: first, name: First Approver, roles: [Approve]}
    usecond: {subject: second, roles: [Approve]}
    UREQUESTER: {subject: requester, roles: [Approve]}
    UREADER: {subject: reader, roles: [Read]}
`), s
}

func startSlack(t *testing.T, transport string) (*rig.Rig, *fakeSlack) {
	r, s := prepareSlack(t, transport)
	r.Node = r.Start()
	return r, s
}

func wantNoButtons(t *testing.T, card slackMessage) {
	t.Helper()
	if buttons := find(card.blocks, "button"); buttons != nil {
		t.Errorf("the card of an intent that has ended has the buttons %v", buttons)
	}
}

func TestACardFollowsItsIntentWhicheverChannelDecides(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := pay(r, 2, "chairs")
	card := s.card(h, "Approval needed: pay", "requester", "Pay 2 for chairs", `"memo": "chairs"`, "2 people with the role Approve")
	if dates := find(card.blocks, "date"); len(dates) != 1 || int64(at[float64](dates[0], "timestamp")) != h.ExpiresAt.Unix() || card.channel != "CMAIN" {
		t.Errorf("the card is in %s with the dates %v, want CMAIN and %v", card.channel, dates, h.ExpiresAt)
	}
	s.deliver(r.Node, s.press("UFIRST", card, "approve"))
	card = s.card(h, "Approval needed", "Approved by First Approver (slack)", "Still needs", "1 person with the role Approve")
	s.deliver(r.Node, s.press("UFIRST", card, "approve"))
	s.told("UFIRST", "already approved")

	r.Person("second", "Approve").Approve(h)
	wantNoButtons(t, s.card(h, "Succeeded: pay", "Approved by second (api)"))
	r.Backend.WantEffects(1)
	if by := intentOf(r, h).Decisions[0].By; by.Subject != "first" || by.Client != "slack" {
		t.Errorf("the first decision is by %+v", by)
	}
	s.deliver(r.Node, s.press("USECOND", card, "approve"))
	s.told("USECOND", "its status is succeeded")

	r.Agent("requester").Await(h.ID)
	s.card(pay(r, 2, "chairs"), "repeats an identical call", h.ID.Short(), "succeeded")
}

func TestDenyAsksForAReason(t *testing.T) {
	r, s := startSlack(t, callbacks)
	r.Backend.Handle(rig.Reply(http.StatusOK, `{"state":"shipped"}`))
	h := r.Agent("requester").Ask("refund", `{}`)
	card := s.card(h, "Preview", `"state": "shipped"`)
	if card.channel != "CREFUNDS" {
		t.Errorf("the card is in %s, want the tool's own channel", card.channel)
	}
	s.deliver(r.Node, s.press("UFIRST", card, "deny"))
	submission := s.submit("UFIRST", "It has shipped.")
	wantUndecided(r, h)
	s.deliver(r.Node, submission)
	wantNoButtons(t, s.card(h, "Denied: refund", "It has shipped."))
	r.Agent("requester").Await(h.ID).Want(intent.Denied, "It has shipped.")
}

func TestOnlyAMappedMemberDecides(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := pay(r, 1, "chairs")
	card := s.card(h)
	endpoint := r.URL + "/slack/interactions"

	for name, request := range map[string]struct {
		secret string
		age    time.Duration
	}{"forged": {"another secret", 0}, "stale": {signingSecret, 6 * time.Minute}, "early": {signingSecret, -10 * time.Minute}} {
		header, body := signSlack(request.secret, time.Now().Add(-request.age), s.press("UFIRST", card, "approve"))
		if status, _ := post(t, endpoint, header, body); status != http.StatusForbidden {
			t.Errorf("a %s request got HTTP %d", name, status)
		}
	}
	if status, _ := post(t, endpoint, nil, strings.Repeat("x", 513<<10)); status != http.StatusRequestEntityTooLarge {
		t.Errorf("a huge request got HTTP %d", status)
	}
	for user, side := range map[string][2]string{"UFIRST": {"user", "team_id"}, "USECOND": {"team", "id"}} {
		outsider := s.press(user, card, "approve")
		at[object](outsider, side[0])[side[1]] = "TTHEIRS"
		s.deliver(r.Node, outsider)
		if reply := s.told(user, "Only members of the workspace"); find(reply.blocks, "button") != nil {
			t.Errorf("an outsider was offered a link: %s", encode(reply.blocks))
		}
	}
	for user, why := range map[string]string{"UREQUESTER": "somebody else has to decide", "UREADER": "takes the role Approve", "USTRANGER": "not linked"} {
		s.deliver(r.Node, s.press(user, card, "approve"))
		s.told(user, why)
	}
	if link := at[string](s.told("USTRANGER").button("open"), "url"); !strings.HasPrefix(link, r.URL+"/inbox/link/") {
		t.Errorf("an unmapped member was offered %q", link)
	}
	tampered := s.press("UFIRST", card, "approve")
	find(tampered, "button")[0]["value"] = string(h.ID) + " sha256:another"
	s.deliver(r.Node, tampered)
	s.told("UFIRST", "digest")

	rig.As[api.Revoked](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/revocations", object{"subject": "second", "reason": "left"}))
	s.deliver(r.Node, s.press("USECOND", card, "approve"))
	s.told("USECOND", "revoked")
	wantUndecided(r, h)
	rig.Eventually(t, "the refusals in the audit log", func() bool {
		return slices.ContainsFunc(r.Audit(), func(e entry.Entry) bool { return e.Channel == "slack" && e.Code == intent.CodeUnauthenticated })
	})

	orgWide := s.press("UFIRST", card, "approve")
	orgWide["team"] = nil
	s.deliver(r.Node, orgWide)
	s.card(h, "Succeeded")
}

func TestAgentTextIsInertInSlack(t *testing.T) {
	r, s := startSlack(t, callbacks)
	h := r.Connect(r.Token("requester", nil, identitytest.Claims{"name": hostile})).Ask("pay", encode(object{"cents": 1, "memo": hostile}))
	card := s.card(h, "evil.example", `\u202e`)
	active := card.text + encode([]any{find(card.blocks, "mrkdwn"), find(card.blocks, "plain_text"), find(card.blocks, "link"), find(card.blocks, "button")})
	if hasAll(active, "evil") || hasAll(active, "!channel") || find(card.blocks, "broadcast") != nil {
		t.Errorf("an agent's text is where Slack could act on it: %s", active)
	}
	if words := card.words(); hasAll(words, "\u202e") || hasAll(words, "\n*Votes*") || hasAll(words, "\nApproved") {
		t.Errorf("an agent's text turns the card or starts a line of it: %s", words)
	}
}

func TestSomeCallsCanBeApprovedOnlyInTheInbox(t *testing.T) {
	r, s := startSlack(t, callbacks)
	long := r.Agent("requester").Ask("refund", encode(object{"memo": strings.Repeat("😀", 1500)}))
	secret := wire(r)
	for why, h := range map[string]api.Handle{
		"sensitive": secret,
		"passkey":   pay(r, 3, "step up"),
		"too long":  long,
	} {
		card := s.card(h, why, "Review it in the inbox")
		if card.button("approve") != nil || card.button("open")["url"] != r.URL+"/inbox/intents/"+string(h.ID) {
			t.Errorf("%s: the buttons are %v", why, find(card.blocks, "button"))
		}
		press := s.press("UFIRST", card, "deny")
		find(press, "button")[0]["action_id"] = "approve"
		s.deliver(r.Node, press)
		s.told("UFIRST", why)
		wantUndecided(r, h)
	}
	rig.As[api.Intent](r.Person("first", "Approve").Decide(secret, intent.Deny, "Not to "+iban))
	s.card(secret, "Denied", `"memo": "rent"`, "[sensitive]")
	if s.heard(iban) {
		t.Error("a sensitive argument reached Slack")
	}
}

func TestSlackSeesOnlyItsTenantsWaitingCalls(t *testing.T) {
	r, s := startSlack(t, callbacks)
	theirs := r.Connect(r.Token("requester", nil, identitytest.Claims{"tid": rig.OtherTenant})).Ask("pay", `{"cents":1,"memo":"theirs"}`)
	r.Agent("requester").Call("pay", `{"cents":0,"memo":"needs nobody"}`)
	card := s.card(pay(r, 1, "ours"))
	if s.heard("theirs") || s.heard("needs nobody") {
		t.Error("Slack was told of a call that is not for its approvers")
	}
	press := s.press("UFIRST", card, "approve")
	find(press, "button")[0]["value"] = string(theirs.ID) + " " + string(theirs.Digest)
	s.deliver(r.Node, press)
	s.told("UFIRST", "no such intent")
}

func TestSocketModeNeedsNoRouteAndReconnects(t *testing.T) {
	r, s := startSlack(t, "app_token: "+appToken)
	approved, denied := pay(r, 1, "chairs"), pay(r, 1, "tables")
	header, body := signSlack("", time.Now(), s.press("UFIRST", s.card(approved), "approve"))
	if status, _ := post(t, r.URL+"/slack/interactions", header, body); status != http.StatusNotFound {
		t.Errorf("without a signing secret, a callback got HTTP %d", status)
	}
	conn := s.connection()
	s.push(conn, s.press("UFIRST", s.card(approved), "approve"))
	s.card(approved, "Succeeded")

	rig.Must(t, conn.WriteJSON(object{"type": "disconnect", "reason": "refresh_requested"}))
	conn = s.connection()
	s.push(conn, s.press("UREADER", s.card(denied), "deny"))
	// The refusal is in the acknowledgement, unless the machine was too slow for that.
	if ack := s.push(conn, s.submit("UREADER", "No.")); !hasAll(at[string](ack, "payload", "errors", "reason"), "takes the role") {
		s.told("UREADER", "takes the role")
	}
	s.push(conn, s.press("UFIRST", s.card(denied), "deny"))
	s.push(conn, s.submit("UFIRST", "We have tables."))
	s.card(denied, "Denied", "We have tables.")
}

func TestOneReminderGoesOutBeforeALongWaitExpires(t *testing.T) {
	r, s := startSlack(t, callbacks+"\n  remind_before: 5s")
	h := r.Agent("requester").Ask("brief", `{}`)
	card := s.card(h)
	r.Restart()
	wantNoButtons(t, s.card(h, "Expired"))
	if reminders := s.matching(func(m slackMessage) bool { return m.thread == card.ts && hasAll(m.words(), "Still waiting") }); len(reminders) != 1 {
		t.Errorf("there were %d reminders, want 1", len(reminders))
	}
}
