package budgets

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/store/log"
)

// RATES is in memory: losing it forgets at most one window of calls.
const rateSubjects = "nodgate.rate."

// Rates counts each caller's recent calls.
type Rates struct {
	log    log.Log
	meters *lru.Cache[string, *meter]
}

// NewRates returns the counts in RATES.
func NewRates(ratesLog log.Log) *Rates {
	return &Rates{log: ratesLog, meters: log.NewCache[string, *meter](4096)}
}

// A meter is the last that this process saw of one caller's rate.
type meter struct {
	queue    ledger.Queue[change]
	revision uint64
	rate     ledger.Rate
}

// A change returns the next rate, or nil for the same.
type change func(ledger.Rate) *ledger.Rate

// Take counts a call against a named limit, on all replicas together. Calls with one ticket
// count once, until it is forfeited. If the window is full, Take returns when there will be room.
func (r *Rates) Take(ctx context.Context, name string, calls int, per time.Duration, caller intent.Principal, ticket string) (forfeit func(), full time.Time, err error) {
	subject := rateSubjects + intent.Hash(name, caller.Tenant, caller.Subject)[:32]
	err = r.meter(ctx, subject, per, func(rate ledger.Rate) (next *ledger.Rate) {
		next, full = rate.Take(ticket, calls, per, time.Now())
		return next
	})
	return func() {
		// A client that hangs up must not keep its ticket. If this fails, the next refusal tries again.
		_ = r.meter(ctx, subject, per, func(rate ledger.Rate) *ledger.Rate { return rate.Forfeit(ticket) })
	}, full, err
}

// meter stores what a change makes of the current rate, even if ctx ends: others may share the write.
func (r *Rates) meter(ctx context.Context, subject string, ttl time.Duration, c change) error {
	m := &meter{}
	if earlier, known, _ := r.meters.PeekOrAdd(subject, m); known {
		m = earlier
	}
	return m.queue.Do(c, func(changes []change) error { return r.store(context.WithoutCancel(ctx), m, subject, ttl, changes) })
}

func (r *Rates) store(ctx context.Context, m *meter, subject string, ttl time.Duration, changes []change) error {
	for fresh := false; ; fresh = true {
		rate, changed := m.rate, false
		for _, change := range changes {
			if next := change(rate); next != nil {
				rate, changed = *next, true
			}
		}
		if !changed && fresh {
			return nil
		}
		if changed {
			seq, err := log.PutFor(ctx, r.log, subject, m.revision, rate, ttl)
			if err == nil {
				m.revision, m.rate = seq, rate
			}
			if !errors.Is(err, log.ErrConflict) {
				return err
			}
		}
		rate, revision, err := log.Hint[ledger.Rate](ctx, r.log, subject)
		if err != nil {
			return err
		}
		m.revision, m.rate = revision, rate
	}
}
