package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// admitPolicy comes before a policy is put in force, by a reload or a start.
// It refuses one under which a control would lapse, and audits any other that is new.
func (g *Gateway) admitPolicy(ctx context.Context, p *policy.Policy) error {
	if !g.enforcesControls() {
		return g.auditPolicy(ctx, p)
	}
	return g.updateBaseline(ctx, p, func(before policy.Baseline) (next policy.Baseline, err error) {
		var stakes policy.Stakes
		if stakes.Reserved, err = budgets.AnyReservation(ctx, g.log(store.Ledger)); err != nil {
			return nil, err
		}
		if stakes.InUse, err = g.toolsInUse(ctx); err != nil {
			return nil, err
		}
		if next, err = p.Follow(before, stakes, time.Now()); err != nil {
			return nil, err
		}
		return next, g.auditPolicy(ctx, p)
	})
}

// toolsInUse returns the names, in any tenant, that are halted or have a call which may be having an effect.
func (g *Gateway) toolsInUse(ctx context.Context) (map[string]bool, error) {
	names, err := map[string]bool{}, g.views.fullest.CatchUp(ctx)
	for _, name := range g.state.Orders.HaltedTools() {
		names[name] = true
	}
	for group := range g.views.fullest.Census() {
		if group.Status == intent.Running || group.Status == intent.Unknown {
			names[group.Tool] = true
		}
	}
	return names, err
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
		stored, revision, err := g.notes.Memo(ctx, notes.Baseline)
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
		if err := g.notes.PutMemo(ctx, notes.Baseline, revision, data); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// auditPolicy records a change, unless another process or an earlier start has. The entry
// is on disk before the note that says so: a crash between them repeats it, and never loses it.
func (g *Gateway) auditPolicy(ctx context.Context, p *policy.Policy) error {
	settings, noted := []byte(p.Settings()), false
	for {
		audited, revision, err := g.notes.Memo(ctx, notes.AuditedPolicy)
		if err != nil || bytes.Equal(audited, settings) {
			return err
		}
		end, err := g.state.Intents.End(ctx)
		if err != nil {
			return err
		}
		// The first policy of an empty store changes nothing.
		if !noted && (revision > 0 || end > 0) {
			if err := g.notes.Record(ctx, entry.Activity{Action: entry.Reloaded, Policy: p.Version}); err != nil {
				return fmt.Errorf("auditing the change of policy: %w", err)
			}
			noted = true
		}
		if err := g.notes.PutMemo(ctx, notes.AuditedPolicy, revision, settings); !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}
