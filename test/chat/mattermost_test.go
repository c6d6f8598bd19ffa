package chat_test

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	mattermostToken   = "fake-bot-token"
	mattermostChannel = "channel0000000000000000000"
	mattermostOnCall  = "oncall00000000000000000000"
	mattermostFirst   = "first000000000000000000000"
	mattermostSecond  = "second00000000000000000000"
	mattermostUnknown = "stranger000000000000000000"
)

// A fakeMattermost stores posts and dialogs, and calls integrations as the server does.
type fakeMattermost struct {
	t      testing.TB
	mu     sync.Mutex
	posts  map[string]object
	dialog object
	// made holds the ID that each pending_post_id got, for every post so far.
	made map[string]string
}

func startMattermost(t *testing.T) (*rig.Rig, *fakeMattermost) {
	t.Parallel()
	m, mux := &fakeMattermost{t: t, posts: map[string]object{}, made: map[string]string{}}, http.NewServeMux()
	route := func(pattern string, handle func(r *http.Request, body object) (status int, id string)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			m.mu.Lock()
			defer m.mu.Unlock()
			data, _ := io.ReadAll(r.Body)
			status, id, body := http.StatusUnauthorized, "", at[object](decode(string(data)))
			for _, button := range find(body, "button") {
				if !regexp.MustCompile(`^[A-Za-z0-9]+$`).MatchString(at[string](button, "id")) || len(at[string](body, "message")) > 4000 {
					t.Errorf("Mattermost would refuse the post, or not route its button: %s", data)
				}
			}
			if r.Header.Get("Authorization") == "Bearer "+mattermostToken {
				status, id = handle(r, body)
			}
			w.WriteHeader(status)
			_, _ = io.WriteString(w, encode(object{"id": id}))
		})
	}
	route("POST /api/v4/posts", func(_ *http.Request, body object) (int, string) {
		if body["channel_id"] != mattermostChannel && body["channel_id"] != mattermostOnCall {
			return http.StatusForbidden, ""
		}
		pending := cmp.Or(at[string](body, "pending_post_id"), rand.Text())
		if id := m.made[pending]; m.posts[id] != nil {
			return http.StatusCreated, id
		}
		id := rand.Text()
		m.posts[id], m.made[pending] = body, id
		return http.StatusCreated, id
	})
	route("PUT /api/v4/posts/{id}/patch", func(r *http.Request, body object) (int, string) {
		if m.posts[r.PathValue("id")] == nil {
			return http.StatusForbidden, ""
		}
		body["channel_id"] = m.posts[r.PathValue("id")]["channel_id"]
		m.posts[r.PathValue("id")] = body
		return http.StatusOK, r.PathValue("id")
	})
	route("GET /api/v4/posts/{id}", func(r *http.Request, _ object) (int, string) {
		if m.posts[r.PathValue("id")] == nil {
			return http.StatusNotFound, ""
		}
		return http.StatusOK, r.PathValue("id")
	})
	route("POST /api/v4/actions/dialogs/open", func(_ *http.Request, body object) (int, string) {
		if body["trigger_id"] != "trigger" || len(at[string](body, "dialog", "title")) > 24 {
			return http.StatusBadRequest, ""
		}
		for _, element := range at[[]any](body, "dialog", "elements") {
			longest := map[string]int{"text": 150, "textarea": 3000}[at[string](element, "type")]
			for member, most := range map[string]int{"display_name": 24, "help_text": 150, "placeholder": 150, "default": longest} {
				if len(at[string](element, member)) > most {
					return http.StatusBadRequest, ""
				}
			}
		}
		m.dialog = body
		return http.StatusOK, ""
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return rig.New(t, shop+`
mattermost:
  url: `+server.URL+`/
  bot_token: `+mattermostToken+`
  tenant: `+rig.Tenant+`
  channel: `+mattermostChannel+`
  approvers:
    `+mattermostFirst+`: {subject: first, roles: [Approve]}
    `+mattermostSecond+`: {subject: second, roles: [Approve]}
`), m
}

func (m *fakeMattermost) card(h api.Handle, phrases ...string) (card object) {
	m.t.Helper()
	rig.Eventually(m.t, fmt.Sprintf("a post with %q", phrases), func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, card = range m.posts {
			if hasAll(encode(card), append(phrases, string(h.ID)+`)"}]`)...) {
				return true
			}
		}
		return false
	})
	return card
}

func integrationOf(card object, id string) object {
	for _, button := range find(card, "button") {
		if button["id"] == id {
			return at[object](decode(encode(button)), "integration")
		}
	}
	return nil
}

func (m *fakeMattermost) press(user string, integration object) (int, string) {
	m.t.Helper()
	return post(m.t, at[string](integration, "url"), nil, encode(object{
		"user_id": user, "user_name": user[:5], "channel_id": mattermostChannel, "trigger_id": "trigger", "context": integration["context"],
	}))
}

// fill presses a button, and submits its dialog with the elements that have these names changed. It returns the error shown.
func (m *fakeMattermost) fill(user string, integration, changed object) string {
	m.t.Helper()
	m.press(user, integration)
	dialog, submission := locked(&m.mu, func() object { return m.dialog }), object{}
	for _, element := range at[[]any](dialog, "dialog", "elements") {
		submission[at[string](element, "name")] = cmp.Or(changed[at[string](element, "display_name")], at[any](element, "default"))
	}
	_, answer := post(m.t, at[string](dialog, "url"), nil, encode(object{"user_id": user, "state": at[string](dialog, "dialog", "state"), "submission": submission}))
	return at[string](decode(answer), "error")
}

