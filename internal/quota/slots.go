package quota

import (
	"container/list"
	"context"
	"math/rand/v2"
	"sync"

	"github.com/nodgate/nodgate/internal/intent"
)

// spread is how many of a caller's longest waiters may get a free slot. Every executor
// queues the same intents, and in strict order they would all reach for the same one.
const spread = 64

// Slots bound how much is under way at once. Tenants that wait take turns, and so do the callers of each. The zero value has one slot.
//
// Turns alone would leave a quiet caller waiting for a flood's slow calls to end. So the last eighth
// of the slots goes only to callers who hold fewer than are free, and the last sixteenth only to such tenants.
type Slots struct {
	mu       sync.Mutex
	size     int
	everyone party
}

// A party is everyone, a tenant or a caller. It exists while it holds or waits for a slot.
type party struct {
	parent  *party
	name    string
	members map[string]*party
	held    int
	// waiting holds the members that wait, the next in turn first. For a caller it holds a channel for each call.
	waiting list.List
	// place is the party's in its parent's waiting.
	place *list.Element
}

func (p *party) member(name string) *party {
	if p.members == nil {
		p.members = map[string]*party{}
	}
	if p.members[name] == nil {
		p.members[name] = &party{parent: p, name: name}
	}
	return p.members[name]
}

// update adds to what the party and those above it hold, and keeps their places up to date.
func (p *party) update(held int) {
	for p.held += held; p.parent != nil; p = p.parent {
		p.parent.held += held
		switch waits := p.waiting.Len() > 0; {
		case waits && p.place == nil:
			p.place = p.parent.waiting.PushBack(p)
		case waits && held > 0:
			p.parent.waiting.MoveToBack(p.place)
		case !waits && p.place != nil:
			p.parent.waiting.Remove(p.place)
			p.place = nil
		}
		if p.held == 0 && p.place == nil {
			delete(p.parent.members, p.name)
		}
	}
}

// NewSlots returns as many free slots as size.
func NewSlots(size int) *Slots { return &Slots{size: size} }

// Take waits for a slot until ctx ends. Only the first call of release counts.
func (s *Slots) Take(ctx context.Context, who intent.Principal) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	caller, granted := s.everyone.member(who.Tenant).member(who.Subject), make(chan struct{})
	place := caller.waiting.PushBack(granted)
	caller.update(0)
	s.grant()

	s.mu.Unlock()
	select {
	case <-granted:
	case <-ctx.Done():
	}
	s.mu.Lock()

	select {
	case <-granted:
		return sync.OnceFunc(func() { s.release(caller) }), nil
	default:
		caller.waiting.Remove(place)
		caller.update(0)
		return nil, context.Cause(ctx)
	}
}

func (s *Slots) release(caller *party) {
	s.mu.Lock()
	defer s.mu.Unlock()
	caller.update(-1)
	s.grant()
}

// grant hands out every slot that somebody may have.
func (s *Slots) grant() {
	for caller := s.next(); caller != nil; caller = s.next() {
		call := caller.waiting.Front()
		for range rand.N(min(caller.waiting.Len(), spread)) {
			call = call.Next()
		}
		close(caller.waiting.Remove(call).(chan struct{}))
		caller.update(1)
	}
}

// next returns the caller whose turn it is, or nil. It passes over only those who hold a slot, however many wait.
func (s *Slots) next() *party {
	free := max(s.size, 1) - s.everyone.held
	for t := s.everyone.waiting.Front(); t != nil && free > 0; t = t.Next() {
		tenant := t.Value.(*party)
		if free <= s.size/16 && tenant.held >= free {
			continue
		}
		for c := tenant.waiting.Front(); c != nil; c = c.Next() {
			if caller := c.Value.(*party); free > s.size/8 || caller.held < free {
				return caller
			}
		}
	}
	return nil
}
