package approver

import (
	"bytes"
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// amendTimeout is on top of the time that the changed call's preview may take.
const amendTimeout = 10 * time.Second

// amend ends an intent in favour of a changed one, once that is known to pass every check.
func (a *Approver) amend(ctx context.Context, v Vote) intents.Step {
	return func(in *intent.Intent) (*intent.Event, error) {
		// Trying an approval would store it, with the arguments in the clear.
		if v.Verdict != intent.Amend || v.Arguments.Kind() != '{' {
			return nil, intent.Refuse(intent.CodeInvalid, "An amendment has the verdict %q, and the whole new arguments as an object.", intent.Amend)
		}
		// Whether the vote could be cast comes before the change, since a preview would show its target.
		v.successor = in.ID
		if _, err := a.vote(ctx, v)(in); err != nil {
			return nil, err
		}
		proposed, err := a.askMCP(ctx, in, v.Arguments)
		if v.successor = proposed.ID; err != nil {
			return nil, err
		}
		return a.vote(ctx, v)(in)
	}
}

// voteOnSuccessor has the changed call made, and approves it where the amender has a say in that and has seen all that it shows.
// After a crash before this, the agent's wait makes the call, which then needs its votes like any other.
func (a *Approver) voteOnSuccessor(ctx context.Context, amended *intent.Intent, v Vote) error {
	made, err := a.askMCP(ctx, amended, nil)
	if refusal := intent.AsRefusal(err); refusal != nil {
		return intent.Refuse(refusal.Code, "The first call has ended, but the changed one was not made. %s", refusal.Message)
	}
	approve := a.vote(ctx, Vote{By: v.By, Channel: v.Channel, Digest: made.Digest, Verdict: intent.Approve, Reason: v.Reason, StepUp: v.StepUp})
	_, err = a.opts.Intents.Change(ctx, intent.Ref{Tenant: v.By.Tenant, ID: amended.Amendment().Successor}, func(next *intent.Intent) (*intent.Event, error) {
		// The vote is for what the amender wrote, whatever the mcp service has stored.
		tool := a.opts.Policy.Current().Tool(amended.Tool)
		if tool == nil || !tool.Gated() || showsMore(next, amended, tool.Spec.Approval.Repeatable) {
			return nil, nil
		}
		if meant, err := tool.Amend(amended, v.Arguments); err != nil || !meant.Repeats(next.Call) {
			return nil, err
		}
		return approve(next)
	})
	if intent.AsRefusal(err) != nil {
		return nil //nolint:nilerr // It needs nobody, or somebody else.
	}
	return err
}

// showsMore reports whether a changed call has another preview than the one that its amender read, or repeats a call that may have run.
func showsMore(next, amended *intent.Intent, repeatable bool) bool {
	repeats := next.Repeat.NeedsPerson(next.AskedAt) && next.Repeat.Status.MayHaveHadEffect() && !repeatable
	return repeats || !bytes.Equal(next.Preview, amended.Preview) || !bytes.Equal(next.Shown, amended.Shown)
}

// askMCP returns only Refusals.
func (a *Approver) askMCP(ctx context.Context, in *intent.Intent, arguments jsontext.Value) (relay.Amended, error) {
	within := amendTimeout
	if tool := a.opts.Policy.Current().Tool(in.Tool); tool != nil && tool.Preview != nil {
		within += 2 * tool.Preview.Backend.Timeout
	}
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	reply, err := relay.Amend.Ask(ctx, a.opts.Relay, relay.Amending{Ref: in.Ref(), Arguments: arguments})
	if err != nil {
		return reply, intent.Refuse(intent.CodeUnavailable, "The gateway's mcp service did not answer. Try again later.")
	} else if reply.Refusal != nil {
		return reply, reply.Refusal
	}
	return reply, nil
}
