package executor

import (
	"cmp"
	"context"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/backend"
)

var tooBusy = intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "The backend is too busy, so the call was not sent. Try again later."}

// admit checks a relayed call against this executor's own policy.
func (e *Executor) admit(request relay.Call, fits func(*policy.Tool) bool) (*policy.Tool, intent.Call, *intent.Refusal) {
	tool := e.Policy.Current().Tool(request.Tool)
	if tool == nil || !fits(tool) {
		return nil, intent.Call{}, intent.Refuse(intent.CodePolicyChanged, "The executor's policy for this tool is not the gateway's. Try again later.")
	}
	call, err := tool.Check(request.Call)
	return tool, call, cmp.Or(intent.AsRefusal(err), tool.Withheld(e.Directives.Known(request.Caller.Tenant).Accepted))
}

// callUngated makes one attempt at a call that needs no approval.
func (e *Executor) callUngated(request relay.Call) intent.Outcome {
	tool, call, refusal := e.admit(request, func(tool *policy.Tool) bool { return !tool.Gated() })
	if refusal != nil {
		return refusal.Outcome()
	}
	queueing, cancel := context.WithDeadline(e.alive, request.Deadline)
	defer cancel()
	asked := &intent.Intent{Request: intent.Request{Call: call}, AskedAt: request.Deadline}
	if refusal := e.Directives.Refusal(queueing, call.Caller.Tenant, func(c control.State) *intent.Refusal { return c.Check(asked, tool.Names...) }); refusal != nil {
		return refusal.Outcome()
	}
	// What can have an effect is on disk before it is sent. A crash after this leaves a start without an end.
	if !tool.Hints.ReadOnly {
		started := entry.Ungated(entry.CallStarted, request.ID, call, tool.Version, request.Trace, tool.Audited(call.Arguments))
		if e.Notes.Record(queueing, started) != nil {
			return intent.Refuse(intent.CodeUnavailable, "The call cannot be recorded, so it was not sent. Try again later.").Outcome()
		}
	}
	leave, err := e.lanes.enter(queueing, tool, call.Caller)
	if err != nil {
		return tooBusy
	}
	defer leave()
	controls, err := e.currentDirectives(queueing, call.Caller.Tenant)
	if err != nil {
		return intent.Refuse(intent.CodeUnavailable, "The store is unavailable, so halts cannot be checked. Try again later.").Outcome()
	}
	if refusal := controls.Check(asked, tool.Names...); refusal != nil {
		return refusal.Outcome()
	}
	// However long it queued, a call that is sent has the backend's whole time-out.
	outcome := e.lanes.send(telemetry.Continue(e.alive, request.Trace), backend.Call{
		Operation: tool.Call, Scope: policy.Scope(call, ""), Caller: call.Caller, Account: call.Account, SendBy: request.Deadline, Progress: e.progress(request), Dialogue: request.Dialogue,
	}).Outcome
	outcome.Detail = "" // There is no intent on which an administrator could read it.
	return outcome
}

// currentDirectives is the final check's read for a call that has no claim to show how far the log reaches.
// A leader that is cut off goes on answering reads after the others have taken a halt, so in a cluster a write has to show that.
func (e *Executor) currentDirectives(ctx context.Context, tenant string) (state control.State, err error) {
	var written uint64
	if e.Replicated {
		if written, err = e.Notes.Fence(ctx); err != nil {
			return state, err
		}
	}
	return e.Directives.Current(ctx, tenant, written)
}

// preview fetches what a call that is being asked for would act on.
func (e *Executor) preview(request relay.Call) relay.Previewed {
	tool, call, refusal := e.admit(request, func(tool *policy.Tool) bool { return tool.Preview != nil && tool.Definition == request.Definition })
	if refusal != nil {
		return relay.Previewed{Refusal: refusal}
	}
	queueing, cancel := context.WithDeadline(e.alive, request.Deadline)
	defer cancel()
	scope := policy.Scope(call, "")
	answer := e.lookInTurn(telemetry.Continue(e.alive, request.Trace), queueing, backend.Call{Operation: tool.Preview.Operation, Caller: call.Caller, Account: call.Account, Scope: scope})
	sight, err := tool.Preview.Read(scope, answer.Outcome)
	return relay.Previewed{Sight: sight, Refusal: intent.AsRefusal(err)}
}
