package store

import (
	"cmp"
	"slices"
)

// An index holds one tenant's intents in the order in which they began, so that
// a page costs what it shows and not what is in view. Places that intents have
// left are skipped, and swept out whenever the index has doubled.
type index struct {
	places []place
	// shuffled is set while places is out of order, as after a start from a bookmark.
	shuffled bool
	swept    int
}

type place struct {
	origin  uint64
	subject string
}

// list gives a place to an intent that has come into view.
func (v *view) list(tenant string, p place) {
	ix := v.indexes[tenant]
	if ix == nil {
		ix = &index{}
		v.indexes[tenant] = ix
	}
	if len(ix.places) >= 2*ix.swept+scanWindow {
		ix.places = slices.DeleteFunc(ix.places, func(p place) bool { _, live := v.at(p); return !live })
		ix.swept = len(ix.places)
	}
	ix.shuffled = ix.shuffled || len(ix.places) > 0 && ix.places[len(ix.places)-1].origin > p.origin
	ix.places = append(ix.places, p)
}

func (v *view) at(p place) (e slot, live bool) {
	e = v.threads[p.subject]
	return e, e.origin == p.origin && e.common != nil && !e.common.Status.Final()
}

// window appends to found the live intents among the scanWindow places before
// the origin below, newest first. It returns where to go on, or zero.
func (v *view) window(tenant string, below uint64, found []slot) ([]slot, uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	ix := v.indexes[tenant]
	if ix == nil {
		return found, 0
	}
	if ix.shuffled {
		slices.SortFunc(ix.places, func(a, b place) int { return cmp.Compare(a.origin, b.origin) })
		ix.shuffled = false
	}
	end, _ := slices.BinarySearchFunc(ix.places, below, func(p place, origin uint64) int { return cmp.Compare(p.origin, origin) })
	start := max(end-scanWindow, 0)
	for _, p := range slices.Backward(ix.places[start:end]) {
		if e, live := v.at(p); live {
			found = append(found, e)
		}
	}
	if start == 0 {
		return found, 0
	}
	return found, ix.places[start].origin
}
