package chat_test

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/gorilla/websocket"
	"golang.org/x/time/rate"
)

const (
	botToken      = "xoxb-fake"
	appToken      = "xapp-fake"
	signingSecret = "fake-signing-secret"
	ourTeam       = "TOURS"
	ourGrid       = "EOURS"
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
	mux.HandleFunc("/api/{method}", s.serve)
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
	form, _ := url.ParseQuery(cmp.Or(string(body), r.URL.RawQuery))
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
	case "auth.test":
		return object{"team_id": ourTeam, "enterprise_id": ourGrid}
	case "users.info":
		if user := form.Get("user"); user != "UCOLLEAGUE" {
			return object{"user": object{"id": user, "is_stranger": true}}
		}
		return object{"user": object{"id": "UCOLLEAGUE", "enterprise_user": object{"enterprise_id": ourGrid}}}
	case "chat.getPermalink":
		return object{"permalink": "https://ours.example/archives/" + m.channel + "/p" + form.Get("message_ts")}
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
	if len([]rune(form.Get("blocks"))) > 12_000 {
		return object{"error": "msg_blocks_too_long"}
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
		{"plain_text_input", []string{"initial_value"}, 0, 3000},
	} {
		for _, found := range find(blocks, limit.kind) {
			ok = s.fits("a "+limit.kind, at[string](found, limit.path...), limit.least, limit.most) && ok
		}
	}
	for _, list := range find(blocks, "multi_static_select") {
		options := at[[]any](list, "options")
		ok = ok && len(options) <= 100
		for _, option := range options {
			ok = s.fits("an option", at[string](option, "text", "text"), 1, 75) && s.fits("its value", at[string](option, "value"), 1, 150) && ok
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
