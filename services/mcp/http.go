package mcp

import (
	"cmp"
	"net/http"
	"path"
	"regexp"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/telemetry"
)

// maxHTTPWait is as long as any tool holds a call.
const maxHTTPWait = 10 * time.Minute

// agentPaths matches the API's paths that this service answers for a POST.
var agentPaths = regexp.MustCompile(`^/v1/intents(/[^/]+/(withdrawal|report))?$`)

// Answers reports whether a request of the API is for this service, which has it under /mcp. A proxy can then route by path alone.
func Answers(r *http.Request) bool {
	if r.Method == http.MethodGet {
		return r.URL.RawQuery != "" && path.Dir(r.URL.Path) == "/v1/intents" && r.URL.Query().Has("wait")
	}
	return r.Method == http.MethodPost && agentPaths.MatchString(r.URL.Path)
}

// Route serves tools to programs without MCP.
func (s *Server) Route(router web.Router) {
	for pattern, handle := range map[string]httpCall{
		"POST /mcp/v1/intents":                 s.postCall,
		"GET /mcp/v1/intents/{id}":             s.getIntent,
		"POST /mcp/v1/intents/{id}/withdrawal": s.postWithdrawal,
		"POST /mcp/v1/intents/{id}/report":     s.postReport,
	} {
		router.Mux.Handle(pattern, router.Authenticate(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			x := newExchange(w, r)
			defer s.settle(x)
			if err := s.serveHTTPCall(x, r, handle); err != nil {
				router.Fail(w, r, err)
			}
		})))
	}
}

type httpCall func(*exchange, *http.Request) (*intent.Intent, error)

func (s *Server) serveHTTPCall(x *exchange, r *http.Request, handle httpCall) error {
	wait, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("wait"), "0s"))
	if err != nil || wait < 0 {
		return intent.Refuse(intent.CodeInvalid, "wait must be a duration, such as 30s.")
	}
	if err := x.takeClaims(r.Header); err != nil {
		return err
	}
	if refusal := s.begin(x, r.PathValue("id") != ""); refusal != nil {
		s.Notes.Note(entry.Refusal(entry.CallRefused, x.caller, refusal.Code))
		return refusal
	}
	defer x.endWork()
	in, err := handle(x, r)
	if err == nil && in.ID != "" {
		in, err = s.follow(x, in, min(wait, maxHTTPWait))
	}
	if err != nil {
		return err
	}
	shown := api.NewIntent(in, x.caller, s.PublicURL)
	if in.ID == "" {
		shown.Handle = api.Handle{Status: in.Status}
	}
	s.deliver(x, in)
	web.WriteJSON(x, shown)
	return nil
}

func (s *Server) postCall(x *exchange, r *http.Request) (in *intent.Intent, err error) {
	body, err := web.Body[api.CallRequest](r)
	if err != nil {
		return nil, err
	}
	key := r.Header.Get("Idempotency-Key")
	if len(key) > maxIdempotencyKey {
		return nil, intent.Refuse(intent.CodeInvalid, "An Idempotency-Key has at most %d bytes.", maxIdempotencyKey)
	}
	tool := s.Policy.Current().Tool(body.Tool)
	if tool == nil {
		s.Notes.Note(entry.Refusal(entry.CallRefused, x.caller, intent.CodeUnknownTool))
		return nil, intent.Refuse(intent.CodeUnknownTool, "There is no tool %.128q.", body.Tool)
	}
	ctx, span := s.Tracer.Call(telemetry.Continue(x.connection, intent.Trace(r.Header.Get(telemetry.TraceKey))), tool.Name)
	defer func() {
		if span.Fail(err); intent.AsRefusal(err) != nil {
			s.noteRefusal(x, tool.Name, intent.AsRefusal(err), telemetry.Carry(ctx))
		}
		span.End()
	}()
	call, unready, err := s.admitCall(x, tool, body.Arguments)
	if err != nil {
		return nil, err
	}
	if tool.Gated() {
		if in, _, err = s.submit(ctx, tool, call, key, unready); err == nil {
			span.Intent(in)
		}
		return in, err
	}
	asked := time.Now()
	outcome, err := s.relayUngated(ctx, span, x, tool, call)
	if err == nil && outcome.Status == intent.Refused {
		return nil, &intent.Refusal{Code: outcome.Code, Message: outcome.Message}
	}
	return &intent.Intent{Request: intent.Request{Call: call}, AskedAt: asked, Status: outcome.Status, Outcome: &outcome}, err
}

// getIntent lets those who may see an intent wait for it. Only its caller has then read the outcome.
func (s *Server) getIntent(x *exchange, r *http.Request) (*intent.Intent, error) {
	ref, err := x.ref(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	in, err := s.Intents.Get(x.connection, ref)
	if err == nil && !in.VisibleTo(x.caller) {
		return nil, intent.ErrNotFound
	}
	return in, err
}

func (s *Server) postWithdrawal(x *exchange, r *http.Request) (*intent.Intent, error) {
	return s.own(x, r.PathValue("id"), withdrawIfWaiting)
}

func (s *Server) postReport(x *exchange, r *http.Request) (*intent.Intent, error) {
	body, err := web.Body[api.ReportRequest](r)
	if err != nil {
		return nil, err
	} else if body.ExitCode == nil {
		return nil, intent.Refuse(intent.CodeInvalid, "Give the exit_code.")
	}
	report := intent.Report{ExitCode: *body.ExitCode}
	return s.own(x, r.PathValue("id"), func(in *intent.Intent) (*intent.Event, error) {
		if in.Status == intent.Amended || in.Report != nil && *in.Report == report {
			return nil, nil
		}
		return in.Tell(x.caller, report, time.Now())
	})
}
