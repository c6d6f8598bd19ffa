package telemetry

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodgate/nodgate/internal/intent"
)

// A State is the whole deployment as one process sees it. Every process reports
// it, so queries take the maximum and not the sum.
type State struct {
	// Tools get a series each even while they have no intents.
	Tools []string
	// Live counts the intents that are not final.
	Live intent.Census
	// Store is nil if NATS did not answer, or cannot write.
	Store *StoreState
}

// A StoreState is the part of a State that NATS has to be asked for.
type StoreState struct {
	// ViewLag and AuditLag count records of INTENTS.
	ViewLag, AuditLag uint64
	AuditAge          time.Duration
	// Room is what new work may still fill. It is +Inf if no limit is known.
	Used, Room float64
	Admitting  bool
}

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	live        = gauge("nodgate_intents", "Intents that are pending, approved, running or unknown.", "tool", "status")
	oldest      = gauge("nodgate_pending_oldest_seconds", "Age of the oldest intent that waits for a decision.", "tool")
	executorLag = gauge("nodgate_executor_lag_intents", "Approved intents that no executor has claimed.")
	executorAge = gauge("nodgate_executor_lag_seconds", "How long the oldest of the approved intents has waited for an executor.")
	storeUp     = gauge("nodgate_store_up", "Whether NATS answered this scrape, and takes writes.")
	viewLag     = gauge("nodgate_consumer_lag_records", "Records of INTENTS that this process has yet to read.")
	auditLag    = gauge("nodgate_audit_lag_records", "Records of INTENTS that the audit log has yet to cover.")
	auditAge    = gauge("nodgate_audit_lag_seconds", "Age of the oldest record that the audit log has yet to cover.")
	used        = gauge("nodgate_store_used_bytes", "What nodgate's streams hold.")
	room        = gauge("nodgate_store_room_bytes", "What may still be stored before new work is refused.")
	admitting   = gauge("nodgate_admitting", "Whether new work is accepted.")
)

const scrapeTimeout = 3 * time.Second

type gauges func(context.Context) State

// Describe names nothing, which Prometheus allows: reading the state is for scrapes only.
func (gauges) Describe(chan<- *prometheus.Desc) {}

func (read gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	state := read(ctx)
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}

	// A tool that has left the configuration has no name here, so that the labels stay bounded.
	const otherTool = "(removed)"
	counts, ages := map[string]map[intent.Status]float64{}, map[string]time.Duration{}
	for _, tool := range state.Tools {
		counts[tool] = map[intent.Status]float64{}
	}
	var unclaimed float64
	var longest time.Duration
	for group, tally := range state.Live {
		tool := group.Tool
		if counts[tool] == nil {
			if tool = otherTool; counts[tool] == nil {
				counts[tool] = map[intent.Status]float64{}
			}
		}
		counts[tool][group.Status] += float64(tally.Count)
		if group.Status == intent.Pending {
			ages[tool] = max(ages[tool], time.Since(tally.Since))
		}
		if group.Status == intent.Approved {
			unclaimed, longest = unclaimed+float64(tally.Count), max(longest, time.Since(tally.Since))
		}
	}
	for tool, count := range counts {
		for _, status := range intent.Statuses {
			if !status.Final() {
				set(live, count[status], tool, string(status))
			}
		}
		set(oldest, ages[tool].Seconds(), tool)
	}
	set(executorLag, unclaimed)
	set(executorAge, longest.Seconds())

	truth := map[bool]float64{true: 1}
	set(storeUp, truth[state.Store != nil])
	set(admitting, truth[state.Store != nil && state.Store.Admitting])
	if s := state.Store; s != nil {
		set(viewLag, float64(s.ViewLag))
		set(auditLag, float64(s.AuditLag))
		set(auditAge, s.AuditAge.Seconds())
		set(used, s.Used)
		set(room, s.Room)
	}
}
