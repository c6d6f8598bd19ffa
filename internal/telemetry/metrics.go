package telemetry

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// Metrics counts what this process stored. Each event is stored by one process,
// once, so counters add up across replicas and no replay moves them.
type Metrics struct {
	registry                           *prometheus.Registry
	asked, outcomes, ungated, refusals *prometheus.CounterVec
	purged                             prometheus.Counter
	deciding                           *prometheus.HistogramVec
}

// NewMetrics returns metrics whose gauges come from read, at each scrape.
func NewMetrics(read func(context.Context) State) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(gauges(read), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return &Metrics{
		registry: registry,
		asked:    counter("nodgate_intents_requested_total", "Intents made.", "tool"),
		outcomes: counter("nodgate_outcomes_total", "Intents that reached a status which is not open. One that is unknown or errored and then settled counts under both.", "tool", "status"),
		ungated:  counter("nodgate_ungated_calls_total", "Calls that needed no approval.", "tool", "status"),
		refusals: counter("nodgate_refusals_total", "Refused requests, calls, decisions and intents.", "stage", "reason"),
		purged:   counter("nodgate_purged_intents_total", "Intents that retention removed.", "method").WithLabelValues("overwritten"),
		deciding: promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
			Name: "nodgate_decision_seconds", Help: "Time from a request until people had approved or denied it.",
			Buckets: []float64{1, 5, 15, 30, 60, 120, 300, 900, 3600, 4 * 3600, 24 * 3600},
		}, []string{"tool", "status"}),
	}
}

// AnyPort is an address on loopback that is always free.
const AnyPort = "127.0.0.1:0"

// Serve answers GET /metrics at the chosen address. Without one it takes the usual port, or any if that is in use.
func (m *Metrics) Serve(chosen string) (address string, stop func(), err error) {
	listener, err := net.Listen("tcp", cmp.Or(chosen, "127.0.0.1:9464"))
	if err != nil && chosen == "" {
		listener, err = net.Listen("tcp", AnyPort)
	}
	if err != nil {
		return "", nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }() // Prometheus notices if it stops.
	return listener.Addr().String(), func() { _ = server.Close() }, nil
}

// Appended counts an event. before is nil for an intent's first.
func (m *Metrics) Appended(before, after *intent.Intent, e *intent.Event) {
	if before == nil {
		m.asked.WithLabelValues(after.Tool).Inc()
		return
	}
	if before.Status == after.Status {
		return
	}
	if e.Decision != nil {
		m.deciding.WithLabelValues(after.Tool, string(after.Status)).Observe(max(e.At.Sub(after.AskedAt), 0).Seconds())
	}
	if !after.Status.Open() {
		m.outcomes.WithLabelValues(after.Tool, string(after.Status)).Inc()
	}
	if after.Status == intent.Refused {
		m.refusals.WithLabelValues("intent", string(after.Outcome.Code)).Inc()
	}
}

var stages = map[entry.Action]string{
	entry.AccessRefused: "access", entry.CallRefused: "call", entry.Called: "call", entry.DecisionRefused: "decision",
}

// Noted counts an ungated call or a refusal.
func (m *Metrics) Noted(a entry.Activity) {
	if a.Action == entry.Called {
		m.ungated.WithLabelValues(a.Tool, string(a.Status)).Inc()
	}
	if stage := stages[a.Action]; stage != "" && a.Status == intent.Refused {
		m.refusals.WithLabelValues(stage, string(a.Code)).Inc()
	}
}

// Purged counts the intents whose keys were overwritten on disk.
func (m *Metrics) Purged(intents int) { m.purged.Add(float64(intents)) }
