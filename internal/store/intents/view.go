package intents

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store/log"
)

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
	itemSet[T]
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

	mu sync.RWMutex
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
	return &View[T]{itemSet: newItemSet[T](), store: s, index: index, unread: map[intent.ID]ending{}}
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
	before := v.Find(r.key())
	if after := before.after(r); after != nil {
		v.change(before, after, r.Event == nil || !after.Status().Final() && v.index.Keep(ctx, after, r))
	}
}

// change is for the holder of changing.
func (v *View[T]) change(before, after *Item[T], keep bool) {
	switch {
	case keep:
		v.put(after)
	case before != nil:
		v.remove(before)
	default:
		return
	}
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
	for item := range v.All() {
		see(nil, item)
	}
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
