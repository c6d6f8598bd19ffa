package loader

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity"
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
	seats, err := log.Encode(p.Seats())
	for l.Stakes != nil && err == nil {
		before, revision, err := l.Notes.Memo(ctx, notes.Tenants)
		if err != nil || bytes.Equal(before, seats) {
			return err
		}
		if len(before) > 0 {
			stakes, err := l.Stakes(ctx)
			if err == nil {
				err = p.CheckSeats(decodeSeats(before), stakes)
			}
			if err != nil {
				return err
			}
		}
		if err := l.Notes.PutMemo(ctx, notes.Tenants, revision, seats); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
	return err
}

// decodeSeats also reads a list of tenants, one on each line, where each is an issuer or a tid.
func decodeSeats(memo []byte) (seats []identity.Seat) {
	if decoded, err := log.Decode[[]identity.Seat](memo); err == nil {
		return *decoded
	}
	for tenant := range strings.SplitSeq(string(memo), "\n") {
		seats = append(seats, identity.Seat{Issuer: tenant, Tenant: tenant})
	}
	return seats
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

// updateBaseline is a compare-and-set, so that of two processes with different files one is checked against the other's.
func (l *Loader) updateBaseline(ctx context.Context, p *policy.Policy, step func(policy.Baseline) (policy.Baseline, error)) error {
	for {
		stored, revision, err := l.Notes.Memo(ctx, notes.Baseline)
		if err != nil {
			return err
		}
		baseline, err := p.DecodeBaseline(stored, revision)
		if err != nil {
			return err
		}
		if baseline, err = step(baseline); err != nil {
			return err
		}
		data, err := baseline.Encode()
		if err != nil || bytes.Equal(data, stored) {
			return err
		}
		if err := l.Notes.PutMemo(ctx, notes.Baseline, revision, data); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// auditPolicy records a change, unless another process or an earlier start has. The entry
// is on disk before the note that says so: a crash between them repeats it, and never loses it.
func (l *Loader) auditPolicy(ctx context.Context, p *policy.Policy) error {
	settings, noted := []byte(p.Settings()+l.access), false
	for {
		audited, revision, err := l.Notes.Memo(ctx, notes.AuditedPolicy)
		if err != nil || bytes.Equal(audited, settings) {
			return err
		}
		end, err := l.Intents.End(ctx)
		if err != nil {
			return err
		}
		// The first policy of an empty store changes nothing.
		if !noted && (revision > 0 || end > 0) {
			if err := l.Notes.Record(ctx, entry.Activity{Action: entry.Reloaded, Policy: p.Version}); err != nil {
				return fmt.Errorf("auditing the change of policy: %w", err)
			}
			noted = true
		}
		if err := l.Notes.PutMemo(ctx, notes.AuditedPolicy, revision, settings); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}
