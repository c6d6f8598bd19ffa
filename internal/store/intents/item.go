package intents

import (
	"iter"
	"math"
	"time"
	"unique"

	"github.com/tidwall/btree"

	"github.com/nodgate/nodgate/internal/intent"
)

// An Item is what a view knows of an intent. It comes from what the events say of
// themselves, unchecked, so it tells a service when to look and never what is so.
type Item[T any] struct {
	// Data is the service's own.
	Data T
	ID   intent.ID
	// Origin is the sequence of its first event, and Revision that of its subject's last record.
	Origin, Revision uint64

	standing unique.Handle[standing]
	since    int64
}

// A standing is what many items have in common.
type standing struct {
	call     Call
	status   intent.Status
	doubtful bool
}

// A Call says who asked for what.
type Call struct{ Tenant, Caller, Tool string }

// Party returns who asked.
func (c Call) Party() intent.Party { return intent.Party{Tenant: c.Tenant, Subject: c.Caller} }

// Call returns who asked for what.
func (i *Item[T]) Call() Call { return i.standing.Value().call }

// Ref returns the intent's name.
func (i *Item[T]) Ref() intent.Ref { return intent.Ref{Tenant: i.Call().Tenant, ID: i.ID} }

// Status returns the one that its last readable event gave.
func (i *Item[T]) Status() intent.Status { return i.standing.Value().status }

// Since returns when it came to have its status.
func (i *Item[T]) Since() time.Time { return time.Unix(0, i.since).UTC() }

// Doubtful reports whether its subject's last record cannot be read.
func (i *Item[T]) Doubtful() bool { return i.standing.Value().doubtful }

// after returns the item as a record leaves it. It is nil for a record that is about another intent. i may be nil.
func (i *Item[T]) after(r Record) *Item[T] {
	var next Item[T]
	var now standing
	switch e := r.Event; {
	case e != nil && (i == nil || e.Type == intent.EventRequested):
		next.ID, next.Origin, now.call = e.About.Intent, r.origin(), Call{e.About.Tenant, e.About.Caller, e.About.Tool}
	case e != nil && i.ID == e.About.Intent, e == nil && i != nil && subjectOf(i.Ref()) == r.Subject:
		next, now = *i, i.standing.Value()
	default:
		return nil
	}
	if e := r.Event; e != nil && e.Status != now.status {
		now.status, next.since = e.Status, e.At.UnixNano()
	}
	now.doubtful = r.Event == nil || !r.Event.Type.Known()
	next.Revision, next.standing = r.Seq, unique.Make(now)
	return &next
}

// An itemSet holds one item for each key, and lists them by where they began. Any number may read it while one writes.
type itemSet[T any] struct{ byKey, byOrigin *btree.BTreeG[*Item[T]] }

func newItemSet[T any]() itemSet[T] {
	return itemSet[T]{
		byKey:    btree.NewBTreeG(func(a, b *Item[T]) bool { return a.ID.Key() < b.ID.Key() }),
		byOrigin: btree.NewBTreeG(func(a, b *Item[T]) bool { return a.Origin < b.Origin || a.Origin == b.Origin && a.ID < b.ID }),
	}
}

func (s itemSet[T]) put(item *Item[T]) {
	s.byOrigin.Set(item)
	if old, _ := s.byKey.Set(item); old != nil && (old.Origin != item.Origin || old.ID != item.ID) {
		s.byOrigin.Delete(old)
	}
}

func (s itemSet[T]) remove(item *Item[T]) {
	s.byKey.Delete(item)
	s.byOrigin.Delete(item)
}

// Find returns the item of the newest intent with a key, or nil. Items are shared, and must not be changed.
func (s itemSet[T]) Find(key intent.Key) *Item[T] {
	item, _ := s.byKey.Get(&Item[T]{ID: key.BlankID()})
	return item
}

// Item returns an intent's item, or nil.
func (s itemSet[T]) Item(ref intent.Ref) *Item[T] {
	if item := s.Find(ref.ID.Key()); item != nil && item.Ref() == ref {
		return item
	}
	return nil
}

// All yields the items, newest first, as they were when it began. It does not hold the writer up.
func (s itemSet[T]) All() iter.Seq[*Item[T]] { return s.before(math.MaxUint64) }

// before is All for the items that began before a sequence.
func (s itemSet[T]) before(seq uint64) iter.Seq[*Item[T]] {
	return func(yield func(*Item[T]) bool) { s.byOrigin.Copy().Descend(&Item[T]{Origin: seq}, yield) }
}

// Census counts the items.
func (s itemSet[T]) Census() intent.Census {
	census := intent.Census{}
	for item := range s.All() {
		census.Add(item.Call().Tool, item.Status(), item.Since())
	}
	return census
}
