package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/loader"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/catalogs"
	"github.com/nodgate/nodgate/services/executor"
)

// ReloadFile is Reload for an operator's signal, which is answered only in the logs and the audit log.
func (g *Gateway) ReloadFile(path string) {
	cfg, err := policy.Load(path)
	if err == nil {
		err = g.Reload(cfg)
	}
	if err != nil {
		version := g.plan.policy.Current().Version
		g.notes.Note(entry.Activity{Action: entry.ReloadRefused, Status: intent.Refused, Code: intent.CodeInvalid, Policy: version})
		g.opts.Log.Error("the file was not reloaded, and the old policy stays in force", "policy", version, "error", err)
	}
}

// Reload puts another configuration's tools, backends and limits in force.
// Requests under way are not disturbed. After an error, nothing has changed.
func (g *Gateway) Reload(cfg *config.Config) error {
	p, err := g.plan.compile(cfg)
	if err == nil {
		err = p.CheckRecordSize(int(g.state.Store.MaxPayload()))
	}
	if err == nil {
		err = g.establishAccountKey(context.WithoutCancel(g.draining), cfg)
	}
	if err == nil {
		err = g.loader.Reload(context.WithoutCancel(g.draining), p)
	}
	if err != nil {
		return err
	}
	g.reloaded.Store(cfg)
	if g.executor != nil {
		g.executor.SyncUpstreams()
	}
	g.opts.Log.Info("reloaded the policy", "policy", p.Version, "tools", len(p.Tools()))
	if keys := config.NeedRestart(g.cfg, cfg); len(keys) > 0 {
		g.opts.Log.Warn("some changes take effect only after a restart", "keys", keys)
	}
	return nil
}

// Config returns the configuration that was loaded last.
func (g *Gateway) Config() *config.Config { return cmp.Or(g.reloaded.Load(), g.cfg) }

func (p *plan) compile(cfg *config.Config) (*policy.Policy, error) {
	compiled, err := policy.Compile(cfg)
	if p.runs(Executor) {
		err = errors.Join(err, cfg.CheckSecrets())
		for _, name := range slices.Sorted(maps.Keys(cfg.Backends)) {
			if api := cfg.Backends[name].HTTP; api != nil {
				err = errors.Join(err, executor.CheckCredentials(*api, func(err error, key string) error { return cfg.Problem(err, "backends", name, "http", key) }))
			}
		}
	}
	return compiled, err
}

func (g *Gateway) loadPolicy(ctx context.Context) (err error) {
	s := g.state
	opts := loader.Options{
		Source: &g.plan.policy, Notes: g.notes, Intents: s.Intents, Lists: g.plan.runs(Executor), Log: g.opts.Log,
		Catalogs: catalogs.Store{Log: g.log(store.Meta), Stream: s.Store.Stream(store.Meta), MaxRecord: s.Store.MaxPayload},
		Failed:   func(err error) { g.drain(); g.fail(err) },
	}
	// The audit service enforces no control, and may not read the ledger.
	if g.plan.runs(MCP, Approver, Executor) {
		opts.Stakes = func(ctx context.Context) (policy.Stakes, error) { return s.Stakes(ctx, g.views.fullest()) }
	}
	if g.loader, err = loader.Open(ctx, opts); err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { g.loader.Close() })
	g.background(g.loader.Run)
	return nil
}
