package loader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// admitPolicy comes before a policy is put in force, by a reload or a start.
// It refuses one under which a control would lapse, and audits any other that is new.
func (l *Loader) admitPolicy(ctx context.Context, p *policy.Policy) error {
	if l.Stakes == nil {
		return l.auditPolicy(ctx, p)
	}
	return l.updateBaseline(ctx, p, func(before policy.Baseline) (next policy.Baseline, err error) {
		stakes, err := l.Stakes(ctx)
		if err != nil {
			return nil, err
		}
		if next, err = p.Follow(before, stakes, time.Now()); err != nil {
			return nil, err
		}
		return next, l.auditPolicy(ctx, p)
	})
}

// admitTenants comes before a start, since no reload changes them.
func (l *Loader) admitTenants(ctx context.Context, p *policy.Policy) error {
	if l.Stakes == nil {
		return nil
	}
	return l.updateMemo(ctx, notes.Tenants, func(stored []byte, revision uint64) ([]byte, error) {
		seats, err := log.Encode(p.Seats())
		if err != nil || revision == 0 || bytes.Equal(stored, seats) {
			return seats, err
		}
		stakes, err := l.Stakes(ctx)
		if err != nil {
			return nil, err
		}
		return seats, p.CheckSeats(stored, revision, stakes)
	})
}

// rememberListed adds the tools that upstreams have listed since the policy was admitted.
// A failure must not hold back the listing, which may withhold a tool.
func (l *Loader) rememberListed(ctx context.Context, p *policy.Policy) {
	if l.Stakes == nil {
		return
	}
	err := l.updateBaseline(ctx, p, func(before policy.Baseline) (policy.Baseline, error) { return before.WithListed(p), nil })
	if err != nil && ctx.Err() == nil {
		l.Log.Warn("remembering an upstream's tools; reload this file unchanged before you rename them", "error", err)
	}
}

// updateMemo is a compare-and-set, so that of two processes with different files one is checked against the other's.
func (l *Loader) updateMemo(ctx context.Context, memo notes.Memo, step func(stored []byte, revision uint64) ([]byte, error)) error {
	for {
		stored, revision, err := l.Notes.Memo(ctx, memo)
		if err != nil {
			return err
		}
		next, err := step(stored, revision)
		if err != nil || bytes.Equal(next, stored) {
			return err
		}
		if err := l.Notes.PutMemo(ctx, memo, revision, next); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

func (l *Loader) updateBaseline(ctx context.Context, p *policy.Policy, step func(policy.Baseline) (policy.Baseline, error)) error {
	return l.updateMemo(ctx, notes.Baseline, func(stored []byte, revision uint64) ([]byte, error) {
		baseline, err := p.DecodeBaseline(stored, revision)
		if err == nil {
			baseline, err = step(baseline)
		}
		if err != nil {
			return nil, err
		}
		return baseline.Encode()
	})
}

// auditPolicy records a change, unless another process or an earlier start has. The entry
// is on disk before the note that says so: a crash between them repeats it, and never loses it.
func (l *Loader) auditPolicy(ctx context.Context, p *policy.Policy) error {
	settings, noted := []byte(p.Settings()+l.access), false
	return l.updateMemo(ctx, notes.AuditedPolicy, func(audited []byte, revision uint64) ([]byte, error) {
		if noted || bytes.Equal(audited, settings) {
			return settings, nil
		}
		// The first policy of an empty store changes nothing.
		if end, err := l.Intents.End(ctx); err != nil || revision == 0 && end == 0 {
			return settings, err
		}
		if err := l.Notes.Record(ctx, entry.Activity{Action: entry.Reloaded, Policy: p.Version}); err != nil {
			return nil, fmt.Errorf("auditing the change of policy: %w", err)
		}
		noted = true
		return settings, nil
	})
}
