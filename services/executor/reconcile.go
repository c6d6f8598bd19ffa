package executor

import (
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// The pause between look-ups is half the time since the outcome became unknown, within these bounds.
const (
	firstReconcile = time.Second
	lastReconcile  = 10 * time.Minute
)

// reconcileFrom returns when the backend is first asked about an outcome, or zero if it is not to be asked any more.
// Nothing waits on an errored intent, and there can be many, so look-ups for one end with the repeat window.
func (e *Executor) reconcileFrom(status intent.Status, name string, since time.Time) time.Time {
	tool := e.Policy.Current().Tool(name)
	if status == intent.Unknown || status == intent.Errored && tool != nil && tool.Reconcile != nil && time.Since(since) < intent.RepeatWindow {
		return since.Add(firstReconcile)
	}
	return time.Time{}
}

// reconcile asks the backend about an unknown or errored outcome, and returns when to ask again.
func (e *Executor) reconcile(ref intent.Ref) time.Time {
	in, err := e.Intents.Get(e.draining, ref)
	if errors.Is(err, intent.ErrNotFound) {
		return time.Time{}
	} else if err != nil {
		return time.Now().Add(lookAgain)
	}
	since := in.Became().At
	if from := e.reconcileFrom(in.Status, in.Tool, since); from.IsZero() || from.After(time.Now()) {
		return from
	}
	again := time.Now().Add(min(max(time.Since(since)/2, firstReconcile), lastReconcile))
	// A reload may bring a look-up, or bring back the definition.
	tool := e.Policy.Current().Tool(in.Tool)
	if tool == nil || tool.Reconcile == nil || tool.Definition != in.Definition || !in.HasText() || tool.Withheld(e.Directives.Known(ref.Tenant).Accepted) != nil {
		return again
	}
	if !e.isHome(tool, in.Caller.Party()) {
		return again
	}
	scope := policy.Scope(in.Call, in.ID)
	answer := e.lookInTurn(telemetry.Continue(e.draining, in.Trace), e.draining, backend.Call{Operation: tool.Reconcile.Operation, Caller: in.Caller, Account: in.Account, Scope: scope})
	status := tool.Reconcile.Judge(scope, answer.Outcome)
	if status == intent.Unknown {
		return again
	}
	// This comes after the look-up, which could otherwise have seen the work of an identical, later call.
	if repeated, err := e.repeatMayHaveRun(in); err != nil {
		return again
	} else if repeated {
		return time.Time{}
	}
	outcome := intent.Outcome{Status: status, Message: "The backend confirmed this when it was asked later.", Detail: in.Outcome.Detail}
	if _, err := e.Intents.Change(e.draining, in.Ref(), func(in *intent.Intent) (*intent.Event, error) {
		return in.Reconcile(outcome, time.Now())
	}); err != nil {
		return again
	}
	return time.Time{}
}

// repeatMayHaveRun is false only if the intent is the newest of its call, or the one after it has not been claimed.
func (e *Executor) repeatMayHaveRun(in *intent.Intent) (bool, error) {
	if in.Status == intent.Errored && in.KeyGeneration != e.Directives.Keys().CallGeneration() {
		return true, nil // A repeat would be under another key.
	}
	newest, err := e.Intents.Proven().Newest(e.draining, in.Caller.Tenant, in.ID.Key(), func(*intent.Intent) bool { return true })
	if err != nil || newest == nil || newest.ID == in.ID {
		return false, err
	}
	return newest.Repeat == nil || newest.Repeat.ID != in.ID || len(newest.Claims) > 0, nil
}
