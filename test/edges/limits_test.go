//go:build unix

package edges_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestABatchIsBounded(t *testing.T) {
	t.Parallel()
	r := rig.New(t, plain)
	user := r.User(r.Token("loud", nil, nil))
	refused := post(user, batch(101))
	rig.Equal(t, refused.Status, http.StatusBadRequest)
	rig.Contains(t, string(refused.Body), "at most 100", "retry")
	rig.Equal(t, post(user, strings.TrimSuffix(batch(3), "]")).Status, http.StatusBadRequest)
	rig.Equal(t, len(r.Backend.Requests()), 0)
	rig.Equal(t, strings.Count(string(post(user, batch(100)).Body), "structuredContent"), 100)
}

func TestCallsInFlightAreBoundedForEachCaller(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "limits: {calls_in_flight: 3}\n"+plain)
	loud, release := r.Agent("loud"), make(chan struct{})
	asked := loud.CallWith("gated", `{}`, atOnce)
	slow := rig.After(release, ok)
	r.Backend.Handle(slow, slow, slow, ok)
	var flood sync.WaitGroup
	flood.Go(func() { post(r.User(loud.Token), batch(3)) })
	awaitRequests(r, 3)

	if loud.Call("open", `{}`).WantRefusal(intent.CodeRateLimited, "3 calls in flight", "Retry").Refusal.RetryAt.IsZero() {
		t.Error("the refusal does not say when to retry")
	}
	rig.Equal(t, len(r.Backend.Requests()), 3)
	r.Agent("quiet").Call("open", `{}`).WantText(`"ok":true`)
	r.Agent("loud").Call(api.ToolWithdraw, rig.ByID(asked.ID)).Want(intent.Withdrawn)
	close(release)
	flood.Wait()
	loud.Call("open", `{}`).WantText(`"ok":true`)
}

// hold sends a call, and returns once the gateway reports that it is holding it.
func hold(r *rig.Rig, token, tool, arguments string) {
	r.T.Helper()
	body := strings.TrimSuffix(message(1, tool, arguments), "}}") + `,"_meta":{"progressToken":1}}}`
	request, err := http.NewRequestWithContext(r.T.Context(), http.MethodPost, r.URL+"/mcp", strings.NewReader(body))
	rig.Must(r.T, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	response, err := r.User(token).RoundTrip(request)
	rig.Must(r.T, err)
	r.T.Cleanup(func() { _ = response.Body.Close() })
	event := bufio.NewReader(response.Body)
	_, _ = event.ReadString('\n')
	data, _ := event.ReadString('\n')
	rig.Contains(r.T, data, "notifications/progress")
}

func TestHeldCallsLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "limits: {calls_in_flight: 2, open_intents: 10}\n"+plain)
	agent := r.Agent("patient")
	first := agent.CallWith("gated", numbered(0), atOnce)
	for n := range 12 {
		hold(r, agent.Token, "gated", numbered(n%10))
	}
	// One more is answered with how it stands, instead of being held.
	beyond := post(r.User(agent.Token), strings.TrimSuffix(message(1, "gated", numbered(0)), "}}")+`,"_meta":{"progressToken":1}}}`)
	rig.Contains(t, string(beyond.Body), "Not run yet")
	rig.Lacks(t, string(beyond.Body), "notifications/progress")

	for range 10 {
		hold(r, agent.Token, api.ToolAwait, rig.ByID(first.ID))
	}
	agent.Call("open", `{}`).WantText(`"ok":true`)
	agent.Call(api.ToolWithdraw, rig.ByID(first.ID)).Want(intent.Withdrawn)
}

// begin sends the head of a request and returns the first line of what comes back. The client then neither sends nor reads.
func begin(r *rig.Rig, token, line, headers string) (net.Conn, string) {
	r.T.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(r.URL, "http://"))
	rig.Must(r.T, err)
	r.T.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s\r\n", line, token, headers)
	rig.Must(r.T, err)
	status, err := bufio.NewReader(conn).ReadString('\n')
	rig.Must(r.T, err)
	return conn, status
}

// beginUpload returns once the gateway is waiting for a body of the size.
func beginUpload(r *rig.Rig, token string, size int) net.Conn {
	r.T.Helper()
	conn, status := begin(r, token, "POST /mcp", fmt.Sprintf(
		"Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\nExpect: 100-continue\r\nContent-Length: %d\r\n", size))
	rig.Contains(r.T, status, "100 Continue")
	return conn
}

func TestBodiesAreBoundedTogether(t *testing.T) {
	t.Parallel()
	r := rig.New(t, "limits: {open_intents: 1}\n"+plain)
	loud := r.Agent("loud")
	var upload net.Conn
	for range 4 {
		upload = beginUpload(r, loud.Token, 4<<20)
	}
	large := message(1, "open", `{}`) + strings.Repeat(" ", 1<<20)
	for _, framing := range []func(*http.Request){func(*http.Request) {}, func(q *http.Request) { q.ContentLength = -1 }} {
		refused := post(r.User(loud.Token), large, framing)
		rig.Contains(t, refused.WantProblem(http.StatusTooManyRequests, intent.CodeRateLimited), "Retry")
		rig.Equal(t, refused.Header.Get("Retry-After"), "1")
		rig.Contains(t, string(post(r.User(loud.Token), message(1, "open", `{}`), framing).Body), "structuredContent")
		rig.Contains(t, string(post(r.User(r.Token("quiet", nil, nil)), large, framing).Body), "structuredContent")
	}
	rig.Equal(t, len(r.Backend.Requests()), 4)
	rig.Must(t, upload.Close())
	rig.Eventually(t, "room for a large body", func() bool { return post(r.User(loud.Token), large).Status == http.StatusOK })
}
