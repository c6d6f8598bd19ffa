// Package mcp is what agents talk to. It checks their calls, turns the gated
// ones into intents and reports what became of them. It can decide nothing and call no backend.
package mcp

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/admission"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/quota"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/telemetry"
)

// keepAliveEvery keeps proxies from closing a quiet stream.
const keepAliveEvery = 15 * time.Second

// Options are what a Server needs.
type Options struct {
	Relay      relay.Link
	View       *View
	Intents    *intents.Store
	Directives *directives.Book
	Notes      *notes.Notebook
	// Chain has the call keys.
	Chain     *keys.Chain
	Budgets   *ledger.Book
	Bindings  budgets.Bindings
	Rates     *budgets.Rates
	Policy    *policy.Source
	PublicURL string
	Version   string
	// Closing ends when held calls are to be answered with how things stand.
	Closing context.Context
	// Alive ends when ungated calls are no longer to be waited for.
	Alive  context.Context
	Log    *slog.Logger
	Tracer *telemetry.Tracer
	Valve  *admission.Valve
}

// A Server keeps nothing between requests, so any replica can serve any of them.
type Server struct {
	Options
	transport  http.Handler
	builtins   map[string]*builtin
	open       *places
	attendance *attendance
	oldest     oldestRecord
	calls      quota.Quota[pool]
	messages   quota.Quota[intent.Party]
	opensPages *lru.Cache[program, bool]
	// parsing leaves processors for small requests while large ones are parsed.
	parsing *quota.Slots

	// underWay holds the responses that this replica is working on, by requestKey.
	underWay registry[string, *response]
	// delivering holds those that carry each outcome. A quick client can read one and call again before its exchange has settled.
	delivering registry[intent.ID, *response]
	// waiting holds the held calls. Each is told the sequence of a record that may have ended its intent.
	waiting registry[intent.ID, chan uint64]
}

// New returns the handler of /mcp, for requests that are already authenticated.
func New(opts Options) (*Server, error) {
	s := &Server{Options: opts, open: newPlaces(), attendance: newAttendance(), opensPages: log.NewCache[program, bool](rememberedPrograms), parsing: quota.NewSlots(max(runtime.GOMAXPROCS(0)/2, 1))}
	var err error
	if s.builtins, err = s.newBuiltins(); err != nil {
		return nil, err
	}
	server := sdk.NewServer(s.identity(), &sdk.ServerOptions{
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}, Extensions: map[string]any{tasksExtension: struct{}{}}},
		SetCacheable: func(_ context.Context, _ sdk.Request, c *sdk.Cacheable) { *c = private },
	})
	server.AddReceivingMiddleware(s.dispatch)
	if err := s.addTasks(server); err != nil {
		return nil, err
	}
	s.transport = s.newTransports(server)
	s.Intents.Sheets.Prepare()
	s.View.Watch(s.see)
	if err := s.startAttendance(); err != nil {
		return nil, err
	}
	stop, err := relay.Amend.Serve(s.Relay, s.serveAmend)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(s.Closing, stop)
	return s, relay.Cancelled.Listen(opts.Closing, opts.Relay.Conn, s.cancel)
}

func (s *Server) identity() *sdk.Implementation {
	return &sdk.Implementation{Name: "nodgate", Version: s.Version}
}

// private keeps one caller's list out of another's cache.
var private = sdk.Cacheable{CacheScope: "private"}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if wantsStream(r) {
		s.serveStream(w, r)
		return
	}
	var body bytes.Buffer
	body.Grow(int(max(r.ContentLength, 0)) + bytes.MinRead) // The gateway has bounded it.
	if _, err := body.ReadFrom(r.Body); err != nil {
		http.Error(w, "failed to read body", http.StatusBadRequest)
		return
	}
	x := newExchange(w, r)
	defer s.settle(x)
	if err := x.takeClaims(r.Header); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	release := s.admit(w, x.caller, body.Bytes())
	if release == nil {
		return
	}
	defer release()
	if body.Len() <= smallRequest {
		x.body = body.Bytes()
	} else if parsed, err := s.parsing.Take(x.connection, x.caller); err == nil {
		defer parsed()
		x.parsed = parsed
	} else {
		return // The client has gone.
	}
	r = r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
	r.Body = io.NopCloser(&body)
	s.transport.ServeHTTP(x, r)
}

