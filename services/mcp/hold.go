package mcp

import (
	"context"
	"maps"
	"time"

	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
)

// The SDK gives each request a session and goroutines of its own, which is most of what a held call would
// cost. So it checks the request and begins the response, and is then let go with a stand-in result
// that nobody sees. The call waits on net/http's goroutine, and its true result ends the same stream.

// A held call is one whose stream the SDK has been made to leave open.
type held struct {
	// token is nil unless the client asked for progress.
	token   any
	standIn *toolResult
}

// hold returns how the intent stands once it has ended or the wait is over, or a stand-in for that.
func (s *Server) hold(x *exchange, in *intent.Intent, wait time.Duration, joined bool) *toolResult {
	if x.tasks {
		wait = min(wait, taskHold)
	}
	report := func(x *exchange) *toolResult {
		in := s.wait(x, in, wait)
		if x.tasks && in.Status.Open() {
			x.open = in
		}
		s.deliver(x, in)
		return s.report(in, joined)
	}
	// The SDK has to see a batch to its end, and a task comes soon.
	if wait > 0 && in.Status.Open() && x.id.IsValid() && !x.tasks {
		return &toolResult{later: report}
	}
	return report(x)
}

func (s *Server) wait(x *exchange, in *intent.Intent, wait time.Duration) *intent.Intent {
	if wait <= 0 || !in.Status.Open() {
		return in
	}
	defer s.narrate(x, in)()
	waiting, release := context.WithTimeout(x.wanted, wait)
	defer release()
	defer context.AfterFunc(s.Closing, release)()
	// If the store cannot be read, what is already known is still true.
	if later, err := s.Intents.Await(x.connection, in, waiting.Done()); err == nil {
		return later
	}
	return in
}

// then applies finish to a result, or to the one that it stands in for.
func (r *toolResult) then(finish func(*toolResult) *toolResult) *toolResult {
	if r == nil || r.later == nil {
		return finish(r)
	}
	return &toolResult{later: func(x *exchange) *toolResult { return finish(r.later(x)) }}
}

// resume answers a held call, after the SDK has returned.
func (x *exchange) resume(h *held) {
	if h.token != nil {
		x.progress = func(params sdk.ProgressNotificationParams) {
			params.ProgressToken = h.token
			x.send(&params, true, func(data []byte) jsonrpc.Message {
				return &jsonrpc.Request{Method: "notifications/progress", Params: data}
			})
		}
	}
	defer x.keepAlive()()
	result := h.standIn.later(x)
	// What the SDK adds to a result, it has added to the stand-in.
	result.ResultType = h.standIn.ResultType
	maps.Copy(result.Meta, h.standIn.Meta)
	x.send(result, false, func(data []byte) jsonrpc.Message { return &jsonrpc.Response{ID: x.id, Result: data} })
}

func (r *response) send(value any, flush bool, message func([]byte) jsonrpc.Message) {
	data, err := jsonv1.Marshal(value)
	if err == nil {
		data, err = jsonrpc.EncodeMessage(message(data))
	}
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.broken = true
		return
	}
	r.stream(event(data), flush)
}
