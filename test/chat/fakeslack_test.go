package chat_test

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	botToken      = "xoxb-fake"
	appToken      = "xapp-fake"
	signingSecret = "fake-signing-secret"
	ourTeam       = "TOURS"
)

// A fakeSlack keeps to Slack's documented limits, errors and signatures. It
// fails the test on whatever Slack would refuse as malformed, or would unfurl.
type fakeSlack struct {
	t   testing.TB
	url string

	mu       sync.Mutex
	messages []*slackMessage
	views    []object
	// wire holds every request, and tries counts them by method.
	wire     []string
	tries    map[string]int
	triggers map[string]bool
	limits   map[string]*rate.Limiter
	// retryAt holds the time that each 429 named.
	retryAt   map[string]time.Time
	throttled int
	// unlimited lifts the rate limits.
	unlimited bool
	// shown, if set, gets each message as it is posted or updated.
	shown chan slackMessage
	// fault returns an error code for a request, "down" for a 503, or "".
	fault   func(method string, form url.Values) string
	sockets chan *websocket.Conn
}

type slackMessage struct {
	channel, ts, thread, text string
	// user is the only one who sees it, if it is private.
	user    string
	blocks  any
	updates int
}

func newFakeSlack(t testing.TB) *fakeSlack {
	s := &fakeSlack{
		t: t, tries: map[string]int{}, triggers: map[string]bool{}, limits: map[string]*rate.Limiter{},
		retryAt: map[string]time.Time{}, sockets: make(chan *websocket.Conn, 10),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/{method}", s.serve)
	mux.HandleFunc("GET /socket", func(w http.ResponseWriter, r *http.Request) {
		upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return true }}
		if conn, err := upgrader.Upgrade(w, r, nil); err == nil && conn.WriteJSON(object{"type": "hello"}) == nil {
			s.sockets <- conn
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func locked[T any](mu *sync.Mutex, read func() T) T {
	mu.Lock()
	defer mu.Unlock()
	return read()
}

func (s *fakeSlack) fail(fault func(method string, form url.Values) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

func (s *fakeSlack) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	method := r.PathValue("method")
	form, _ := url.ParseQuery(string(body))
	s.wire, s.tries[method] = append(s.wire, fmt.Sprint(string(body), form)), s.tries[method]+1

	token, fault := botToken, ""
	if method == "apps.connections.open" {
		token = appToken
	}
	if s.fault != nil {
		fault = s.fault(method, form)
	}
	answer := object{"error": fault}
	switch {
	case fault == "down":
		http.Error(w, "<html>down</html>", http.StatusServiceUnavailable)
		return
	case r.Header.Get("Authorization") != "Bearer "+token && form.Get("token") != token:
		answer = object{"error": "invalid_auth"}
	case !s.unlimited && s.throttle(w, method, form.Get("channel")):
		return
	case fault == "":
		answer = s.call(method, form, decode(string(body)))
	}
	answer["ok"] = answer["error"] == nil
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, encode(answer))
}

// throttle allows a post a second in each channel, with short bursts, and 50 updates a minute.
func (s *fakeSlack) throttle(w http.ResponseWriter, method, channel string) bool {
	key, limit := method, rate.NewLimiter(rate.Every(time.Minute/50), 50)
	if method == "chat.postMessage" {
		key, limit = method+channel, rate.NewLimiter(1, 4)
	}
	if s.limits[key] == nil {
		s.limits[key] = limit
	}
	if time.Now().Before(s.retryAt[key]) {
		s.t.Errorf("%s was called again before its Retry-After", method)
	}
	if s.limits[key].Allow() {
		return false
	}
	seconds := int(math.Ceil(1 / float64(limit.Limit())))
	s.throttled, s.retryAt[key] = s.throttled+1, time.Now().Add(time.Duration(seconds)*time.Second)
	w.Header().Set("Retry-After", strconv.Itoa(seconds))
	w.WriteHeader(http.StatusTooManyRequests)
	return true
}

func (s *fakeSlack) call(method string, form url.Values, body any) object {
	m := &slackMessage{
		channel: form.Get("channel"), ts: fmt.Sprintf("1700000000.%06d", len(s.wire)), thread: form.Get("thread_ts"),
		text: form.Get("text"), user: form.Get("user"), blocks: decode(form.Get("blocks")),
	}
	switch method {
	case "apps.connections.open":
		return object{"url": "ws" + strings.TrimPrefix(s.url, "http") + "/socket"}
	case "views.open":
		trigger, view := at[string](body, "trigger_id"), at[object](body, "view")
		if !s.triggers[trigger] {
			return object{"error": "invalid_trigger_id"}
		}
		delete(s.triggers, trigger)
		if !s.valid(view["blocks"], 100) || !s.fits("a title", at[string](view, "title", "text"), 1, 24) ||
			!s.fits("private_metadata", at[string](view, "private_metadata"), 0, 3000) || !s.fits("submit", at[string](view, "submit", "text"), 1, 24) {
			return object{"error": "invalid_arguments"}
		}
		s.views = append(s.views, view)
		return object{}
	case "chat.postMessage", "chat.postEphemeral", "chat.update":
	default:
		return object{"error": "unknown_method"}
	}
	if !s.valid(m.blocks, 50) || !s.fits("text", m.text, 1, 4000) {
		return object{"error": "invalid_blocks"}
	}
	if form.Get("parse") != "none" || method == "chat.postMessage" && (form.Get("unfurl_links") != "false" || form.Get("unfurl_media") != "false") {
		s.t.Errorf("%s lets Slack make or unfurl links: %v", method, form)
	}
	if method != "chat.update" {
		s.messages = append(s.messages, m)
		s.show(m)
		return object{"channel": m.channel, "ts": m.ts, "message_ts": m.ts}
	}
	for _, old := range s.messages {
		if old.channel == m.channel && old.ts == form.Get("ts") {
			old.text, old.blocks, old.updates = m.text, m.blocks, old.updates+1
			s.show(old)
			return object{"channel": old.channel, "ts": old.ts}
		}
	}
	return object{"error": "message_not_found"}
}

func (s *fakeSlack) show(m *slackMessage) {
	if s.shown != nil {
		s.shown <- *m
	}
}

func (s *fakeSlack) fits(what, text string, least, most int) bool {
	n := len(utf16.Encode([]rune(text)))
	if n < least || n > most {
		s.t.Errorf("%s has %d characters, and Slack takes %d to %d", what, n, least, most)
	}
	return least <= n && n <= most
}

func (s *fakeSlack) valid(blocks any, most int) bool {
	ok, ids := true, map[string]bool{}
	for _, limit := range []struct {
		kind        string
		path        []string
		least, most int
	}{
		{"header", []string{"text", "text"}, 1, 150},
		{"section", []string{"text", "text"}, 1, 3000},
		{"text", []string{"text"}, 1, 3000},
		{"button", []string{"text", "text"}, 1, 75},
		{"button", []string{"value"}, 0, 2000},
		{"button", []string{"url"}, 0, 3000},
		{"input", []string{"label", "text"}, 1, 2000},
	} {
		for _, found := range find(blocks, limit.kind) {
			ok = s.fits("a "+limit.kind, at[string](found, limit.path...), limit.least, limit.most) && ok
		}
	}
	for _, block := range at[[]any](blocks) {
		id := at[string](block, "block_id")
		ok = s.fits("a block_id", id, 0, 255) && (id == "" || !ids[id]) && ok
		ids[id] = true
	}
	if n := len(at[[]any](blocks)); n == 0 || n > most || !ok {
		s.t.Errorf("Slack would refuse the blocks %s", encode(blocks))
		return false
	}
	return true
}

// words returns all that a person reads.
func (m slackMessage) words() string {
	words := []string{m.text}
	for _, kind := range []string{"plain_text", "mrkdwn", "text"} {
		for _, found := range find(m.blocks, kind) {
			words = append(words, at[string](found, "text"))
		}
	}
	return strings.Join(words, "\n")
}

// button returns nil if the message has no such button.
func (m slackMessage) button(actionID string) object {
	for _, button := range find(m.blocks, "button") {
		if button["action_id"] == actionID {
			return button
		}
	}
	return nil
}

func (s *fakeSlack) matching(match func(slackMessage) bool) (found []slackMessage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if match(*m) {
			found = append(found, *m)
		}
	}
	return found
}

func (s *fakeSlack) await(match func(slackMessage) bool, phrases ...string) slackMessage {
	s.t.Helper()
	var found []slackMessage
	await(s.t, fmt.Sprintf("a message with %q", phrases), func() bool {
		found = s.matching(func(m slackMessage) bool { return match(m) && hasAll(m.words(), phrases...) })
		return found != nil
	})
	return found[0]
}

func isCard(h api.Handle) func(slackMessage) bool {
	return func(m slackMessage) bool { return m.user == "" && m.thread == "" && hasAll(m.words(), string(h.ID)) }
}

// card waits until the intent's card has every phrase.
func (s *fakeSlack) card(h api.Handle, phrases ...string) slackMessage {
	s.t.Helper()
	return s.await(isCard(h), phrases...)
}

// told waits for a private message.
func (s *fakeSlack) told(user string, phrases ...string) slackMessage {
	s.t.Helper()
	return s.await(func(m slackMessage) bool { return m.user == user }, phrases...)
}

func (s *fakeSlack) heard(text string) bool {
	return locked(&s.mu, func() bool { return slices.ContainsFunc(s.wire, func(r string) bool { return hasAll(r, text) }) })
}

func (s *fakeSlack) interaction(kind, user string) object {
	s.mu.Lock()
	defer s.mu.Unlock()
	trigger := rand.Text()
	s.triggers[trigger] = true
	return object{"type": kind, "trigger_id": trigger, "team": object{"id": ourTeam}, "user": object{"id": user, "team_id": ourTeam, "name": strings.ToLower(user)}}
}

// press returns what Slack sends for a button of a card.
func (s *fakeSlack) press(user string, card slackMessage, actionID string) object {
	s.t.Helper()
	if card.button(actionID) == nil {
		s.t.Fatalf("the card has no %s button: %s", actionID, card.words())
	}
	payload := s.interaction("block_actions", user)
	payload["container"] = object{"channel_id": card.channel, "message_ts": card.ts}
	payload["actions"] = []any{object{"type": "button", "block_id": "decide", "action_id": actionID, "value": card.button(actionID)["value"]}}
	return payload
}

// submit returns what Slack sends for the next modal that opens.
func (s *fakeSlack) submit(user, text string) object {
	s.t.Helper()
	await(s.t, "a modal", func() bool { return locked(&s.mu, func() bool { return len(s.views) > 0 }) })
	view := locked(&s.mu, func() (first object) { first, s.views = s.views[0], s.views[1:]; return first })
	input := find(view, "input")[0]
	view["state"] = object{"values": object{at[string](input, "block_id"): object{
		at[string](input, "element", "action_id"): object{"type": "plain_text_input", "value": text},
	}}}
	payload := s.interaction("view_submission", user)
	payload["view"] = view
	return payload
}

func signSlack(secret string, when time.Time, payload object) (http.Header, string) {
	body, stamp := url.Values{"payload": {encode(payload)}}.Encode(), strconv.FormatInt(when.Unix(), 10)
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("v0:" + stamp + ":" + body))
	return http.Header{
		"Content-Type": {"application/x-www-form-urlencoded"}, "X-Slack-Request-Timestamp": {stamp},
		"X-Slack-Signature": {fmt.Sprintf("v0=%x", mac.Sum(nil))},
	}, body
}

