package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/telemetry"
)

const maxIdempotencyKey = 255

func (s *Server) call(ctx context.Context, span telemetry.Span, x *exchange, tool *policy.Tool, params *sdk.CallToolParamsRaw) (*toolResult, error) {
	call, unready, err := s.admitCall(x, tool, params.Arguments)
	if err != nil {
		return nil, err
	}
	switch params.Meta[api.MetaDryRun] {
	case nil, false:
	case true:
		if unready != nil {
			return nil, unready
		}
		return s.dryRun(ctx, tool, call)
	default:
		// Guessing that it meant false would run the call.
		return nil, intent.Refuse(intent.CodeInvalid, "_meta[%q] must be true or false.", api.MetaDryRun)
	}
	if !tool.Gated() {
		outcome, err := s.relayUngated(ctx, span, x, tool, call)
		if err != nil {
			return nil, err
		}
		return ungatedResult(tool, outcome), nil
	}
	wait, err := holdFor(params.Meta, x.patience(tool.Spec.Wait, params.Meta))
	if err != nil {
		return nil, err
	}
	idempotencyKey, err := metaString(params.Meta, api.MetaIdempotencyKey, maxIdempotencyKey)
	if err != nil {
		return nil, err
	}
	in, joined, err := s.submit(ctx, tool, call, idempotencyKey, unready)
	if err != nil {
		return nil, err
	}
	span.Intent(in)
	return s.hold(x, in, wait, joined), nil
}

// admitCall is [policy.Tool.Admit] for a tool that may be withheld, or run as its caller.
// unready refuses a gated call unless an earlier intent answers it, which the caller has to learn of in any case.
func (s *Server) admitCall(x *exchange, tool *policy.Tool, arguments []byte) (call intent.Call, unready *intent.Refusal, err error) {
	// These come first, since what is wrong with arguments would quote the definition.
	if tool.Offers != nil && tool.Allows(x.caller) {
		if arrived := s.arriveFor(x, tool); arrived.Refusal == nil && !x.arrivals.shows(tool.Call.Backend, tool.Offers...) {
			return call, nil, intent.Refuse(intent.CodeUnknownTool, "There is no tool %q.", tool.Name)
		}
		if refusal := tool.Withheld(s.Directives.Known(x.caller.Tenant).Accepted); refusal != nil {
			return call, nil, cmp.Or(s.arriveFor(x, tool).Refusal, refusal)
		}
	}
	if call, err = s.admitInTurn(x, tool, arguments); err != nil && tool.Offers == nil {
		return call, nil, err
	}
	arrived := s.arriveFor(x, tool)
	if arrived.Refusal != nil && (err != nil || !tool.Gated()) {
		return call, nil, arrived.Refusal
	}
	call.Account = arrived.Account
	return call, arrived.Refusal, err
}

func (s *Server) relayUngated(ctx context.Context, span telemetry.Span, x *exchange, tool *policy.Tool, call intent.Call) (intent.Outcome, error) {
	if s.Notes.Backlogged() {
		return intent.Outcome{}, intent.Refuse(intent.CodeUnavailable, "The audit log cannot be written, so no calls are being made. Try again later.")
	}
	if err := s.Valve.Admit(tool, call); err != nil {
		return intent.Outcome{}, err
	}
	if _, err := s.takeRate(ctx, tool, call.Caller, "", ""); err != nil {
		return intent.Outcome{}, err
	}
	started := time.Now()
	// The answer is waited for even if the client goes, so that audit learns it.
	deadline, ctx, cancel := relay.Window(context.WithoutCancel(ctx), tool.Call.Backend.Timeout)
	defer cancel()
	defer context.AfterFunc(s.Alive, cancel)()
	trace := telemetry.Carry(ctx)
	dialogue := x.turn.dialogue(tool.Call.Backend)
	listener, stopListening := s.forwardNotices(x, tool, dialogue)
	defer stopListening()
	var id string
	if !tool.Hints.ReadOnly {
		id = strings.ToLower(rand.Text()[:16])
	}
	outcome, err := relay.Ungated.Ask(ctx, s.Relay, relay.Call{Call: call, ID: id, Deadline: deadline, Trace: trace, Listener: listener, Dialogue: dialogue})
	if errors.Is(err, relay.ErrNotSent) {
		outcome = intent.Outcome{Status: intent.Failed, Code: intent.CodeNotSent, Message: "No executor can be reached. Try again later."}
	} else if err != nil {
		outcome = intent.Outcome{Status: intent.Unknown, Code: intent.CodeExecutorLost, Message: "The executor did not answer."}
	}
	ended := entry.Ungated(entry.Called, id, call, tool.Version, trace, tool.Audited(call.Arguments))
	ended.Status, ended.Code, ended.HTTPStatus, ended.DurationMS = outcome.Status, outcome.Code, outcome.HTTPStatus, time.Since(started).Milliseconds()
	s.Notes.Note(ended)
	span.Outcome(outcome)
	if dialogue != nil {
		x.question, x.fault = interruption(outcome)
	}
	return outcome, nil
}

// holdFor lets a request shorten, but not lengthen, how long it is held.
func holdFor(meta sdk.Meta, most time.Duration) (time.Duration, error) {
	text, err := metaString(meta, api.MetaWait, 32)
	if text == "" {
		return most, err
	}
	wait, err := time.ParseDuration(text)
	if err != nil {
		return 0, intent.Refuse(intent.CodeInvalid, "_meta[%q] must be a duration, such as 10s.", api.MetaWait)
	}
	return min(wait, most), nil
}

func metaString(meta sdk.Meta, key string, most int) (string, error) {
	value, given := meta[key]
	text, _ := value.(string)
	if given && (text == "" || len(text) > most) {
		return "", intent.Refuse(intent.CodeInvalid, "_meta[%q] must be a string of 1 to %d bytes.", key, most)
	}
	return text, nil
}
