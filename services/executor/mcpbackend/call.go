package mcpbackend

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// codeTimedOut is the TypeScript SDK's error for a request without an answer, which an upstream that is itself a proxy passes on.
const codeTimedOut = -32001

// Down is the answer to a call that did not reach its upstream.
var Down = backend.Answer{Transient: true, Outcome: intent.Outcome{
	Status: intent.Failed, Code: intent.CodeNotSent, Message: "The upstream server is not available. Try again later.",
}}

// Send implements backend.Backend. It calls a tool only if the caller's session lists the definition that the call was made under.
//
// An ungated call that finds its session gone is made in a new one. A gated one is handed back
// instead, so that the executor compares its preview with the new session's state first.
func (u *Upstream) Send(ctx context.Context, call backend.Call) backend.Answer {
	remote := call.Operation.Remote
	arguments, err := remote.Arguments(call.Scope)
	if err != nil {
		return answer(intent.Failed, intent.CodeNotSent, fmt.Sprintf("The arguments of %s cannot be made: %.200s.", remote.Tool, err.Error()))
	}
	preparing, cancel := context.WithDeadline(ctx, call.SendBy)
	defer cancel()
	last, use := Down, u.use
	if call.Intent != "" && remote.Previewed {
		use = u.usePreviewed
	}
	use(preparing, call.Caller, func(l *lease) (again bool) {
		refusal, gone := u.confirm(preparing, l, call)
		if refusal != nil {
			last = *refusal
		} else {
			last, gone = u.attempt(ctx, l, call, arguments)
		}
		if call.Operation.ReadOnly && !gone {
			u.hold(l)
		}
		return gone && call.Intent == ""
	})
	return last
}

// confirm returns nil if the session has the call's definition of the tool. gone is set if another session may.
func (u *Upstream) confirm(ctx context.Context, l *lease, call backend.Call) (refusal *backend.Answer, gone bool) {
	remote := call.Operation.Remote
	// People decided on a definition, and not every upstream announces its changes.
	if call.Intent != "" || l.session.hash(remote.Tool) != remote.Hash {
		if _, err := l.session.listTools(ctx); err != nil {
			return &Down, u.lostListing(l, err)
		}
	}
	if l.session.hash(remote.Tool) == remote.Hash {
		return nil, false
	}
	// Where two sessions disagree, the server may have been updated since the older one began.
	if own := u.find(gateway); own == nil || own == l || !own.opened() || own.session.hash(remote.Tool) != remote.Hash {
		l.reported.Store(nil)
		u.doubt()
	} else if own.began.Before(l.began) {
		u.retire(own)
	} else {
		u.retire(l)
		return &Down, true
	}
	return new(answer(intent.Refused, intent.CodeToolChanged, "The upstream has changed or removed the tool since this call was made.")), false
}

// attempt sends the call once. gone is set if it did not run, because the session no longer exists.
func (u *Upstream) attempt(ctx context.Context, l *lease, call backend.Call, arguments jsontext.Value) (_ backend.Answer, gone bool) {
	params, x := &sdk.CallToolParams{Name: call.Operation.Remote.Tool, Arguments: arguments, Meta: sdk.Meta{}}, u.exchange(call.Dialogue)
	if call.Progress != nil {
		x.token, x.progress = rand.Text(), call.Progress
		params.Meta["progressToken"] = x.token
	}
	if trace := telemetry.Outgoing(ctx); trace != "" {
		params.Meta[telemetry.TraceKey] = trace
	}
	ctx, cancel := context.WithTimeout(ctx, u.server.Timeout)
	defer cancel()
	// The last check of all: this process may have been paused since it claimed.
	if !time.Now().Before(call.SendBy) {
		return Down, false
	}
	result, err := l.session.tap.ask(ctx, x, func(ctx context.Context) error { _, err := l.session.CallTool(ctx, params); return err })
	switch {
	case err == nil:
		return judge(result, call.Operation, u.limit(call.Operation.AnswerBytes), x.dialogue), false
	// For a gated call, only a refusal in HTTP is certain enough.
	case (call.Intent == "" || x.refused()) && u.lostInBand(ctx, l, x, err), u.lost(l, x, err):
		return Down, true
	}
	return failure(x, err, call.Operation), false
}

// exchange goes by this executor's own configuration, whatever it was sent.
func (u *Upstream) exchange(dialogue *policy.Dialogue) *exchange {
	if !u.server.Interactive {
		return &exchange{}
	}
	return &exchange{dialogue: dialogue}
}