// dispatch answers for tools itself, because what exists depends on who asks.
func (s *Server) dispatch(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		defer func() {
			// The SDK runs handlers on goroutines of its own, where a panic would end every held call.
			if cause := recover(); cause != nil {
				s.Log.Error("panic", "method", method, "cause", fmt.Sprintf("%T", cause), "stack", string(debug.Stack()))
				result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "internal error"}
			}
		}()
		// The messages of a batch share a response, and nothing else.
		x := new(*ctx.Value(exchangeKey{}).(*exchange))
		x.parsed()
		call, isCall := request.(*sdk.CallToolRequest)
		if refusal := s.begin(x, !s.reachesBackend(request)); refusal != nil {
			s.Notes.Note(entry.Refusal(entry.CallRefused, x.caller, refusal.Code))
			if isCall {
				return complete(refused(refusal), call.Params.Meta), nil
			}
			return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: refusal.Message}
		}
		defer x.endWork()
		s.noteCapabilities(x, request)
		switch request := request.(type) {
		case *sdk.ListToolsRequest:
			return toolList{ListToolsResult: &sdk.ListToolsResult{Cacheable: private}, Tools: s.tools(x)}, nil
		case *sdk.CallToolRequest:
			return s.serveCall(ctx, x, request)
		}
		return s.withReads(ctx, method, request, next)
	}
}

// served returns the tools that a caller sees, without the built-in ones.
func served(p *policy.Policy, accepted catalog.Accepted, caller intent.Principal, own views) (tools []*policy.Tool) {
	for _, tool := range p.Tools() {
		if !tool.Unlisted && tool.Allows(caller) && tool.Withheld(accepted) == nil && own.shows(tool.Call.Backend, tool.Offers...) {
			tools = append(tools, tool)
		}
	}
	return tools
}

func (s *Server) tools(x *exchange) (tools []any) {
	own := s.views(x.connection, x.visitor(), s.Policy.Current(), relay.ToList)
	p := s.Policy.Current() // It may have gained the tools that were just listed.
	for _, tool := range own.connectors(p) {
		tools = append(tools, tool)
	}
	for _, tool := range served(p, s.Directives.Known(x.caller.Tenant).Accepted, x.caller, own) {
		if tool.Advertised != nil {
			tools = append(tools, tool.Advertised)
		} else {
			tools = append(tools, describe(tool))
		}
	}
	for _, name := range builtinNames {
		tools = append(tools, s.builtins[name].tool)
	}
	return tools
}

func describe(tool *policy.Tool) *sdk.Tool {
	hints := tool.Hints
	return &sdk.Tool{
		Name: tool.Name, Description: tool.Listed, InputSchema: tool.Input, OutputSchema: outputSchema(tool.Output),
		Annotations: &sdk.ToolAnnotations{ReadOnlyHint: hints.ReadOnly, DestructiveHint: &hints.Destructive, IdempotentHint: hints.Idempotent},
	}
}

func (s *Server) callTool(x *exchange, params *sdk.CallToolParamsRaw) (result *toolResult, err error) {
	var trace intent.Trace
	if tool := s.Policy.Current().Tool(params.Name); tool != nil {
		// _meta belongs to this call, and the header to whatever carried it.
		own, _ := params.Meta[telemetry.TraceKey].(string)
		ctx, span := s.Tracer.Call(telemetry.Continue(x.connection, intent.Trace(own), intent.Trace(x.request.Header.Get(telemetry.TraceKey))), tool.Name)
		defer span.End()
		trace = telemetry.Carry(ctx)
		result, err = s.call(ctx, span, x, tool, params)
		span.Fail(err)
		result = conform(result, tool.Output)
	} else if builtin := s.builtins[params.Name]; builtin != nil {
		result, err = builtin.call(x, params)
	} else if connect := s.connector(x, params.Name); connect != nil {
		result, err = connect()
	} else {
		s.Notes.Note(entry.Refusal(entry.CallRefused, x.caller, intent.CodeUnknownTool))
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %.128q", params.Name)}
	}
	if err == nil {
		return result, nil
	}
	refusal := intent.AsRefusal(err)
	if refusal == nil {
		if x.connection.Err() == nil {
			s.Log.Error("serving a call", "tool", params.Name, "error", err)
		}
		return unavailable(), nil
	}
	x.refusal = refusal
	s.noteRefusal(x, params.Name, refusal, trace)
	return refused(refusal), nil
}

func (s *Server) noteRefusal(x *exchange, tool string, refusal *intent.Refusal, trace intent.Trace) {
	activity := entry.Refusal(entry.CallRefused, x.caller, refusal.Code)
	activity.Tool, activity.Rule, activity.Trace = tool, refusal.Rule, trace
	s.Notes.Note(activity)
}
