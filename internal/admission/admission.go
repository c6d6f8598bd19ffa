// Package admission works out what a gated call would need, before anything is
// stored. Intents, dry runs and grants all start here.
package admission

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/telemetry"
)

// Prepare completes a request that has its call, and what came before it. It has an executor fetch the call's preview, and applies the tool's rules.
// Any error is a Refusal, and the request then holds what was learned before it.
func Prepare(ctx context.Context, link relay.Link, tool *policy.Tool, request intent.Request) (_ intent.Request, err error) {
	call := request.Call
	request.Trace, request.Audited = telemetry.Carry(ctx), tool.Audited(call.Arguments)
	if backend := tool.Call.Backend; tool.Preview != nil && backend.AsCaller() != nil && call.Account == nil {
		return request, intent.Refuse(intent.CodeNoAccount, "%s is previewed with its caller's own account at %s, which only their own call may use. So it cannot be approved in advance.", tool.Name, backend.Name)
	}
	if tool.Preview != nil {
		deadline, ctx, cancel := relay.Window(ctx, tool.Preview.Backend.Timeout)
		defer cancel()
		seen, err := relay.Preview.Ask(ctx, link, relay.Call{Call: call, Deadline: deadline, Trace: request.Trace})
		if err != nil {
			return request, intent.Refuse(intent.CodeNoPreview, "No executor could fetch the call's preview. Try again later.")
		}
		if seen.Refusal != nil {
			return request, seen.Refusal
		}
		request.Preview, request.Shown = seen.Bound, seen.Shown
	}
	if tool.ReadsPreview() {
		if err := tool.Sendable(request.Call); err != nil {
			return request, err
		}
	}
	request.Summary = tool.Summarize(request.Call)
	now := time.Now()
	request.Terms, err = tool.Terms(&request, now, now)
	return request, err
}
