package executor

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// callUngated makes one attempt at a call that this executor's own policy says needs no approval.
func (e *Executor) callUngated(request relay.Call) intent.Outcome {
	tool := e.Policy.Tool(request.Tool)
	if tool == nil || tool.Gated() {
		return intent.Refuse(intent.CodePolicyChanged, "The executor's policy has no such tool that runs without approval.").Outcome()
	}
	call, err := tool.Admit(request.Caller, request.Arguments)
	if err != nil {
		return intent.AsRefusal(err).Outcome()
	}
	ctx, cancel := context.WithDeadline(e.alive, request.Deadline)
	defer cancel()
	lane := e.lanes[tool.Backend]
	leave, err := lane.enter(ctx)
	if err != nil {
		return intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "The backend is too busy. Try again later."}
	}
	defer leave()
	outcome := lane.Send(ctx, backend.Call{Call: call, Spec: tool, SendBy: request.Deadline}).Outcome
	outcome.Detail = "" // There is no intent on which an administrator could read it.
	return outcome
}
