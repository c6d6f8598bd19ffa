package intents

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/nodgate/nodgate/internal/intent"
)

// window is how many items are looked at under one hold of the lock, and how many records in one read of history.
const window = 512

// An order lists a view's intents by where they began, so that a page costs what it shows and not what is in view.
// Places that intents have left are skipped, and swept out whenever the list has doubled.
type order[T any] struct {
	places []place
	// shuffled is set while places is out of order, as after a start from a bookmark.
	shuffled bool
	swept    int
}

type place struct {
	origin uint64
	key    intent.Key
}

func (o *order[T]) add(before, after *Item[T], items map[intent.Key]*Item[T]) {
	if before != nil && before.Origin == after.Origin {
		return
	}
	if len(o.places) >= 2*o.swept+window {
		o.places = slices.DeleteFunc(o.places, func(p place) bool { return itemAt(p, items) == nil })
		o.swept = len(o.places)
	}
	o.shuffled = o.shuffled || len(o.places) > 0 && o.places[len(o.places)-1].origin >= after.Origin
	o.places = append(o.places, place{after.Origin, after.ID.Key()})
}

func itemAt[T any](p place, items map[intent.Key]*Item[T]) *Item[T] {
	if item := items[p.key]; item != nil && item.Origin == p.origin {
		return item
	}
	return nil
}

// All yields the items, newest first. It does not hold the view up, which can change meanwhile.
func (v *View[T]) All() iter.Seq[*Item[T]] { return v.before(math.MaxUint64) }

// before yields the items that began before a sequence, newest first.
func (v *View[T]) before(below uint64) iter.Seq[*Item[T]] {
	return func(yield func(*Item[T]) bool) {
		for found := make([]*Item[T], 0, window); below > 0; {
			found, below = v.window(below, found[:0])
			for _, item := range found {
				if !yield(item) {
					return
				}
			}
		}
	}
}

// window appends the items among some places before a sequence. It returns where to go on, or zero.
func (v *View[T]) window(below uint64, found []*Item[T]) ([]*Item[T], uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	o := &v.order
	if o.shuffled {
		slices.SortFunc(o.places, func(a, b place) int { return cmp.Compare(a.origin, b.origin) })
		o.places, o.shuffled = slices.Compact(o.places), false
	}
	end, _ := slices.BinarySearchFunc(o.places, below, func(p place, origin uint64) int { return cmp.Compare(p.origin, origin) })
	start := max(end-window, 0)
	for _, p := range slices.Backward(o.places[start:end]) {
		if item := itemAt(p, v.items); item != nil {
			found = append(found, item)
		}
	}
	if start == 0 {
		return found, 0
	}
	return found, o.places[start].origin
}
