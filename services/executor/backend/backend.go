// Package backend is what the executor asks of each kind of backend.
package backend

import (
	"bytes"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// A Backend makes calls on one outside system.
type Backend interface {
	// Send makes at most one attempt, and sends the same bytes whenever it is
	// given the same call. It never retries: only the executor knows when that is safe.
	Send(ctx context.Context, call Call) Answer
	Close()
}

// A Call is one request.
type Call struct {
	Operation *policy.Operation
	// Scope holds the values that the request is made from.
	Scope expr.Scope
	// Caller is who asked.
	Caller intent.Principal
	// Account is the caller's own that the call was made under, if the backend takes one.
	Account *intent.Account
	// Intent is empty for an ungated call, a preview or a look-up.
	Intent intent.ID
	// URL, if set, is one that the backend gave, and takes the place of the operation's path.
	URL string
	// IfMatch, if set, is an ETag that the target must still have, or NoMatch.
	IfMatch string
	// SendBy is the last moment at which the request may start to leave.
	SendBy time.Time
	// Progress, if set, gets what an upstream reports while it works. It must not block.
	Progress func(jsontext.Value)
	// Dialogue is set only for an ungated call.
	Dialogue *policy.Dialogue
}

// NoMatch asks that the target still does not exist. No ETag has a space in it.
const NoMatch = "no target"

// An Answer is what one attempt came to. Its status is Failed only if the
// attempt certainly had no effect, Running if the backend made a job of it, and Unknown whenever else it may have had one.
type Answer struct {
	intent.Outcome
	// Transient is set if the same attempt could fare better later, but not before RetryAfter.
	Transient  bool
	RetryAfter time.Duration
	// Busy is set if the rejection could mean that an earlier attempt is still under way.
	Busy bool
	ETag string
}

// maxDepth leaves room for the records and messages that wrap a result, whose encoders and parsers have limits of their own.
const maxDepth = 100

// Shallow reports whether valid JSON is flat enough to be stored and sent on.
func Shallow(value jsontext.Value) bool {
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value)); decoder.StackDepth() <= maxDepth; {
		if _, err := decoder.ReadToken(); err != nil {
			return true
		}
	}
	return false
}
