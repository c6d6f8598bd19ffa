// Package telemetry is what operators see of nodgate: traces and metrics.
//
// Both are made only from names in the configuration, IDs, numbers and words
// from fixed lists. Nothing here takes an error or a message, which could quote arguments.
package telemetry

import (
	"context"
	"crypto/rand"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/nodgate/nodgate/internal/intent"
)

// TraceKey names the trace context in an HTTP header and in MCP's _meta.
const TraceKey = "traceparent"

// A Tracer makes spans. A nil one makes none, and only passes trace IDs on.
type Tracer struct {
	tracer   trace.Tracer
	shutdown func(context.Context) error
}

// Continue returns a context within the first of the traces that is valid.
func Continue(ctx context.Context, traces ...intent.Trace) context.Context {
	for _, t := range traces {
		// tracestate and baggage are left behind: they are a caller's free text.
		if within := (propagation.TraceContext{}).Extract(ctx, propagation.MapCarrier{TraceKey: string(t)}); within != ctx {
			return within
		}
	}
	return ctx
}

// Carry returns the context's span in the form that is stored and relayed, or "".
func Carry(ctx context.Context) intent.Trace {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return intent.Trace(carrier[TraceKey])
}

// Outgoing returns what to tell a backend, or "". A trace that nobody records
// is not passed on, since it would tell the backend not to record its own.
func Outgoing(ctx context.Context) intent.Trace {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	return Carry(ctx)
}

// Inject adds Outgoing to a request's header.
func Inject(ctx context.Context, header http.Header) {
	if t := Outgoing(ctx); t != "" {
		header.Set(TraceKey, string(t))
	}
}

// Call starts the span of a tool call. Its context always has a trace ID, for audit.
func (t *Tracer) Call(ctx context.Context, tool string) (context.Context, Span) {
	if t == nil && !trace.SpanContextFromContext(ctx).IsValid() {
		var ids trace.SpanContextConfig
		_, _ = rand.Read(ids.TraceID[:]) // It never fails.
		_, _ = rand.Read(ids.SpanID[:])
		ctx = trace.ContextWithSpanContext(ctx, trace.NewSpanContext(ids))
	}
	return t.start(ctx, "tools/call "+tool, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(
		attribute.String("mcp.method.name", "tools/call"), toolKey.String(tool)))
}

// Execute starts the span of one claim on an intent, within the intent's trace.
func (t *Tracer) Execute(ctx context.Context, in *intent.Intent) (context.Context, Span) {
	return t.start(Continue(ctx, in.Trace), "execute "+in.Tool, trace.WithSpanKind(trace.SpanKindConsumer), about(in))
}

// Request starts the span of one request to a backend.
func (t *Tracer) Request(ctx context.Context, backend string) (context.Context, Span) {
	return t.start(ctx, "request "+backend, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("nodgate.backend", backend)))
}

// Appended makes the spans of waiting and deciding. No process need live
// through a wait, so they are made afterwards, by the one that stored the event.
func (t *Tracer) Appended(before, after *intent.Intent, e *intent.Event) {
	if t == nil || before == nil {
		return
	}
	ctx := Continue(context.Background(), after.Trace)
	record := func(name string, from time.Time, attrs ...attribute.KeyValue) {
		_, span := t.start(ctx, name+" "+after.Tool, about(after), trace.WithTimestamp(from),
			trace.WithAttributes(append(attrs, statusKey.String(string(after.Status)))...))
		span.End()
	}
	if before.Status == intent.Pending && after.Status != intent.Pending {
		record("wait", after.AskedAt)
	}
	switch {
	case e.Decision != nil:
		record("decide", e.Decision.At, attribute.String("nodgate.verdict", string(e.Decision.Verdict)), attribute.String("nodgate.channel", e.Decision.Channel))
	case before.Status.Resolvable() && after.Status != before.Status:
		record("settle", e.At)
	case before.Status == intent.Approved && after.Status.Final():
		record("abandon", e.At, codeKey.String(string(after.Outcome.Code)))
	}
}

func (t *Tracer) start(ctx context.Context, name string, opts ...trace.SpanStartOption) (context.Context, Span) {
	if t == nil {
		return ctx, Span{noop.Span{}}
	}
	ctx, span := t.tracer.Start(ctx, name, opts...)
	return ctx, Span{span}
}

const (
	toolKey   = attribute.Key("gen_ai.tool.name")
	intentKey = attribute.Key("nodgate.intent")
	statusKey = attribute.Key("nodgate.status")
	codeKey   = attribute.Key("nodgate.code")
)

func about(in *intent.Intent) trace.SpanStartOption {
	return trace.WithAttributes(toolKey.String(in.Tool), intentKey.String(string(in.ID)))
}

// A Span is work under way.
type Span struct{ span trace.Span }

// Intent says which intent the work is about, and how that stands.
func (s Span) Intent(in *intent.Intent) {
	s.span.SetAttributes(intentKey.String(string(in.ID)), statusKey.String(string(in.Status)))
}

// Outcome says how the work ended. Only the outcome's status and codes are used.
func (s Span) Outcome(o intent.Outcome) {
	s.span.SetAttributes(statusKey.String(string(o.Status)))
	if o.Code != "" {
		s.span.SetAttributes(codeKey.String(string(o.Code)))
	}
	if o.HTTPStatus != 0 {
		s.span.SetAttributes(attribute.Int("http.response.status_code", o.HTTPStatus))
	}
	if o.Status != intent.Succeeded {
		s.span.SetStatus(codes.Error, string(o.Code))
	}
}

// Fail says that the work was refused, or could not be done. The error's words are not used.
func (s Span) Fail(err error) {
	if refusal := intent.AsRefusal(err); refusal != nil {
		s.Outcome(refusal.Outcome())
	} else if err != nil {
		s.span.SetStatus(codes.Error, string(intent.CodeUnavailable))
	}
}

// End ends the span.
func (s Span) End() { s.span.End() }
