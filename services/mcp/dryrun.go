package mcp

import (
	"context"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// dryRun says what a call would need, and neither creates nor runs anything.
func (s *Server) dryRun(ctx context.Context, tool *policy.Tool, call intent.Call) (*toolResult, error) {
	if _, err := s.takeRate(ctx, tool, call.Caller, "dry run", ""); err != nil {
		return nil, err
	}
	request := intent.Request{Call: call}
	refusal := s.Directives.Known(call.Caller.Tenant).Halted(call.Caller, call.Tool, tool.Names...)
	if refusal == nil && tool.Gated() {
		var err error
		request, err = s.foresee(ctx, tool, call)
		if refusal = intent.AsRefusal(err); refusal == nil && err != nil {
			return nil, err
		}
	}
	verdict := api.NewVerdict(request, tool.Gated(), refusal)
	verdict.Permit = tool.Permit()
	s.Notes.Note(entry.Activity{
		Action: entry.DryRun, Tenant: call.Caller.Tenant, Subject: call.Caller.Subject, Client: call.Caller.Client, Tool: call.Tool, Policy: tool.Version,
	})
	// Like a pending call, it is an error to clients, which would hold anything else to the tool's output schema.
	result := failure(strings.TrimSpace("Dry run: nothing was created or run. " + verdict.Sentence() + "\n" + preview(&request)))
	return withMeta(result, api.MetaDryRun, verdict), nil
}

// foresee is assess for a call that is not made, with what the calls before it mean for it.
func (s *Server) foresee(ctx context.Context, tool *policy.Tool, call intent.Call) (intent.Request, error) {
	var repeat *intent.Repeat
	sub, err := s.newSubmission(ctx, tool, call, "")
	if err == nil {
		_, err = s.Intents.Advance(ctx, call.Caller.Tenant, sub.id.Key(), false, func(earlier *intent.Intent) (_ *intent.Event, err error) {
			_, repeat, err = sub.meet(ctx, earlier)
			return nil, err
		})
	}
	if err != nil {
		return intent.Request{Call: call}, err
	}
	return s.assess(ctx, tool, intent.Request{Call: call, Repeat: repeat})
}
