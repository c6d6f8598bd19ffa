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

	"github.com/nodgate/nodgate/internal/catalog"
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

// Send implements backend.Backend. It calls a tool only if this executor's own listing has the definition that the call was made under.
func (u *Upstream) Send(ctx context.Context, call backend.Call) backend.Answer {
	if !u.calls.TryRLock() {
		return Down
	}
	defer u.calls.RUnlock()
	remote := call.Operation.Remote
	arguments, err := remote.Arguments(call.Scope)
	if err != nil {
		return answer(intent.Failed, intent.CodeNotSent, fmt.Sprintf("The arguments of %s cannot be made: %.200s.", remote.Tool, err.Error()))
	}
	preparing, cancel := context.WithDeadline(ctx, call.SendBy)
	defer cancel()
	s, hashes := u.current(preparing)
	if s == nil {
		return Down
	}
	live := hashes[remote.Tool]
	if call.Intent != "" {
		// People decided on a definition, and not every upstream announces its changes.
		tools, err := s.listTools(preparing)
		if err != nil {
			u.doubt()
			return Down
		}
		live = catalog.Hash(tools[remote.Tool])
	}
	if live != remote.Hash {
		u.doubt()
		return answer(intent.Refused, intent.CodeToolChanged, "The upstream has changed or removed the tool since this call was made.")
	}

	params, x := &sdk.CallToolParams{Name: remote.Tool, Arguments: arguments}, u.exchange(call.Dialogue)
	if call.Progress != nil {
		x.token, x.progress = rand.Text(), call.Progress
		params.Meta = sdk.Meta{"progressToken": x.token}
	}
	if trace := telemetry.Outgoing(ctx); trace != "" {
		if params.Meta == nil {
			params.Meta = sdk.Meta{}
		}
		params.Meta[telemetry.TraceKey] = trace
	}
	ctx, cancel = context.WithTimeout(ctx, u.server.Timeout)
	defer cancel()
	// The last check of all: this process may have been paused since it claimed.
	if !time.Now().Before(call.SendBy) {
		return Down
	}
	result, err := s.tap.ask(ctx, x, func(ctx context.Context) error { _, err := s.CallTool(ctx, params); return err })
	if err == nil {
		return judge(result, call.Operation, x.dialogue)
	}
	if rpcError(err) == nil {
		u.doubt()
	}
	return failure(x, err, call.Operation)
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
	case rpc != nil && rpc.Code == codeTimedOut:
		a = answer(intent.Unknown, intent.CodeNoAnswer, "The upstream gave up waiting for the call, which may still take effect.")
	case rpc != nil:
		// Even "invalid params" is what some servers say of a result that they have already produced.
		a = answer(op.Remote.ErrorMeans, intent.CodeToolError, fmt.Sprintf("The upstream answered with error %d: %.1000s", rpc.Code, strings.ToValidUTF8(rpc.Message, "")))
		if x.dialogue != nil {
			a.Result = errorResult(rpc, op.AnswerBytes)
		}
	case status/100 == 4:
		a = answer(intent.Failed, intent.CodeRejected, fmt.Sprintf("The upstream rejected the call (HTTP %d).", status))
		// 404 is how a server says that it has forgotten the session.
		a.Transient = status == http.StatusNotFound || status == http.StatusTooManyRequests
	default:
		a = answer(intent.Unknown, intent.CodeNoAnswer, "The call was sent, but no answer came back.")
	}
	a.HTTPStatus, a.Detail = int(x.status.Load()), strings.ToValidUTF8(fmt.Sprintf("%.2000s", err.Error()), "")
	return a
}

// judge keeps a result whole, or not at all. The status stands either way.
func judge(raw jsontext.Value, op *policy.Operation, dialogue *policy.Dialogue) (a backend.Answer) {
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
	if a.Result.MCP = true; keepable(&raw) && len(raw) <= op.AnswerBytes {
		a.Result.JSON = raw
	} else {
		a.Result.Dropped = true
	}
	return a
}

// keepable compacts a value, and reports whether it can be stored and sent on.
func keepable(value *jsontext.Value) bool {
	// Half a surrogate pair, as JavaScript leaves when it cuts text, becomes U+FFFD.
	return value.Format(jsontext.AllowInvalidUTF8(true)) == nil && backend.Shallow(*value)
}
