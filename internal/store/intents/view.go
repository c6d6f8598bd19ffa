package intents

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store/log"
)

// An Item is what a view knows of an intent. It comes from what the events say of
// themselves, unchecked, so it tells a service when to look and never what is so.
type Item[T any] struct {
	ID     intent.ID
	Status intent.Status
	// Since is when the intent came to have its status.
	Since time.Time
	// Origin is the sequence of its first event, and Revision that of its subject's last record.
	Origin, Revision uint64
	// Doubtful is set if that record cannot be read.
	Doubtful bool
	// Data is the service's own.
	Data T

	call unique.Handle[Call]
}

// A Call says who asked for what. Many items share one.
type Call struct{ Tenant, Caller, Tool string }

// Party returns who asked.
func (c Call) Party() intent.Party { return intent.Party{Tenant: c.Tenant, Subject: c.Caller} }

// Call returns who asked for what.
func (i *Item[T]) Call() Call { return i.call.Value() }

// Ref returns the intent's name.
func (i *Item[T]) Ref() intent.Ref { return intent.Ref{Tenant: i.Call().Tenant, ID: i.ID} }

// An Index says what a service's view holds.
type Index[T any] struct {
	// Name is that of the view's bookmark. Without one, the view reads the whole log.
	Name string
	// Keep brings an item's Data up to an event, and reports whether the view holds the item.
	// It is nil for a view that holds none. No view holds an intent that is final.
	Keep func(ctx context.Context, item *Item[T], r Record) bool
	// Unread makes the view know which outcomes have not reached their callers.
	Unread bool
}

// A View is one service's running index of INTENTS. It has a follower of its own, so it delays no writer and no other service.
type View[T any] struct {
	store    *Store
	index    Index[T]
	progress log.Progress
	// live is set once the view has caught up.
	live atomic.Bool
	// bookmarked is where the last bookmark that it read or saved begins.
	bookmarked atomic.Uint64
	stop       func()

	// changing is held from one change of an item until its watcher has been told.
	changing sync.Mutex
	watcher  func(before, after *Item[T])

	mu    sync.RWMutex
	items map[intent.Key]*Item[T]
	order order[T]
	// unread holds the endings of the last RepeatWindow that no note says were read.
	unread map[intent.ID]ending
	// gap is the latest record before which others had been purged unread, until that has been looked into.
	gap uint64
}

// AnyView is what does not depend on a view's index.
type AnyView interface {
	Census() intent.Census
	Seq() uint64
	CatchUp(context.Context) error
	SaveBookmark(context.Context) error
	Close()
}

func newView[T any](s *Store, index Index[T]) *View[T] {
	return &View[T]{store: s, index: index, items: map[intent.Key]*Item[T]{}, unread: map[intent.ID]ending{}}
}

// OpenView returns once the view has caught up with the log.
func OpenView[T any](ctx context.Context, s *Store, index Index[T]) (*View[T], error) {
	v := newView(s, index)
	if err := v.restore(ctx); err != nil {
		return nil, fmt.Errorf("reading the open intents: %w", err)
	}
	alive, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unfollow, err := s.Log.Follow(ctx, v.progress.Seq(), func(stored log.Record) { v.handle(alive, stored) })
	if err != nil {
		cancel()
		return nil, fmt.Errorf("following INTENTS: %w", err)
	}
	v.stop = func() { unfollow(); cancel() }
	if err := v.CatchUp(ctx); err != nil {
		v.stop()
		return nil, err
	}
	v.live.Store(true)
	// A process that keeps being killed before its first bookmark would have more to read at every start.
	if v.Seq()-v.bookmarked.Load() > longCatchUp {
		v.maintain(ctx)
	}
	go pace.Every(alive, bookmarkEvery, v.maintain)
	return v, nil
}

// Close stops following the log.
func (v *View[T]) Close() { v.stop() }

func (v *View[T]) handle(ctx context.Context, stored log.Record) {
	v.store.Directives.See(ctx, &stored)
	r := v.store.Parse(stored)
	if r.OfIntent() && v.live.Load() && v.store.Chain != nil {
		v.store.absorb(ctx, r)
	}
	v.apply(ctx, r)
	if v.index.Unread {
		v.trackUnread(r)
	}
	if r.Seq > v.progress.Seq()+1 {
		v.mu.Lock()
		v.gap = r.Seq
		v.mu.Unlock()
	}
	v.progress.Raise(r.Seq)
}

func (v *View[T]) apply(ctx context.Context, r Record) {
	if !r.OfIntent() || v.index.Keep == nil {
		return
	}
	v.changing.Lock()
	defer v.changing.Unlock()
	before, e := v.items[r.key()], r.Event
	var after Item[T]
	switch {
	case e == nil && (before == nil || subjectOf(before.Ref()) != r.Subject):
		return
	case e == nil:
		after = *before
	case before != nil && before.ID == e.About.Intent && e.Type != intent.EventRequested:
		after = *before
	case before != nil && e.Type != intent.EventRequested:
		return // It is about an earlier intent on the subject.
	default:
		after = Item[T]{ID: e.About.Intent, Origin: r.origin(), call: unique.Make(Call{e.About.Tenant, e.About.Caller, e.About.Tool})}
	}
	if after.Revision, after.Doubtful = r.Seq, e == nil || !e.Type.Known(); e != nil && e.Status != after.Status {
		after.Status, after.Since = e.Status, e.At
	}
	v.change(before, &after, e == nil || !after.Status.Final() && v.index.Keep(ctx, &after, r))
}

// change is for the holder of changing.
func (v *View[T]) change(before, after *Item[T], keep bool) {
	if before == nil && !keep {
		return
	}
	v.mu.Lock()
	if key := after.ID.Key(); keep {
		v.items[key] = after
		v.order.add(before, after, v.items)
	} else {
		delete(v.items, key)
	}
	v.mu.Unlock()
	if v.watcher != nil {
		v.watcher(before, after)
	}
}

// Watch calls see with each item that the view holds, and then with every change, one at a time. before is nil for an item
// that comes into view, and after may be one that leaves it. see delays only this view, and must not wait for it.
func (v *View[T]) Watch(see func(before, after *Item[T])) {
	v.changing.Lock()
	defer v.changing.Unlock()
	v.watcher = see
	for _, item := range v.items {
		see(nil, item)
	}
}

// Find returns the item of the newest intent with a key, or nil. Items are shared, and must not be changed.
func (v *View[T]) Find(key intent.Key) *Item[T] {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.items[key]
}

// Item returns an intent's item, or nil.
func (v *View[T]) Item(ref intent.Ref) *Item[T] {
	if item := v.Find(ref.ID.Key()); item != nil && item.Ref() == ref {
		return item
	}
	return nil
}

// Census counts the items.
func (v *View[T]) Census() intent.Census {
	census := intent.Census{}
	for item := range v.All() {
		census.Add(item.Call().Tool, item.Status, item.Since)
	}
	return census
}

// Seq returns the last record that the view includes.
func (v *View[T]) Seq() uint64 { return v.progress.Seq() }

// Reach returns once the view includes the record at seq.
func (v *View[T]) Reach(ctx context.Context, seq uint64) error { return v.progress.Reach(ctx, seq) }

// CatchUp returns once the view includes everything that has been acknowledged or read.
func (v *View[T]) CatchUp(ctx context.Context) error {
	end, err := v.store.End(ctx)
	if err != nil {
		return err
	}
	return v.Reach(ctx, end)
}
