package durability_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// The deadline is too far off to get a timer at first, and later than the first keep-alive.
func TestALongHoldIsKeptAliveUntilItsIntentExpires(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `
backends:
  once: {http: {base_url: "{{backend}}"}}
tools:
  pay: {backend: once, request: POST /pay, input: {type: object}, roles: [], wait: 2m, approval: {roles: [Approve], decide_within: 17s}}
`)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL+"/mcp", strings.NewReader(`{"jsonrpc":"2.0","id":"call","method":"tools/call","params":{"name":"pay"}}`))
	rig.Must(t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := r.Person("requester").RoundTrip(request)
	rig.Must(t, err)
	defer func() { _ = response.Body.Close() }()
	rig.Equal(t, response.Header.Get("Content-Type"), "text/event-stream")
	var comments, messages []string
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), ":") {
			comments = append(comments, lines.Text())
		} else if message, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			messages = append(messages, message)
		}
	}
	if len(comments) == 0 || len(messages) != 1 {
		t.Fatalf("got %d keep-alives and the messages %q", len(comments), messages)
	}
	rig.Contains(t, messages[0], `"id":"call"`, `"status":"expired"`)
}
