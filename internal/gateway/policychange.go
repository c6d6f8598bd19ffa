package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
)

// admitPolicy comes before a policy is put in force, by a reload or a start.
// It refuses one under which a control would lapse, and audits any other that is new.
func (g *Gateway) admitPolicy(ctx context.Context, p *policy.Policy) error {
	if !g.enforcesControls() {
		return g.auditPolicy(ctx, p)
	}
	return g.updateBaseline(ctx, p, func(before policy.Baseline) (next policy.Baseline, err error) {
		var stakes policy.Stakes
		if stakes.Reserved, err = g.store.AnyReservation(ctx); err != nil {
			return nil, err
		}
		if stakes.InUse, err = g.intents.ToolsInUse(ctx); err != nil {
			return nil, err
		}
		if next, err = p.Follow(before, stakes, time.Now()); err != nil {
			return nil, err
		}
		return next, g.auditPolicy(ctx, p)
	})
}

// enforcesControls is false for the audit service alone, which may not read the ledger either.
func (g *Gateway) enforcesControls() bool { return g.plan.runs(MCP, Approver, Executor) }

// rememberListed adds the tools that upstreams have listed since the policy was admitted.
// A failure must not hold back the listing, which may withhold a tool.
func (g *Gateway) rememberListed(ctx context.Context, p *policy.Policy) {
	if !g.enforcesControls() {
		return
	}
	err := g.updateBaseline(ctx, p, func(before policy.Baseline) (policy.Baseline, error) { return before.WithListed(p), nil })
	if err != nil && ctx.Err() == nil {
		g.opts.Log.Warn("remembering an upstream's tools; reload this file unchanged before you rename them", "error", err)
	}
}

// updateBaseline is a compare-and-set, so that of two processes with different files one is checked against the other's.
func (g *Gateway) updateBaseline(ctx context.Context, p *policy.Policy, step func(policy.Baseline) (policy.Baseline, error)) error {
	for {
		stored, revision, err := g.store.PolicyNote(ctx, store.Baseline)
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
		if err := g.store.PutPolicyNote(ctx, store.Baseline, revision, data); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// auditPolicy records a change, unless another process or an earlier start has. The entry
// is on disk before the note that says so: a crash between them repeats it, and never loses it.
func (g *Gateway) auditPolicy(ctx context.Context, p *policy.Policy) error {
	settings, noted := []byte(p.Settings()), false
	for {
		audited, revision, err := g.store.PolicyNote(ctx, store.AuditedPolicy)
		if err != nil || bytes.Equal(audited, settings) {
			return err
		}
		end, err := g.store.End(ctx)
		if err != nil {
			return err
		}
		// The first policy of an empty store changes nothing.
		if !noted && (revision > 0 || end > 0) {
			g.notes.Note(entry.Activity{Action: entry.Reloaded, Policy: p.Version})
			if err := g.notes.Flush(ctx); err != nil {
				return fmt.Errorf("auditing the change of policy: %w", err)
			}
			noted = true
		}
		if err := g.store.PutPolicyNote(ctx, store.AuditedPolicy, revision, settings); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}