func TestMattermostButtonsDecide(t *testing.T) {
	r, m := startMattermost(t)
	approved, denied := pay(r, 1, "chairs"), pay(r, 1, "tables")
	approve := integrationOf(m.card(approved, "Approval needed", "Pay 1 for chairs"), "approve")
	if _, answer := m.press(mattermostUnknown, approve); !hasAll(at[string](decode(answer), "ephemeral_text"), "not linked", "/inbox/link/") {
		t.Errorf("an unmapped user was told %s", answer)
	}
	for member, value := range map[string]string{"proof": "", "intent": string(denied.ID), "verdict": "deny"} {
		forged := integrationOf(m.card(approved), "approve")
		at[object](forged, "context")[member] = value
		if status, _ := m.press(mattermostFirst, forged); status != http.StatusForbidden {
			t.Errorf("a click with another %s got HTTP %d", member, status)
		}
	}
	wantUndecided(r, approved)
	m.press(mattermostFirst, approve)
	if buttons := find(m.card(approved, "Succeeded", "Approved by first (mattermost)"), "button"); buttons != nil {
		t.Errorf("the buttons %v remain", buttons)
	}

	m.press(mattermostFirst, integrationOf(m.card(denied), "deny"))
	dialog := locked(&m.mu, func() object { return m.dialog })
	state := at[string](dialog, "dialog", "state")
	submit := func(user string) int {
		status, _ := post(t, at[string](dialog, "url"), nil, encode(object{"user_id": user, "state": state, "submission": object{"reason": "We have tables."}}))
		return status
	}
	// The person's browser sees the state, so it must be good for nothing else.
	asClick, _ := m.press(mattermostSecond, object{"url": approve["url"], "context": decode(state)})
	if asOther := submit(mattermostSecond); asClick != http.StatusForbidden || asOther != http.StatusForbidden {
		t.Errorf("a dialog's state got HTTP %d as a click and %d from another user", asClick, asOther)
	}
	wantUndecided(r, denied)
	submit(mattermostFirst)
	m.card(denied, "Denied", "We have tables.")
	r.Agent("requester").Await(denied.ID).Want(intent.Denied, "We have tables.")
}

func TestMattermostShowsAgentTextOnlyAsCode(t *testing.T) {
	r, m := startMattermost(t)
	card := m.card(r.Agent("requester").Ask("owned", encode(object{"iban": "@all [a](https://evil.example)", "memo": hostile})), "evil.example")
	text := at[string](card, "message")
	for _, attachment := range at[[]any](card, "props", "attachments") {
		text += "\n" + at[string](attachment, "fallback")
		for _, field := range at[[]any](attachment, "fields") {
			text += "\n" + at[string](field, "value")
		}
		if at[string](attachment, "text") != "" {
			t.Error("Mattermost would fold some of the card away, and leave its buttons in sight")
		}
	}
	outsideCode := regexp.MustCompile(`\n(\n    .*)+`).ReplaceAllString(text, "")
	if strings.ContainsAny(outsideCode, "@<\u202e") || hasAll(outsideCode, "evil") {
		t.Errorf("an agent's text is outside a code block: %s", outsideCode)
	}
	if card = m.card(wire(r), "sensitive"); hasAll(encode(card), iban) || integrationOf(card, "approve") != nil {
		t.Errorf("a sensitive call is shown as %s", encode(card))
	}
}

func TestMattermostAmendsAndLeavesStepsOut(t *testing.T) {
	r, m := startMattermost(t)
	h := r.Agent("requester").Ask("adjust", encode(object{"cents": 500, "memo": strings.Repeat("é", 100)}))
	amend := integrationOf(m.card(h), "amend")
	rig.Contains(t, m.fill(mattermostFirst, amend, object{"cents": "900"}), "condition")
	rig.Equal(t, m.fill(mattermostFirst, amend, object{"cents": "50", "memo": "less"}), "")
	m.card(successorOf(r, h), "Succeeded")
	m.card(h, "Amended", "/_redirect/pl/")

	h = plan(r, "Two", step("pay", 1, strings.Repeat("é", 100)), step("pay", 1, "b"))
	rig.Equal(t, m.fill(mattermostFirst, integrationOf(m.card(h, "Steps 1–2: pay"), "leaveout"), object{"Step 1": true, "Step 2": false}), "")
	m.card(h, "Succeeded", "Step 1: left out")
	wantSent(r, `{"cents":50,"memo":"less"}`, `{"cents":1,"memo":"b"}`)
}

func TestMattermostEscalatesAndReplacesADeletedPost(t *testing.T) {
	r, m := startMattermost(t)
	h := pay(r, 2, "chairs")
	m.card(h)
	locked(&m.mu, func() bool { clear(m.posts); return true })
	r.Person("first", "Approve").Approve(h)
	m.card(h, "Approved by first")

	h = r.Agent("requester").Ask("urgent", `{}`)
	m.press(mattermostFirst, integrationOf(m.card(h, mattermostOnCall), "approve"))
	m.card(h, mattermostOnCall, "Succeeded")
	m.card(h, mattermostChannel, "Succeeded")
}
