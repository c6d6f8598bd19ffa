package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
)

// RATES is in memory: losing it forgets at most one window of calls.
const rateSubjects = "nodgate.rate."

// A meter is the last that this process saw of one caller's rate.
type meter struct {
	sync.Mutex
	revision uint64
	rate     ledger.Rate
}

// Take counts a call against a named limit, on all replicas together. Calls with one ticket
// count once, until it is forfeited. If the window is full, Take returns when there will be room.
func (s *Store) Take(ctx context.Context, name string, limit config.RateLimit, caller intent.Principal, ticket string) (forfeit func(), full time.Time, err error) {
	subject := rateSubjects + intent.Hash(name, caller.Tenant, caller.Subject)[:32]
	err = s.meter(ctx, subject, limit.Per, func(rate ledger.Rate) (next *ledger.Rate) {
		next, full = rate.Take(ticket, limit.Calls, limit.Per, time.Now())
		return next
	})
	return func() {
		// A client that hangs up must not keep its ticket. If this fails, the next refusal tries again.
		_ = s.meter(context.WithoutCancel(ctx), subject, limit.Per, func(rate ledger.Rate) *ledger.Rate { return rate.Forfeit(ticket) })
	}, full, err
}

// meter stores what change makes of the current rate, unless that is nil.
func (s *Store) meter(ctx context.Context, subject string, ttl time.Duration, change func(ledger.Rate) *ledger.Rate) error {
	m := s.meters.use(subject)
	m.Lock()
	defer m.Unlock()
	for fresh := false; ; fresh = true {
		next := change(m.rate)
		if next == nil && fresh {
			return nil
		}
		if next != nil {
			seq, err := put(ctx, s, ratesStream, subject, m.revision, next, ttl)
			if err == nil {
				m.revision, m.rate = seq, *next
			}
			if !errors.Is(err, ErrConflict) {
				return err
			}
		}
		msg, err := s.last(ctx, ratesStream, subject)
		if err != nil {
			return err
		}
		if m.revision, m.rate = 0, (ledger.Rate{}); msg != nil {
			rate, _ := decode[ledger.Rate](msg.data) // One that cannot be read is written over.
			m.revision, m.rate = msg.seq, *rate
		}
	}
}
