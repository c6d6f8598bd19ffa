package durability_test

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

func TestLongCallsAreKeptAlive(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `
backends:
  once: {http: {base_url: "{{backend}}", timeout: 2m}}
tools:
  held: {backend: once, request: POST /pay, input: {type: object}, roles: [], wait: 2m, approval: {roles: [Approve], decide_within: 17s}}
  slow: {backend: once, request: GET /report, input: {type: object}, roles: [], approval: none}
`)
	keptAlive := make(chan struct{})
	r.Backend.Handle(rig.After(keptAlive, rig.Reply(http.StatusOK, `{"ready":true}`)))
	caller := r.Person("requester")
	call := func(tool string, onComment func(), want string) {
		body := `{"jsonrpc":"2.0","id":"call","method":"tools/call","params":{"name":"` + tool + `"}}`
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, r.URL+"/mcp", strings.NewReader(body))
		request.RequestURI, request.Header = "", http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
		response, err := caller.RoundTrip(request)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = response.Body.Close() }()
		var comments int
		var messages []string
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if strings.HasPrefix(lines.Text(), ":") {
				comments++
				onComment()
			} else if message, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				messages = append(messages, message)
			}
		}
		if kind := response.Header.Get("Content-Type"); kind != "text/event-stream" || comments == 0 || len(messages) != 1 || !strings.Contains(messages[0], want) {
			t.Errorf("%s: got %s with %d keep-alives and the messages %q", tool, kind, comments, messages)
		}
	}
	var calls sync.WaitGroup
	// This deadline is also too far off to get a timer at first.
	calls.Go(func() { call("held", func() {}, `"status":"expired"`) })
	calls.Go(func() { call("slow", sync.OnceFunc(func() { close(keptAlive) }), `"ready":true`) })
	calls.Wait()
}