// deliver sends a signed callback, and returns the acknowledgement.
func (s *fakeSlack) deliver(to *rig.Node, payload object) string {
	s.t.Helper()
	header, body := signSlack(signingSecret, time.Now(), payload)
	status, ack := post(s.t, to.URL+"/slack/interactions", header, body)
	if status != http.StatusOK {
		s.t.Fatalf("the callback got HTTP %d %s", status, ack)
	}
	return ack
}

func (s *fakeSlack) connection() *websocket.Conn {
	s.t.Helper()
	select {
	case conn := <-s.sockets:
		s.t.Cleanup(func() { _ = conn.Close() })
		return conn
	case <-time.After(rig.Patience):
		s.t.Fatal("nothing connected in Socket Mode")
		return nil
	}
}

// push sends an envelope, and returns the acknowledgement.
func (s *fakeSlack) push(conn *websocket.Conn, payload object) (ack object) {
	s.t.Helper()
	id := rand.Text()
	rig.Must(s.t, conn.WriteJSON(object{"type": "interactive", "envelope_id": id, "payload": payload, "accepts_response_payload": true}))
	rig.Must(s.t, conn.SetReadDeadline(time.Now().Add(rig.Patience)))
	rig.Must(s.t, conn.ReadJSON(&ack))
	if ack["envelope_id"] != id {
		s.t.Fatalf("the acknowledgement is %v, want one of %s", ack, id)
	}
	return ack
}
