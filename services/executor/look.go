package executor

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// lookTries is how often lookInTurn tries before a failure counts.
const lookTries = 3

// look sends, once, a request that changes nothing.
func (e *Executor) look(ctx context.Context, op *policy.Operation, caller intent.Principal, scope expr.Scope) backend.Answer {
	return e.lanes.send(ctx, backend.Call{Operation: op, Scope: scope, Caller: caller, SendBy: time.Now().Add(op.Backend.Timeout)})
}

// lookInTurn is look for those who hold no slot. It takes one for each of a few tries, which start only while queueing lasts.
func (e *Executor) lookInTurn(ctx, queueing context.Context, op *policy.Operation, caller intent.Principal, scope expr.Scope) intent.Outcome {
	last := tooBusy
	for tries := 1; ; tries++ {
		leave, err := e.lanes.of(op.Backend).slots.Take(queueing, caller)
		if err != nil {
			return last
		}
		answer := e.look(ctx, op, caller, scope)
		leave()
		last = answer.Outcome
		if !answer.Transient || tries == lookTries || answer.RetryAfter > lookAgain || !pace.Sleep(queueing, max(answer.RetryAfter, retryPause.First)) {
			return last
		}
	}
}
