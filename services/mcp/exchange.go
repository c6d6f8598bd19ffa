package mcp

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

type exchangeKey struct{}

// An exchange is one MCP request.
type exchange struct {
	*response
	request *http.Request
	caller  intent.Principal
	// connection ends when the client goes. The SDK's contexts do not, for older clients.
	connection context.Context
	// pool is the limit that the call counts against until endWork is called.
	pool    pool
	endWork func()
	// progress is nil unless a tool call has a progress token.
	progress func(sdk.ProgressNotificationParams)
	turn     turn
	// question or fault is set if an interactive upstream answered a tool call with one.
	question *readResult
	fault    *jsonrpc.Error
	// arrivals is what executors have said of the caller. connecting is set if their person has just been sent to connect an account.
	arrivals   views
	connecting bool
	// refusal is the one that a tool call met, if it met one.
	refusal *intent.Refusal
	// tasks is set if a tool call can be answered with a task, and open is then the intent that it left unfinished.
	tasks bool
	open  *intent.Intent
}

func newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{response: &response{ResponseWriter: w, parsed: func() {}}, request: r, caller: identity.From(r.Context()), connection: r.Context()}
	x.wanted, x.abandon = context.WithCancel(x.connection)
	return x
}

// takeClaims notes what the caller says of itself.
func (x *exchange) takeClaims(header http.Header) error {
	agent, agentErr := url.PathUnescape(header.Get(api.HeaderAgent))
	project, projectErr := url.PathUnescape(header.Get(api.HeaderProject))
	if both := agent + project; agentErr != nil || projectErr != nil || len(agent) > 64 || len(project) > 4096 || !utf8.ValidString(both) || strings.ContainsFunc(both, unicode.IsControl) {
		return intent.Refuse(intent.CodeInvalid, "%s and %s must be percent-encoded text of at most 64 and 4096 bytes.", api.HeaderAgent, api.HeaderProject)
	}
	x.caller.Agent, x.caller.Project = agent, project
	return nil
}

// serveCall answers a tool call in the ways that its request asks for.
func (s *Server) serveCall(ctx context.Context, x *exchange, request *sdk.CallToolRequest) (sdk.Result, error) {
	x.progress, x.tasks = progressFor(ctx, request), declaresTasks(request.Params.Meta)
	x.turn = newTurn(ctx, request)
	elicited := x.takeConnection()
	result, err := s.callTool(x, request.Params)
	x.answered.Store(x.id.IsValid())
	if err == nil && x.question == nil && !elicited {
		x.question, err = s.elicit(x, request.Params.Meta)
	}
	if x.refusal != nil && x.refusal.Claims != "" && x.id.IsValid() {
		x.challenge.Store(new(web.ClaimsChallenge(x.refusal)))
	}
	switch {
	case err != nil:
		return nil, err
	case x.fault != nil:
		return nil, x.fault
	case x.question != nil:
		return x.question, nil
	case x.open != nil:
		return s.newTask(x.open, "task"), nil
	}
	return complete(result, request.Params.Meta), nil
}

// complete marks a result as the newer revisions require.
func complete(result *toolResult, meta sdk.Meta) *toolResult {
	if modern(meta) {
		result.ResultType = "complete"
	}
	return result
}

// modern reports whether a request is of revision 2026-07-28 or later. Those name their revision in _meta, which older ones may.
func modern(meta sdk.Meta) bool {
	revision, _ := meta[sdk.MetaKeyProtocolVersion].(string)
	return revision >= "2026-07-28"
}

// deliver notes that the response is about to carry a final intent's outcome.
func (s *Server) deliver(x *exchange, in *intent.Intent) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if in.ID != "" && in.Status.Final() && in.Caller.Is(x.caller) && x.wanted.Err() == nil && !x.settled {
		x.outcomes = append(x.outcomes, in)
		s.delivering.add(in.ID, x.response)
	}
}

// settle runs once the response has been written, or has failed to be.
func (s *Server) settle(x *exchange) {
	s.underWay.remove(x.key, x.response)
	x.abandon()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.settled = true
	for _, in := range x.outcomes {
		if !x.broken && s.View.MarkRead(context.WithoutCancel(x.connection), in) {
			s.Notes.MarkRead(in.ID)
		}
		s.delivering.remove(in.ID, x.response)
	}
}
