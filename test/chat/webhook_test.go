package chat_test

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	eventKey = "the key that signs outgoing events"
	relayKey = "the key that the relaying bot signs with"
)

func whsec(key string) string { return "whsec_" + base64.StdEncoding.EncodeToString([]byte(key)) }

// signature follows the specification, and not the library that nodgate uses.
func signature(key, id, stamp, body string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(id + "." + stamp + "." + body))
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func startWebhook(t *testing.T, format string) (*rig.Rig, *rig.Backend) {
	t.Parallel()
	receiver := rig.NewBackend(t)
	return rig.New(t, shop+`
webhooks:
  bot:
    tenant: `+rig.Tenant+`
    format: `+format+`
    url: `+receiver.URL+`/hook?sig=in-the-url
    secret: `+whsec(eventKey)+`
    relay:
      secret: `+whsec(relayKey)+`
      approvers: {"@first:example.org": {subject: first, roles: [Approve]}}
`), receiver
}

// received waits for a request with every phrase, and returns its body.
func received(t *testing.T, receiver *rig.Backend, phrases ...string) (body any) {
	t.Helper()
	rig.Eventually(t, "a request with "+strings.Join(phrases, " and "), func() bool {
		return slices.ContainsFunc(receiver.Requests(), func(r rig.Request) bool { body = decode(r.Body); return hasAll(r.Body, phrases...) })
	})
	return body
}

func TestEventsAreSignedAndRetriedInOrderAcrossARestart(t *testing.T) {
	r, receiver := startWebhook(t, "events")
	receiver.Handle(rig.Drop, rig.Reply(http.StatusFound, "", "Location", receiver.URL+"/elsewhere"), rig.Reply(http.StatusServiceUnavailable, ""))
	r.Connect(r.Token("requester", nil, identitytest.Claims{"tid": rig.OtherTenant})).Ask("pay", `{"cents":1,"memo":"theirs"}`)
	h := pay(r, 1, "chairs")
	r.Person("first", "Approve").Approve(h)
	r.Agent("requester").Await(h.ID).Want(intent.Succeeded)
	rig.Eventually(t, "three attempts", func() bool { return len(receiver.Requests()) >= 3 })
	r.Stop()
	failed := len(receiver.Requests())
	receiver.Handle(rig.Reply(http.StatusNoContent, ""))
	r.Node = r.Start()

	last := received(t, receiver, `"status":"succeeded"`)
	if at[string](last, "data", "arguments", "memo") != "chairs" || at[string](last, "data", "digest") != string(h.Digest) {
		t.Errorf("the last event is %s", encode(last))
	}
	var types, ids []string
	for i, request := range receiver.Requests() {
		id := request.Header.Get("Webhook-Id")
		if request.Header.Get("Webhook-Signature") != signature(eventKey, id, request.Header.Get("Webhook-Timestamp"), request.Body) ||
			request.URI != "/hook?sig=in-the-url" || hasAll(request.Body, "theirs") {
			t.Errorf("the receiver got %+v", request)
		}
		if ids = append(ids, id); i >= failed {
			types = append(types, at[string](decode(request.Body), "type"))
		}
	}
	if want := []string{"intent.requested", "intent.decided", "intent.claimed", "intent.answered"}; !slices.Equal(types, want) || len(slices.Compact(ids)) != len(want) {
		t.Errorf("the receiver took %v under the IDs %v, want %v under one ID each", types, ids, want)
	}
	if hasAll(r.Logs(), "in-the-url") {
		t.Error("the URL's credential is in the log")
	}
}

func relayTo(r *rig.Rig) func(key, id string, age time.Duration, decision object) rig.Response {
	return func(key, id string, age time.Duration, decision object) rig.Response {
		body, stamp := encode(decision), strconv.FormatInt(time.Now().Add(-age).Unix(), 10)
		return r.User("").Do(http.MethodPost, "/webhooks/bot/decisions", []byte(body), func(request *http.Request) {
			request.Header.Set("Webhook-Id", id)
			request.Header.Set("Webhook-Timestamp", stamp)
			request.Header.Set("Webhook-Signature", signature(key, id, stamp, body))
		})
	}
}

func TestABotRelaysAMappedUsersDecision(t *testing.T) {
	r, receiver := startWebhook(t, "events")
	relay := relayTo(r)
	decision := func(h api.Handle, user, verdict string) object {
		return object{"intent": h.ID, "digest": h.Digest, "user": user, "verdict": verdict}
	}
	const first = "@first:example.org"
	h := pay(r, 1, "chairs")
	relay(eventKey, rand.Text(), 0, decision(h, first, "approve")).WantProblem(http.StatusForbidden, intent.CodeUnauthenticated)
	relay(relayKey, rand.Text(), 6*time.Minute, decision(h, first, "approve")).WantProblem(http.StatusForbidden, intent.CodeUnauthenticated)
	relay(relayKey, "used", 0, decision(h, "@stranger:example.org", "approve")).WantProblem(http.StatusForbidden, intent.CodeUnauthenticated)
	relay(relayKey, "used", 0, decision(h, first, "approve")).WantProblem(http.StatusConflict, intent.CodeAlreadyDecided)
	relay(relayKey, rand.Text(), 0, decision(h, first, "maybe")).WantProblem(http.StatusBadRequest, intent.CodeInvalid)
	relay(relayKey, rand.Text(), 0, decision(api.Handle{ID: "short"}, first, "approve")).WantProblem(http.StatusNotFound, intent.CodeNotFound)
	relay(relayKey, rand.Text(), 0, decision(api.Handle{ID: h.ID}, first, "approve")).WantProblem(http.StatusConflict, intent.CodeWrongDigest)
	wantUndecided(r, h)
	rig.As[api.Handle](relay(relayKey, rand.Text(), 0, decision(h, first, "approve")))
	r.Agent("requester").Await(h.ID).Want(intent.Succeeded)

	secret := wire(r)
	received(t, receiver, string(secret.ID), "inbox_only", "rent")
	relay(relayKey, rand.Text(), 0, decision(secret, first, "approve")).WantProblem(http.StatusForbidden, intent.CodeWrongClient)
	denial := decision(secret, first, "deny")
	denial["reason"] = "Not to " + iban
	answer := relay(relayKey, rand.Text(), 0, denial)
	received(t, receiver, string(secret.ID), `"status":"denied"`)
	if hasAll(string(answer.Body), iban) || slices.ContainsFunc(receiver.Requests(), func(r rig.Request) bool { return hasAll(r.Body, iban) }) {
		t.Error("a sensitive argument reached the bot")
	}
}

