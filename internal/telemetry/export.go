package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// Exporting reports whether the standard variables ask for traces, or why they cannot be followed.
func Exporting() (bool, error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
	exporter := word("OTEL_TRACES_EXPORTER")
	endpoint := cmp.Or(word("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), word("OTEL_EXPORTER_OTLP_ENDPOINT"))
	protocol := cmp.Or(word("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), word("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	switch {
	case word("OTEL_SDK_DISABLED") == "true" || exporter == "none" || exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && exporter != "otlp":
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; set it to otlp or none", exporter)
	case protocol != "http/protobuf" && protocol != "http/json":
		return false, fmt.Errorf("the OTLP protocol is %q, and nodgate exports over HTTP only; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf and use the collector's HTTP port, usually 4318", protocol)
	case endpoint != "" && !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://"):
		return false, errors.New("the OTLP endpoint is not a URL; start it with http:// or https://")
	}
	return true, nil
}

// NewTracer returns a tracer that exports as the standard variables say, or nil if they ask for nothing.
func NewTracer(ctx context.Context, version string, log *slog.Logger) (*Tracer, error) {
	if on, err := Exporting(); !on {
		return nil, err
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, err
	}
	self, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "nodgate"), attribute.String("service.version", version)), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithResource(self), sdk.WithBatcher(logged{exporter, log}))
	return &Tracer{tracer: provider.Tracer("nodgate"), shutdown: provider.Shutdown}, nil
}

// Close sends the spans that are waiting.
func (t *Tracer) Close(ctx context.Context) {
	if t != nil {
		_ = t.shutdown(ctx) // The exporter has logged any failure.
	}
}

// logged keeps failures in nodgate's log. The SDK would print them, in a format of its own.
type logged struct {
	sdk.SpanExporter
	log *slog.Logger
}

func (l logged) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.log.Warn("exporting traces", "spans", len(spans), "error", err)
	}
	return nil
}
