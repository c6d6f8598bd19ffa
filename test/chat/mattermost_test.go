package chat_test

import (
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
}

func startMattermost(t *testing.T) (*rig.Rig, *fakeMattermost) {
	t.Parallel()
	m, mux := &fakeMattermost{t: t, posts: map[string]object{}}, http.NewServeMux()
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
		if body["channel_id"] != mattermostChannel {
			return http.StatusForbidden, ""
		}
		id := fmt.Sprintf("%026d", len(m.posts))
		m.posts[id] = body
		return http.StatusCreated, id
	})
	route("PUT /api/v4/posts/{id}/patch", func(r *http.Request, body object) (int, string) {
		if m.posts[r.PathValue("id")] == nil {
			return http.StatusNotFound, ""
		}
		m.posts[r.PathValue("id")] = body
		return http.StatusOK, r.PathValue("id")
	})
	route("POST /api/v4/actions/dialogs/open", func(_ *http.Request, body object) (int, string) {
		if body["trigger_id"] != "trigger" || len(at[string](body, "dialog", "title")) > 24 {
			return http.StatusBadRequest, ""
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
			if hasAll(encode(card), append(phrases, string(h.ID))...) {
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
	card := m.card(pay(r, 1, hostile), "evil.example")
	text := at[string](card, "message")
	for _, attachment := range at[[]any](card, "props", "attachments") {
		text += "\n" + at[string](attachment, "fallback") + "\n" + at[string](attachment, "text")
	}
	outsideCode := regexp.MustCompile(`\n(\n    .*)+`).ReplaceAllString(text, "")
	if strings.ContainsAny(outsideCode, "@<\u202e") || hasAll(outsideCode, "evil") {
		t.Errorf("an agent's text is outside a code block: %s", outsideCode)
	}
	if card = m.card(wire(r), "sensitive"); hasAll(encode(card), iban) || integrationOf(card, "approve") != nil {
		t.Errorf("a sensitive call is shown as %s", encode(card))
	}
}
