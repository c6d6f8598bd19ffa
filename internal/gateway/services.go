package gateway

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/nodgate/nodgate/internal/api/guard"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/budgets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/httpapi"
	"github.com/nodgate/nodgate/services/approver/reports"
	"github.com/nodgate/nodgate/services/audit"
	"github.com/nodgate/nodgate/services/audit/janitor"
	"github.com/nodgate/nodgate/services/executor"
	"github.com/nodgate/nodgate/services/mcp"
)

// startServices starts audit first, so that it stops last.
func (g *Gateway) startServices(ctx context.Context) error {
	for _, service := range []struct {
		name  Service
		start func(context.Context) error
	}{{Audit, g.startAudit}, {Approver, g.startApprover}, {Executor, g.startExecutor}, {MCP, g.startMCP}} {
		if !g.plan.runs(service.name) {
			continue
		}
		if err := service.start(ctx); err != nil {
			return fmt.Errorf("starting %s: %w", service.name, err)
		}
	}
	return nil
}

func (g *Gateway) startAudit(ctx context.Context) error {
	s, auditKeys := g.state, maintenance.AuditKeys(g.state)
	auditor, err := audit.Start(ctx, audit.Options{
		Audit: s.Audit, Intents: s.Intents, Directives: s.Directives, Notes: g.notes, Keys: auditKeys, Checkpoints: g.cfg.Checkpoints,
		Approver: relay.ToApprover(g.relay, func() ed25519.PublicKey { return s.Directives.Keys().Decision() }),
		Shared:   maintenance.AuditKeyShared(s), Writable: g.writable, Log: g.opts.Log,
	})
	if err != nil {
		return err
	}
	g.onShutdown(auditor.Close)
	g.background((&janitor.Janitor{
		Records: s.Retention(), View: g.views.audit, Policy: &g.plan.policy, Purged: g.observer.Purged, Log: g.opts.Log,
		Audited: func(ctx context.Context) (uint64, error) { return audit.Through(ctx, s.Audit, auditKeys) },
	}).Run)
	auditor.Route(g.closing, g.router)
	return nil
}

func (g *Gateway) startApprover(ctx context.Context) error {
	s := g.state
	var linkFor time.Duration
	if g.cfg.Inbox.Enabled {
		linkFor = g.cfg.Inbox.LinkFor
	}
	a, err := approver.Start(approver.Options{
		Relay: g.link, View: g.views.approver, Intents: s.Intents, Directory: s.Audit, Decisions: s.Decisions, Directives: s.Directives,
		Notes: g.notes, People: g.people, Channels: g.log(store.Channels), Keys: s.Keys, Verifier: g.plan.verifier,
		Policy: &g.plan.policy, PublicURL: g.url, LinkFor: linkFor, Log: g.opts.Log,
		Reports: reports.New(reports.Options{Audit: s.Audit, Intents: s.Intents, People: g.people, Notes: g.notes}),
	})
	if err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { a.Close() })
	httpapi.Route(g.router, a, g.url)
	if err := g.startInbox(a); err != nil {
		return err
	}
	return g.startChat(ctx, a)
}

func (g *Gateway) startExecutor(ctx context.Context) (err error) {
	s := g.state
	if err := g.establishAccountKey(ctx, g.cfg); err != nil {
		return err
	}
	var homes log.Log
	if s.Store.Embedded == nil {
		homes = g.log(store.Meta)
	}
	g.executor, err = executor.Start(executor.Options{
		Homes: homes, Replicated: s.Store.Replicas > 1,
		Relay: g.link, View: g.views.executor, Intents: s.Intents, Decisions: s.Decisions, Directives: s.Directives, Budgets: s.Budgets, Notes: g.notes,
		Accounts: executor.AccountOptions{
			Vault: s.Accounts, Directives: s.Directives, Notes: g.notes, Relay: g.link, Address: g.browserAddress(), Issuers: g.cfg.Issuers, Log: g.opts.Log,
		},
		Policy: &g.plan.policy, Listed: g.loader.RecordListing, CheckProject: g.cfg.CheckProject, Tracer: g.observer.tracer, Alive: g.alive, Log: g.opts.Log,
	})
	if err == nil {
		g.onShutdown(func(context.Context) { g.executor.Close() })
	}
	return err
}

func (g *Gateway) startMCP(context.Context) error {
	s := g.state
	server, err := mcp.New(mcp.Options{
		Relay: g.link, View: g.views.mcp, Intents: s.Intents, Directives: s.Directives, Notes: g.notes, Chain: s.Keys.Chain, Policy: &g.plan.policy,
		Budgets: s.Budgets, Bindings: budgets.Bindings{Log: g.log(store.Ledger)}, Rates: budgets.NewRates(g.log(store.Rates)),
		PublicURL: g.url, Version: g.opts.Version, Closing: g.closing, Alive: g.alive, Log: g.opts.Log,
		Tracer: g.observer.tracer, Valve: g.observer.valve,
	})
	if err != nil {
		return err
	}
	server.Route(g.router)
	// Clients insist that the metadata names the resource as they spelt it.
	for pattern, path := range map[string]string{"/mcp": "/mcp", "/mcp/{$}": "/mcp/"} {
		g.router.Mux.Handle(pattern, g.guard.AuthenticateMCP(path, server))
		g.router.Mux.Handle(guard.MetadataPath+pattern, identity.ResourceMetadata(g.url, path, g.cfg.Issuers))
	}
	g.router.Mux.Handle(guard.MetadataPath, identity.ResourceMetadata(g.url, "/mcp", g.cfg.Issuers))
	return nil
}
