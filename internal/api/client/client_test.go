package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/intent"
)

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("error is %v, want %q in it", err, phrase)
		}
	}
}

func serve(t *testing.T, handler http.HandlerFunc) *client.Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	gate, err := client.New(server.URL+"/mcp/", "\ufeffbearer secret\r\n")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(gate.Close)
	return gate
}

// New sends nothing, so these addresses are only parsed.
func TestNewRefuses(t *testing.T) {
	t.Parallel()
	for _, row := range []struct{ url, token, want string }{
		{"http://gate.invalid", "t", "plain HTTP"},
		{"http://127.0.0.1.invalid", "t", "plain HTTP"},
		{"gate.invalid:8080", "t", "NODGATE_URL"},
		{"https://user:password@gate.invalid", "t", "NODGATE_URL"},
		{"https://gate.invalid", " ", "no token"},
		{"https://gate.invalid", "two\nlines", "token alone"},
	} {
		_, err := client.New(row.url, row.token)
		wantError(t, err, row.want)
	}
}

func TestNoRedirectIsFollowed(t *testing.T) {
	t.Parallel()
	var followed atomic.Bool
	gate := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/elsewhere" {
			followed.Store(true)
			return
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	_, err := gate.AuditTail(t.Context(), 1)
	wantError(t, err, "redirect")
	_, err = gate.Agent(t.Context(), "test")
	wantError(t, err, "redirect")
	if followed.Load() {
		t.Error("the redirect was followed")
	}
}

func TestErrorsAreOneInertLine(t *testing.T) {
	t.Parallel()
	gate := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, http.StatusForbidden, string(intent.CodeMissingRole), "no\n\x1b[2J")
	})
	_, err := gate.Agent(t.Context(), "test")
	if wantError(t, err, `no\u000a\u001b[2J`); client.Code(err) != intent.CodeMissingRole {
		t.Errorf("code is %q", client.Code(err))
	}
	_, err = serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) }).AuditTail(t.Context(), 1)
	wantError(t, err, "not a gateway's")
}

func TestAPrefixIsLookedForOnEveryPage(t *testing.T) {
	t.Parallel()
	first, second := intent.ID("abcda"+strings.Repeat("a", 27)), intent.ID("abcdb"+strings.Repeat("b", 27))
	gate := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v1/intents" || r.Header.Get("Authorization") != "Bearer secret" {
			t.Errorf("asked for %s as %q", r.URL.Path, r.Header.Get("Authorization"))
		}
		cursor := r.URL.Query().Get("cursor")
		page := api.IntentList{Next: map[string]string{"": "empty", "empty": "last"}[cursor]}
		if id := map[string]intent.ID{"": first, "last": second}[cursor]; strings.HasPrefix(string(id), r.URL.Query().Get("prefix")) {
			page.Intents = []api.Intent{{Handle: api.Handle{ID: id}}}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(w, page)
	})
	if id, err := gate.ID(t.Context(), " ABCDB"); id != second {
		t.Errorf("got %q, %v", id, err)
	}
	_, err := gate.ID(t.Context(), "abcd")
	wantError(t, err, "more than one", string(first), string(second))
	_, err = gate.ID(t.Context(), "zzzz")
	wantError(t, err, "no intent")
	_, err = gate.ID(t.Context(), "")
	wantError(t, err, "too short")
}
