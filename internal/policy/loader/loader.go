// Package loader keeps the policy in force equal to the configuration plus the stored catalogue of
// upstreams' tools. It refuses a change under which a control would lapse, and audits any other.
package loader

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/catalogs"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// startGrace is how long a start waits for upstreams. The tools of a slower one follow when it has listed them.
const startGrace = 4 * time.Second

// Options are what a Loader needs.
type Options struct {
	// Source holds the configuration's policy at first, and the one in force from then on.
	Source   *policy.Source
	Catalogs catalogs.Store
	Notes    *notes.Notebook
	Intents  *intents.Store
	// Stakes returns what a change of policy could free. It is nil in a process that enforces no control.
	Stakes func(context.Context) (policy.Stakes, error)
	// Lists is set if this process has an executor, which lists the upstreams' tools.
	Lists bool
	// Failed is told if the first listings clash, after which the process cannot serve.
	Failed func(error)
	Log    *slog.Logger
}

// A Loader is safe for concurrent use.
type Loader struct {
	Options
	// access stands for the settings that stay as they were at the start, whatever is reloaded.
	access string

	mu sync.Mutex
	// configured is the policy without the tools of upstreams.
	configured *policy.Policy
	unwatch    func()
	// tried holds the upstreams that this process's executor has reported on.
	tried map[string]bool
	// clash is set while two tools have one name.
	clash           error
	changed, listed chan struct{}
	// started is set once listed is closed, or the start has failed.
	started bool
}

// Open brings in the tools that upstreams had when last listed, before anything asks for them.
func Open(ctx context.Context, opts Options) (*Loader, error) {
	first := opts.Source.Current()
	l := &Loader{Options: opts, access: first.Access(), tried: map[string]bool{}, changed: make(chan struct{}, 1), listed: make(chan struct{})}
	if err := l.admitTenants(ctx, first); err != nil {
		return nil, err
	}
	// The upstream that caused a stored clash may have dropped the name since, so only a fresh listing fails the start.
	if err := l.adopt(ctx, first, false); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close stops watching the catalogue.
func (l *Loader) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unwatch != nil {
		l.unwatch()
	}
}

// Listed is closed once each upstream's first listing has been tried, or has been waited for long enough.
func (l *Loader) Listed() <-chan struct{} { return l.listed }

// Reload puts another configuration's policy in force. After an error, nothing has changed.
func (l *Loader) Reload(ctx context.Context, configured *policy.Policy) error {
	return l.adopt(ctx, configured, true)
}

func (l *Loader) adopt(ctx context.Context, configured *policy.Policy, refuseClash bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, err := l.readCatalog(ctx, configured)
	if err != nil {
		return err
	}
	p, clash := configured.With(entries)
	if clash != nil && refuseClash {
		return clash
	}
	if len(entries) > 0 && l.unwatch == nil {
		if l.unwatch, err = l.Catalogs.Watch(ctx, l.wake); err != nil {
			return err
		}
	}
	if err := l.admitPolicy(ctx, p); err != nil {
		return err
	}
	l.configured, l.clash = configured, clash
	l.enforce(p)
	l.noteListed()
	return nil
}

func (l *Loader) wake() {
	select {
	case l.changed <- struct{}{}:
	default:
	}
}

func (l *Loader) readCatalog(ctx context.Context, p *policy.Policy) (catalog.Catalog, error) {
	entries := catalog.Catalog{}
	for _, backend := range p.Upstreams() {
		entry, _, err := l.Catalogs.Entry(ctx, backend.Name)
		if err != nil {
			return nil, err
		}
		entries[backend.Name] = entry
	}
	return entries, nil
}

func (l *Loader) enforce(p *policy.Policy) {
	for _, tool := range p.Unusable {
		if !slices.Contains(l.Source.Current().Unusable, tool) {
			l.Log.Warn("a tool cannot be served", "backend", tool.Backend, "tool", tool.Name, "why", tool.Why)
		}
	}
	l.Source.Set(p)
}

// Run follows the catalogue until ctx ends.
func (l *Loader) Run(ctx context.Context) {
	overdue := time.After(startGrace)
	for {
		select {
		case <-overdue:
			l.stopWaiting()
		case <-l.changed:
			if err := l.refresh(ctx, ""); err != nil && ctx.Err() == nil {
				l.Log.Warn("reading the tools of upstreams", "error", err)
				time.AfterFunc(time.Second, l.wake)
			}
		case <-ctx.Done():
			return
		}
	}
}

// refresh catches up with the catalogue. tried names an upstream that this process has just reported on.
func (l *Loader) refresh(ctx context.Context, tried string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tried[tried] = true
	entries, err := l.readCatalog(ctx, l.configured)
	if err != nil {
		return err
	}
	// An upstream that keeps failing changes its entry, and is no reason to compile anything.
	p := new(*l.Source.Current())
	if p.Catalog.SameTools(entries) {
		p.Catalog = entries
	} else {
		p, l.clash = l.configured.With(entries)
		l.rememberListed(ctx, p)
	}
	l.enforce(p)
	l.noteListed()
	return nil
}

// noteListed ends the start once every upstream has been tried: here, or without an executor, by any.
func (l *Loader) noteListed() {
	p := l.Source.Current()
	if l.started || slices.ContainsFunc(p.Upstreams(), func(b *policy.Backend) bool {
		// An upstream that runs as its callers is listed only for them.
		return b.AsCaller() == nil && !l.tried[b.Name] && (l.Lists || p.Catalog[b.Name].Identity != b.Identity)
	}) {
		return
	}
	if l.started = true; l.clash != nil {
		l.Failed(l.clash)
		return
	}
	close(l.listed)
}

func (l *Loader) stopWaiting() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.started {
		l.Log.Warn("serving without the upstreams that are still starting")
		l.started = true
		close(l.listed)
	}
}

// RecordListing stores what this process's executor found. If that fails, its next listing is stored instead.
func (l *Loader) RecordListing(ctx context.Context, backend string, listing catalog.Listing) {
	sightings, err := l.Catalogs.Record(ctx, backend, listing)
	if errors.Is(err, catalogs.ErrListingTooLarge) {
		_, err = l.Catalogs.Record(ctx, backend, catalog.Listing{Identity: listing.Identity, Problem: err.Error()})
	}
	for _, seen := range sightings {
		if seen.Tool != catalog.Instructions {
			seen.Tool = catalog.SafeName("", seen.Tool)
		}
		activity := entry.Activity{Action: entry.ToolPinned, Tool: backend + "/" + seen.Tool, Policy: seen.Hash}
		if !seen.Pinned {
			activity.Action = entry.ToolWithheld
			l.Log.Warn("an upstream's tool is new or has changed; review it with nodgate tools", "tool", activity.Tool)
		}
		l.Notes.Note(activity)
	}
	if err = errors.Join(err, l.refresh(ctx, backend)); err != nil && ctx.Err() == nil {
		l.Log.Warn("storing an upstream's tools", "backend", backend, "error", err)
	}
}