func answer(status intent.Status, code intent.Code, message string) backend.Answer {
	return backend.Answer{Outcome: intent.Outcome{Status: status, Code: code, Message: message}}
}

// failure is the answer to a call that got no result.
func failure(x *exchange, err error, op *policy.Operation) (a backend.Answer) {
	switch status, rpc := int(x.status.Load()), rpcError(err); {
	case !x.sent.Load():
		a = Down
	case rpc != nil && (rpc.Code == jsonrpc.CodeMethodNotFound || rpc.Code == jsonrpc.CodeInvalidRequest || rpc.Code == jsonrpc.CodeParseError):
		a = answer(intent.Failed, intent.CodeRejected, fmt.Sprintf("The upstream rejected the request (error %d).", rpc.Code))
	case x.refused() && (rpc == nil || status == http.StatusUnauthorized || status == http.StatusTooManyRequests):
		a = answer(intent.Failed, intent.CodeRejected, fmt.Sprintf("The upstream rejected the call (HTTP %d).", status))
		a.Transient = status == http.StatusNotFound || status == http.StatusTooManyRequests
	case rpc != nil && rpc.Code == codeTimedOut:
		a = answer(intent.Unknown, intent.CodeNoAnswer, "The upstream gave up waiting for the call, which may still take effect.")
	case rpc != nil:
		// Even "invalid params" is what some servers say of a result that they have already produced.
		a = answer(op.Remote.ErrorMeans, intent.CodeToolError, fmt.Sprintf("The upstream answered with error %d: %.1000s", rpc.Code, strings.ToValidUTF8(rpc.Message, "")))
		if x.dialogue != nil {
			a.Result = errorResult(rpc, min(op.AnswerBytes, maxErrorBytes))
		}
	default:
		a = answer(intent.Unknown, intent.CodeNoAnswer, "The call was sent, but no answer came back.")
	}
	a.HTTPStatus, a.Detail = int(x.status.Load()), strings.ToValidUTF8(fmt.Sprintf("%.2000s", err.Error()), "")
	return a
}

// A limit bounds a result, and names the setting that would raise it.
type limit struct {
	bytes int
	name  string
}

// limit goes by the server that NATS is connected to now. A reply that is too large for that would be lost without a word.
func (u *Upstream) limit(configured int) limit {
	if room := policy.ResultRoom(u.maxPayload()); room > 0 && room < configured {
		return limit{room, "the NATS server's max_payload"}
	}
	return limit{configured, "result_bytes"}
}

// judge keeps a result whole, or not at all. The status stands either way.
func judge(raw jsontext.Value, op *policy.Operation, limit limit, dialogue *policy.Dialogue) (a backend.Answer) {
	var result struct {
		Content []jsontext.Value `json:"content"`
		IsError bool             `json:"isError"`
		Type    string           `json:"resultType"`
	}
	switch {
	case raw.Kind() != '{' || json.Unmarshal(raw, &result, tolerant) != nil:
		return answer(intent.Unknown, intent.CodeUnclearAnswer, "The upstream's answer is not a tool result.")
	case result.Type == "input_required" && dialogue != nil && dialogue.Capabilities != nil:
		a = answer(op.Remote.ErrorMeans, intent.CodeNeedsInput, "The tool asked for more input.")
	case result.Type != "" && result.Type != "complete":
		return answer(op.Remote.ErrorMeans, intent.CodeToolError, "The tool asked for more input or for a task, which the gateway cannot pass on for this call.")
	case result.IsError:
		a = answer(op.Remote.ErrorMeans, intent.CodeToolError, "The tool reported an error.")
	default:
		a.Status = intent.Succeeded
	}
	switch a.Result = (intent.Result{MCP: true, Dropped: true}); {
	case !keepable(&raw):
		a.Message += " Its result is unsound or nested too deeply, and is left out."
	case len(raw) > limit.bytes:
		a.Message += fmt.Sprintf(" Its result has %d bytes and is left out, since %s allows %d.", len(raw), limit.name, limit.bytes)
	default:
		a.Result = intent.Result{MCP: true, JSON: raw}
	}
	a.Message = strings.TrimSpace(a.Message)
	return a
}

// keepable compacts a value, and reports whether it can be stored and sent on.
func keepable(value *jsontext.Value) bool {
	// Half a surrogate pair, as JavaScript leaves when it cuts text, becomes U+FFFD.
	return value.Format(jsontext.AllowInvalidUTF8(true)) == nil && backend.Shallow(*value)
}
