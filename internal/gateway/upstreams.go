package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/catalogs"
)

// A librarian keeps the policy in force equal to the configuration plus the stored catalogue.
type librarian struct {
	mu sync.Mutex
	// configured is the policy without the tools of upstreams.
	configured *policy.Policy
	unwatch    func()
	// tried holds the upstreams that this process's executor has reported on.
	tried map[string]bool

	changed chan struct{}
	// listed is closed once each upstream's first listing has been tried. clash is set by then, if the start fails.
	listed, ready chan struct{}
	clash         error
}

// openCatalog brings in the tools that upstreams had when last listed, before anything asks for them.
func (g *Gateway) openCatalog(ctx context.Context) error {
	l := &g.librarian
	l.tried, l.changed, l.listed, l.ready = map[string]bool{}, make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	g.onShutdown(func(context.Context) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.unwatch != nil {
			l.unwatch()
		}
	})
	// The upstream that caused a stored clash may have dropped the name since, so only a fresh listing fails the start.
	if err := g.adopt(ctx, g.plan.policy.Current(), false); err != nil {
		return err
	}
	g.background(g.followCatalog)
	go func() {
		for _, step := range []<-chan struct{}{l.listed, g.plan.verifier.Tried()} {
			select {
			case <-step:
			case <-g.draining.Done():
				return
			}
		}
		close(l.ready)
	}()
	return nil
}

// adopt puts a configuration's policy in force. After an error, nothing has changed.
func (g *Gateway) adopt(ctx context.Context, configured *policy.Policy, refuseClash bool) error {
	l := &g.librarian
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, err := g.readCatalog(ctx, configured)
	if err != nil {
		return err
	}
	p, clash := configured.With(entries)
	if clash != nil && refuseClash {
		return clash
	}
	if len(entries) > 0 && l.unwatch == nil {
		if l.unwatch, err = g.catalogs().Watch(ctx, l.wake); err != nil {
			return err
		}
	}
	if err := g.admitPolicy(ctx, p); err != nil {
		return err
	}
	l.configured, l.clash = configured, clash
	g.enforce(p)
	g.noteListed()
	return nil
}

func (g *Gateway) catalogs() catalogs.Store {
	return catalogs.Store{Log: g.log(store.Meta), Stream: g.state.Store.Stream(store.Meta), MaxRecord: g.state.Store.MaxPayload}
}

func (l *librarian) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (g *Gateway) readCatalog(ctx context.Context, p *policy.Policy) (catalog.Catalog, error) {
	entries := catalog.Catalog{}
	for _, backend := range p.Upstreams() {
		entry, _, err := g.catalogs().Entry(ctx, backend.Name)
		if err != nil {
			return nil, err
		}
		entries[backend.Name] = entry
	}
	return entries, nil
}

func (g *Gateway) enforce(p *policy.Policy) {
	for _, tool := range p.Unusable {
		if !slices.Contains(g.plan.policy.Current().Unusable, tool) {
			g.opts.Log.Warn("a tool cannot be served", "backend", tool.Backend, "tool", tool.Name, "why", tool.Why)
		}
	}
	g.plan.policy.Set(p)
}

func (g *Gateway) followCatalog(ctx context.Context) {
	for {
		select {
		case <-g.librarian.changed:
			if err := g.refresh(ctx, ""); err != nil && ctx.Err() == nil {
				g.opts.Log.Warn("reading the tools of upstreams", "error", err)
				time.AfterFunc(time.Second, g.librarian.wake)
			}
		case <-ctx.Done():
			return
		}
	}
}

// refresh catches up with the catalogue. tried names an upstream that this process has just reported on.
func (g *Gateway) refresh(ctx context.Context, tried string) error {
	l := &g.librarian
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tried[tried] = true
	entries, err := g.readCatalog(ctx, l.configured)
	if err != nil {
		return err
	}
	// An upstream that keeps failing changes its entry, and is no reason to compile anything.
	p := new(*g.plan.policy.Current())
	if p.Catalog.SameTools(entries) {
		p.Catalog = entries
	} else {
		p, l.clash = l.configured.With(entries)
		g.rememberListed(ctx, p)
	}
	g.enforce(p)
	g.noteListed()
	return nil
}

// noteListed ends the start once every upstream has been tried: here, or without an executor, by any.
func (g *Gateway) noteListed() {
	l, p := &g.librarian, g.plan.policy.Current()
	if closed(l.listed) || slices.ContainsFunc(p.Upstreams(), func(b *policy.Backend) bool {
		return !l.tried[b.Name] && (g.plan.runs(Executor) || p.Catalog[b.Name].Identity != b.Identity)
	}) {
		return
	}
	if l.clash != nil {
		g.drain()
		g.fail(l.clash)
		return
	}
	close(l.listed)
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// recordListing stores what this process's executor found. If that fails, its next listing is stored instead.
func (g *Gateway) recordListing(ctx context.Context, backend string, listing catalog.Listing) {
	sightings, err := g.catalogs().Record(ctx, backend, listing)
	if errors.Is(err, catalogs.ErrListingTooLarge) {
		_, err = g.catalogs().Record(ctx, backend, catalog.Listing{Identity: listing.Identity, Problem: err.Error()})
	}
	for _, seen := range sightings {
		activity := entry.Activity{Action: entry.ToolPinned, Tool: backend, Policy: seen.Hash}
		if config.CheckToolName(seen.Tool) == nil {
			activity.Tool += "/" + seen.Tool
		}
		if !seen.Pinned {
			activity.Action = entry.ToolWithheld
			g.opts.Log.Warn("an upstream's tool is new or has changed; review it with nodgate tools", "tool", activity.Tool)
		}
		g.notes.Note(activity)
	}
	if err = errors.Join(err, g.refresh(ctx, backend)); err != nil && ctx.Err() == nil {
		g.opts.Log.Warn("storing an upstream's tools", "backend", backend, "error", err)
	}
}
