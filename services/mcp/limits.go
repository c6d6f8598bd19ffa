package mcp

import (
	"bytes"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// maxBatch is how many messages a JSON-RPC batch may have. The SDK starts them all at once.
const maxBatch = 100

// smallRequest is the size up to which a request is parsed without waiting for a turn.
const smallRequest = 4 << 10

// A pool is one of a caller's separate limits. Waiting for people uses up nothing
// that other calls need, and nothing uses up what the built-in tools need.
type pool struct {
	caller intent.Party
	// own is set for what the gateway answers itself, such as the built-in tools.
	own bool
	// held is set for calls that only wait.
	held bool
	// listening is set for streams that tell of changes.
	listening bool
}

// reachesBackend reports whether a request can make work for a backend.
func (s *Server) reachesBackend(request sdk.Request) bool {
	switch request := request.(type) {
	case *sdk.CallToolRequest:
		return s.builtins[request.Params.Name] == nil || request.Params.Name == api.ToolPlan
	case *sdk.ListResourcesRequest, *sdk.ListResourceTemplatesRequest, *sdk.ListPromptsRequest,
		*sdk.ReadResourceRequest, *sdk.GetPromptRequest, *sdk.CompleteRequest:
		return true
	}
	return false
}

// begin counts a call as in flight, until x.endWork is called.
func (s *Server) begin(x *exchange, own bool) *intent.Refusal {
	most := s.Policy.Current().Limits.CallsInFlight
	x.pool = pool{caller: x.caller.Party(), own: own}
	if x.endWork = s.calls.Take(x.pool, 1, most); x.endWork != nil {
		return nil
	}
	refusal := intent.Refuse(intent.CodeRateLimited, "You have %d calls in flight, which is the limit, so this one was not made. Retry when one of them has ended.", most)
	refusal.RetryAt = time.Now().Add(time.Second).UTC()
	return refusal
}

// beginHold counts a call as held instead of in flight. It returns nil if the caller has too many of those.
func (s *Server) beginHold(x *exchange) (end func()) {
	limits, held := s.Policy.Current().Limits, x.pool
	held.held = true
	x.endWork()
	return s.calls.Take(held, 1, limits.OpenIntents+limits.CallsInFlight)
}

// admit bounds what the SDK is given, and answers a request that it may not have.
func (s *Server) admit(w http.ResponseWriter, caller intent.Principal, body []byte) (release func()) {
	messages, err := countMessages(body)
	if err != nil {
		// As the SDK answers what it cannot take.
		http.Error(w, err.Error(), http.StatusBadRequest)
		return nil
	}
	// There is room for every pool to be full, and for as many again as one has to be parsed, refused or written.
	limits := s.Policy.Current().Limits
	if release = s.messages.Take(caller.Party(), messages, 2*limits.OpenIntents+6*limits.CallsInFlight+maxBatch); release == nil {
		s.Notes.Note(entry.Refusal(entry.AccessRefused, caller, intent.CodeRateLimited))
		web.TooMany(w, "You have too many requests under way, so this one was not read. Retry when some have ended.")
	}
	return release
}

// admitInTurn is [policy.Tool.Admit]. Checking large arguments takes as long as parsing them, so it waits for a turn too.
func (s *Server) admitInTurn(x *exchange, tool *policy.Tool, arguments []byte) (intent.Call, error) {
	if len(arguments) > smallRequest {
		checked, err := s.parsing.Take(x.connection, x.caller)
		if err != nil {
			return intent.Call{}, err
		}
		defer checked()
	}
	return tool.Admit(x.caller, arguments)
}

// countMessages reads no further into a batch than its limit.
func countMessages(body []byte) (int, error) {
	if jsontext.Value(body).Kind() != '[' {
		return 1, nil
	}
	batch := jsontext.NewDecoder(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, err := batch.ReadToken()
	count := 0
	for ; err == nil && batch.PeekKind() != ']'; count++ {
		if count == maxBatch {
			return 0, fmt.Errorf("a batch may have at most %d messages, so none of these was served; retry them in smaller batches", maxBatch)
		}
		err = batch.SkipValue()
	}
	if err != nil {
		return 0, fmt.Errorf("malformed payload: %w", err)
	}
	return max(count, 1), nil
}
