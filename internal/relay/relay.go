// Package relay carries requests between services, sealed and over core NATS unless they share a process. Nothing in it is
// stored or retried, and nothing in it is authority: those who answer check for themselves.
package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// ErrNotSent means that no service received the request.
var ErrNotSent = errors.New("no service can be reached")

// A Route is a subject with the types of its requests and replies.
type Route[Request, Reply any] string

// A Call asks for a tool to be used on a caller's behalf.
type Call struct {
	intent.Call
	// ID joins the audit log's entries for the start and the end of a call that can have an effect.
	ID string `json:"id,omitempty"`
	// Deadline is the last moment at which the call may be sent. It comes from Window.
	Deadline time.Time `json:"deadline"`
	// Listener is set if the caller wants an upstream's progress.
	Listener string           `json:"listener,omitempty"`
	Dialogue *policy.Dialogue `json:"dialogue,omitzero"`
	Trace    intent.Trace     `json:"trace,omitempty"`
}

// Ungated runs a tool that needs no approval.
const Ungated Route[Call, intent.Outcome] = "nodgate.relay.call"

// Preview fetches the state that a gated call would act on.
const Preview Route[Call, Previewed] = "nodgate.relay.preview"

// Previewed is a preview, or why there is none.
type Previewed struct {
	policy.Sight
	Refusal *intent.Refusal `json:"refusal,omitzero"`
}

const (
	// leastQueueing is how long a request may wait for its turn at a backend with a short time-out.
	leastQueueing = 2 * time.Second
	// grace is for the reply's way back.
	grace = 2 * time.Second
)

// Window returns the deadline for sending a request that has the time-out, and a context for awaiting its reply.
// The two are apart so that a request is either not sent, or has its whole time-out.
func Window(ctx context.Context, timeout time.Duration) (deadline time.Time, waiting context.Context, cancel context.CancelFunc) {
	deadline = time.Now().Add(max(timeout/2, leastQueueing))
	waiting, cancel = context.WithDeadline(ctx, deadline.Add(timeout+grace))
	return deadline, waiting, cancel
}

// Holding asks an executor whether it is still working on the claim with an ID.
func Holding(executor string) Route[string, bool] {
	return Route[string, bool]("nodgate.relay.holding").At(executor)
}

// Hosting asks an executor whether it may still have upstream sessions of a group.
const Hosting Route[string, bool] = "nodgate.relay.hosting"

// At returns the route that only one executor serves, and only the others can reach.
func (r Route[Request, Reply]) At(executor string) Route[Request, Reply] {
	return r + Route[Request, Reply]("."+intent.Hash(executor)[:24])
}

// Ask sends a request to one of the route's servers.
func (r Route[Request, Reply]) Ask(ctx context.Context, link Link, request Request) (reply Reply, err error) {
	if link.local != nil {
		return r.askLocally(ctx, link.local, request)
	}
	data, err := json.Marshal(request)
	if err != nil {
		return reply, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	if data, err = link.ask(ctx, string(r), data); err != nil {
		return reply, err
	}
	return reply, json.Unmarshal(data, &reply)
}

// Serve answers requests concurrently. stop waits for those under way.
func (r Route[Request, Reply]) Serve(link Link, handle func(Request) Reply) (stop func(), err error) {
	if link.local != nil {
		return r.serveLocally(link.local, handle), nil
	}
	return link.serve(string(r), func(data []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(data, &request); err != nil {
			return nil, err
		}
		return json.Marshal(handle(request))
	})
}
