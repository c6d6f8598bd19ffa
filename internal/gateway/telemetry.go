package gateway

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/admission"
	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/telemetry"
)

const pollEvery = time.Second

// An observer is how a process is watched.
type observer struct {
	*telemetry.Metrics
	tracer *telemetry.Tracer
	valve  *admission.Valve
}

func (o *observer) Appended(before, after *intent.Intent, e *intent.Event) {
	o.Metrics.Appended(before, after, e)
	o.tracer.Appended(before, after, e)
}

// AdmissionSettings returns the configuration's.
func AdmissionSettings(cfg *config.Config) admission.Settings {
	a := cfg.Admission
	return admission.Settings{AuditLag: a.AuditLag, ReserveBytes: int64(a.ReserveBytes), MaxBytes: int64(a.MaxBytes)}
}

// trace starts traces and counters, before anything is stored.
func (g *Gateway) trace(ctx context.Context) (err error) {
	o := &g.observer
	if o.tracer, err = telemetry.NewTracer(ctx, g.opts.Version, g.opts.Log); err != nil {
		return fmt.Errorf("setting up tracing: %w", err)
	}
	g.onShutdown(func(ctx context.Context) {
		// A collector that is down must not hold up a restart.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		o.tracer.Close(ctx)
	})
	o.Metrics = telemetry.NewMetrics(g.gauges)
	return nil
}

// observe starts admission control, and serves the metrics.
func (g *Gateway) observe(ctx context.Context) error {
	o, s := &g.observer, g.state
	o.valve = admission.NewValve(admission.ValveOptions{
		Settings: AdmissionSettings(g.cfg), Store: s.Store, Census: g.views.fullest().Census, Policy: &g.plan.policy, Log: g.opts.Log,
		Backlog: func(ctx context.Context) (auditlog.Backlog, error) { return s.Audit.Backlog(ctx, s.Intents) },
	})
	if g.plan.runs(MCP) {
		poll := func(ctx context.Context) error {
			if !g.writable() {
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, 2*pollEvery)
			defer cancel()
			return o.valve.Poll(ctx)
		}
		_ = poll(ctx) // The next poll logs what is wrong.
		g.schedule(pollEvery, "checking storage and audit lag", poll)
	}
	return g.serveMetrics()
}

func (g *Gateway) serveMetrics() error {
	chosen := g.cfg.Metrics.Listen
	if chosen == config.NoMetrics {
		return nil
	}
	// A gateway on a port of the system's choosing is one of several.
	if chosen == "" && strings.HasSuffix(g.cfg.Listen, ":0") {
		chosen = telemetry.AnyPort
	}
	address, stop, err := g.observer.Serve(cmp.Or(g.opts.Addresses.Metrics, chosen))
	if err != nil {
		return g.cfg.Problem(fmt.Errorf("%w; stop what is using the address, or choose another", err), "metrics", "listen")
	}
	g.onShutdown(func(context.Context) { stop() })
	g.addresses.Metrics = address
	g.opts.Log.Info("serving /metrics", "address", address)
	return nil
}

func (g *Gateway) gauges(ctx context.Context) (state telemetry.State) {
	for _, tool := range g.plan.policy.Current().Tools() {
		if tool.Gated() {
			state.Tools = append(state.Tools, tool.Name)
		}
	}
	if state.Live = g.views.fullest().Census(); !g.writable() {
		return state
	}
	reading, err := g.observer.valve.Read(ctx)
	if err != nil {
		return state
	}
	seen := g.views.seq()
	state.Store = &telemetry.StoreState{
		ViewLag: max(reading.Audit.End, seen) - seen, AuditLag: reading.Audit.Records, AuditAge: reading.Audit.Age,
		Used: float64(reading.Used), Room: float64(reading.Room), Admitting: reading.Refusal == nil,
	}
	if reading.Limit == "" {
		state.Store.Room = math.Inf(1)
	}
	return state
}
