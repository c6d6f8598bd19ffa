package executor

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// lookTries is how often lookInTurn tries before a failure counts.
const lookTries = 3

// look sends, once, a request that changes nothing.
func (e *Executor) look(ctx context.Context, call backend.Call) backend.Answer {
	call.SendBy = time.Now().Add(call.Operation.Backend.Timeout)
	return e.lanes.send(ctx, call)
}

// lookInTurn is look for those who hold no slot. It takes one for each of a few tries, which start only while queueing lasts.
func (e *Executor) lookInTurn(ctx, queueing context.Context, call backend.Call) backend.Answer {
	last := backend.Answer{Outcome: tooBusy}
	for tries := 1; ; tries++ {
		leave, err := e.lanes.of(call.Operation.Backend).slots.Take(queueing, call.Caller)
		if err != nil {
			return last
		}
		last = e.look(ctx, call)
		leave()
		if !last.Transient || tries == lookTries || last.RetryAfter > lookAgain || !pace.Sleep(queueing, max(last.RetryAfter, retryPause.First)) {
			return last
		}
	}
}
