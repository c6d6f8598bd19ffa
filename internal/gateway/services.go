package gateway

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/httpapi"
	"github.com/nodgate/nodgate/services/audit"
	"github.com/nodgate/nodgate/services/audit/janitor"
	"github.com/nodgate/nodgate/services/executor"
	"github.com/nodgate/nodgate/services/mcp"
)

func (g *Gateway) openStore(ctx context.Context) (err error) {
	if g.cfg.NATS != nil {
		g.conn, err = store.Dial(*g.cfg.NATS, g.opts.Log)
	} else {
		g.conn, err = store.Embed(g.cfg.DataDir, g.opts.Log)
	}
	if err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { g.conn.Close() })
	if g.relay, err = g.conn.Another(); err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { g.relay.Close() })
	if g.store, err = store.Open(ctx, g.conn, g.opts.Log); err != nil {
		return err
	}
	if err := g.checkRecordSize(g.cfg, g.plan.policy.Current()); err != nil {
		return err
	}
	if g.decisionKey, err = g.keys().decisionPublic(ctx); err != nil {
		return err
	}
	g.store.Trust(g.decisionKey)
	g.notes = g.store.OpenNotebook()
	g.onShutdown(func(context.Context) { g.notes.Close() })
	if g.intents, err = g.store.OpenIntents(ctx); err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { g.intents.Close() })
	return nil
}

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
	auditor, err := audit.Start(ctx, audit.Options{
		Store: g.store, Notes: g.notes, Intents: g.intents, Keys: g.keys().audit, Checkpoints: g.cfg.Checkpoints, Log: g.opts.Log,
	})
	if err != nil {
		return err
	}
	g.onShutdown(auditor.Close)
	g.background((&janitor.Janitor{
		Intents: g.intents, Policy: &g.plan.policy, Purged: g.observer.Purged, Log: g.opts.Log,
		Audited: func(ctx context.Context) (uint64, error) { return audit.Through(ctx, g.store, g.keys().audit) },
	}).Run)
	auditor.Route(g.router, g.closing.Done())
	return nil
}

func (g *Gateway) startApprover(ctx context.Context) error {
	key, err := g.keys().decisionPrivate(ctx)
	if err != nil {
		return err
	}
	a := approver.Start(approver.Options{
		Relay: g.relay, Policy: &g.plan.policy, Intents: g.intents, Notes: g.notes, Key: key, Log: g.opts.Log,
		People: g.people, PublicURL: g.url, Inbox: g.cfg.Inbox,
	})
	g.onShutdown(func(context.Context) { a.Close() })
	httpapi.Route(g.router, a, g.url)
	if err := g.startInbox(a, key); err != nil {
		return err
	}
	if err := g.startChat(ctx, a); err != nil {
		return err
	}

	g.onShutdown(func(ctx context.Context) {
		if g.store.Connected() {
			_ = g.intents.SaveBookmark(ctx) // Without it, the next start reads a little more.
		}
	})
	g.schedule(10*time.Second, "saving a bookmark", g.intents.SaveBookmark)
	return nil
}

func (g *Gateway) startExecutor(context.Context) (err error) {
	g.executor, err = executor.Start(executor.Options{
		Relay: g.relay, Intents: g.intents, Policy: &g.plan.policy, DecisionKey: g.decisionKey, Listed: g.recordListing, Log: g.opts.Log,
		Tracer: g.observer.tracer, Alive: g.alive,
	})
	if err == nil {
		g.onShutdown(func(context.Context) { g.executor.Close() })
	}
	return err
}

func (g *Gateway) startMCP(ctx context.Context) error {
	hasher, err := g.keys().hasher(ctx)
	if err != nil {
		return err
	}
	server, err := mcp.New(mcp.Options{
		Relay: g.relay, Intents: g.intents, Notes: g.notes, Policy: &g.plan.policy, Hasher: hasher,
		PublicURL: g.url, Version: g.opts.Version, Closing: g.closing, Alive: g.alive, Log: g.opts.Log,
		Tracer: g.observer.tracer, Valve: g.observer.valve,
	})
	if err != nil {
		return err
	}
	origins := http.NewCrossOriginProtection()
	if err := origins.AddTrustedOrigin(g.url); err != nil {
		return err
	}
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, http.StatusForbidden, "wrong_origin", "A page from another origin may not call this gateway.")
	}))
	g.router.Mux.Handle("/mcp", g.guardHost(origins.Handler(g.router.Authenticate(server))))
	metadata := identity.ResourceMetadata(g.url+"/mcp", g.cfg.Issuers)
	g.router.Mux.Handle(metadataPath, metadata)
	g.router.Mux.Handle(metadataPath+"/mcp", metadata)
	return nil
}
