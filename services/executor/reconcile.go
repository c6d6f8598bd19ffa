package executor

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/telemetry"
)

// The pause between look-ups is half the time since the outcome became unknown, within these bounds.
const (
	firstReconcile = time.Second
	lastReconcile  = 10 * time.Minute
)

// reconcile asks the backend about an unknown outcome, and returns when to ask again.
func (e *Executor) reconcile(seen *intent.Intent) time.Time {
	ending, _ := seen.Ending()
	again := time.Now().Add(min(max(time.Since(ending.At)/2, firstReconcile), lastReconcile))
	// A reload may bring a look-up, or bring back the definition.
	tool := e.Policy.Current().Tool(seen.Tool)
	if tool == nil || tool.Reconcile == nil || tool.Definition != seen.Definition || tool.Withheld(e.Intents.Controls(seen.Caller.Tenant).Accepted) != nil {
		return again
	}
	leave, err := e.lanes.of(tool.Reconcile.Backend).enter(e.draining)
	if err != nil {
		return again
	}
	defer leave()
	in, err := e.Intents.Get(e.draining, seen.Ref())
	if err != nil || in.Status != intent.Unknown {
		return again
	}
	scope := policy.Scope(in.Call, in.ID)
	status := tool.Reconcile.Judge(scope, e.look(telemetry.Continue(e.draining, in.Trace), tool.Reconcile.Operation, in.Caller.Tenant, scope).Outcome)
	if status == intent.Unknown {
		return again
	}
	outcome := intent.Outcome{Status: status, Message: "The backend confirmed this when it was asked later.", Detail: in.Outcome.Detail}
	if _, err := e.Intents.Change(e.draining, in.Ref(), func(in *intent.Intent) (*intent.Event, error) {
		return in.Reconcile(outcome, time.Now())
	}); err != nil {
		return again
	}
	return time.Time{}
}