func TestTeamsGetsAnAdaptiveCardThatLinksToTheInbox(t *testing.T) {
	r, receiver := startWebhook(t, "teams")
	receiver.Handle(rig.Reply(http.StatusTooManyRequests, "", "Retry-After", "1"), rig.Reply(http.StatusAccepted, ""))
	h := pay(r, 1, hostile)
	rig.Eventually(t, "a second attempt", func() bool { return len(receiver.Requests()) == 2 })
	if attempts := receiver.Requests(); attempts[1].At.Sub(attempts[0].At) < time.Second {
		t.Error("the second attempt came before its Retry-After")
	}
	message := received(t, receiver, "Approval needed: pay", "evil.example")
	attachment := at[[]any](message, "attachments")[0]
	if at[string](message, "type") != "message" || at[string](attachment, "contentType") != "application/vnd.microsoft.card.adaptive" ||
		at[string](attachment, "content", "type") != "AdaptiveCard" || find(message, "Action.OpenUrl")[0]["url"] != r.URL+"/inbox/intents/"+string(h.ID) {
		t.Errorf("Teams got %s", encode(message))
	}
	if strings.Count(encode(message), "evil") != strings.Count(encode(find(message, "TextRun")), "evil") {
		t.Errorf("an agent's text is where Teams reads Markdown: %s", encode(message))
	}
	r.Person("first", "Approve").Approve(h)
	received(t, receiver, "Succeeded: pay", "Approved by first")
}

func TestABotRelaysAmendmentsAndPlans(t *testing.T) {
	r, receiver := startWebhook(t, "events")
	relay := func(decision object) rig.Response {
		decision["user"] = "@first:example.org"
		return relayTo(r)(relayKey, rand.Text(), 0, decision)
	}
	h := r.Agent("requester").Ask("adjust", `{"cents":500}`)
	next := at[string](rig.As[object](relay(object{"intent": h.ID, "digest": h.Digest, "verdict": "amend", "arguments": object{"cents": 50}})), "successor")
	received(t, receiver, `"status":"amended"`, `"successor":"`+next)
	received(t, receiver, `"status":"succeeded"`, `"amends":"`+string(h.ID), `"from":500,"to":50`)

	h = plan(r, "Two", step("adjust", 1, "a"), step("adjust", 2, "b"))
	data := at[object](received(t, receiver, "plan.requested", `"title":"Two"`, `"amount":"3"`, "/inbox/plans/"), "data")
	first := at[[]any](data, "steps")[0]
	relay(object{"intent": h.ID, "digest": at[string](first, "digest"), "verdict": "approve"}).WantProblem(http.StatusConflict, intent.CodeInPlan)
	rig.As[object](relay(object{"plan": data["plan"], "digest": data["digest"], "verdict": "approve", "leave_out": []string{at[string](first, "intent")}}))
	received(t, receiver, "plan.changed", `"status":"succeeded","tenant"`, `"left_out":true`)
	wantSent(r, `{"cents":50}`, `{"cents":2,"memo":"b"}`)

	secret := wire(r)
	relay(object{"intent": secret.ID, "digest": secret.Digest, "verdict": "amend", "arguments": object{}}).WantProblem(http.StatusForbidden, intent.CodeWrongClient)
}

func TestEventsTellOfEscalationsJobsAndReports(t *testing.T) {
	r, receiver := startWebhook(t, "events")
	agent, approver := r.Agent("requester"), r.Person("first", "Approve")
	agent.Ask("urgent", `{}`)
	r.Backend.Handle(rig.Reply(http.StatusAccepted, `{"job":"7"}`), rig.Reply(http.StatusOK, `{"done":true}`))
	approver.Approve(agent.Ask("export", `{}`))
	permit := agent.Ask("deploy", `{}`)
	approver.Approve(permit)
	agent.Await(permit.ID).Want(intent.Permitted)
	rig.As[api.Intent](r.User(agent.Token).Do(http.MethodPost, "/v1/intents/"+string(permit.ID)+"/report", object{"exit_code": 3}))

	received(t, receiver, "intent.reported", `"status":"permitted"`, `"exit_code":3`)
	received(t, receiver, "intent.accepted", `"status":"running"`)
	received(t, receiver, "intent.job_ended", `"status":"succeeded"`)
	received(t, receiver, "intent.escalated", `["Approve"],"reached":true`, `["Read"],"reached":false`)
}
