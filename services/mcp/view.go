package mcp

import (
	"context"
	"slices"
	"sync"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// A View holds the intents that are not final, and knows which outcomes their callers have yet to read.
type View = intents.View[struct{}]

type item = intents.Item[struct{}]

// OpenView returns one that has caught up.
func OpenView(ctx context.Context, s *intents.Store) (*View, error) {
	return intents.OpenView(ctx, s, intents.Index[struct{}]{
		Name: "mcp", Unread: true, Keep: func(context.Context, *item, intents.Record) bool { return true },
	})
}

func (s *Server) see(before, after *item) {
	if open := after.Status.Open(); before == nil || open != before.Status.Open() {
		s.open.set(intent.Party{Tenant: after.Call().Tenant, Subject: after.Call().Caller}, after.ID.Key(), open)
	}
	if !after.Status.Open() {
		s.waiting.wake(after.ID, after.Revision)
	}
}

// places holds the keys of each caller's open intents, and of those that are being made.
type places struct {
	mu    sync.Mutex
	taken map[intent.Party]map[intent.Key]struct{}
}

func (p *places) set(caller intent.Party, key intent.Key, taken bool) {
	if taken {
		p.take(caller, key, -1)
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.taken[caller], key); len(p.taken[caller]) == 0 {
		delete(p.taken, caller)
	}
}

// take fails if the caller has most other places, unless that is negative.
func (p *places) take(caller intent.Party, key intent.Key, most int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, has := p.taken[caller][key]; !has && most >= 0 && len(p.taken[caller]) >= most {
		return false
	}
	if p.taken == nil {
		p.taken = map[intent.Party]map[intent.Key]struct{}{}
	}
	if p.taken[caller] == nil {
		p.taken[caller] = map[intent.Key]struct{}{}
	}
	p.taken[caller][key] = struct{}{}
	return true
}

// takePlace counts an intent that is about to be made among its caller's open ones. The view frees the place when that ends.
func (s *Server) takePlace(ctx context.Context, caller intent.Party, key intent.Key) error {
	most := s.Policy.Current().Limits.OpenIntents
	if s.open.take(caller, key, most) {
		return nil
	}
	// The caller may have been told of an ending that the view has yet to come to.
	if err := s.View.CatchUp(ctx); err != nil || s.open.take(caller, key, most) {
		return err
	}
	return intent.Refuse(intent.CodeTooManyOpen, "You have %d open intents, which is the limit. Wait for one to end, or end one with %s.", most, api.ToolWithdraw)
}

// freePlace undoes takePlace for an intent that was not made.
func (s *Server) freePlace(caller intent.Party, key intent.Key) {
	s.open.set(caller, key, false)
	if other := s.View.Find(key); other != nil && other.Status.Open() && other.Call().Caller == caller.Subject {
		s.open.set(caller, key, true)
		if s.View.Find(key) == nil {
			s.open.set(caller, key, false) // It ended in between.
		}
	}
}

// waiters are the held calls. Each is told the sequence of a record that may have ended its intent.
type waiters struct {
	mu   sync.Mutex
	byID map[intent.ID][]chan uint64
}

func (w *waiters) add(id intent.ID) (ended <-chan uint64, remove func()) {
	own := make(chan uint64, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byID == nil {
		w.byID = map[intent.ID][]chan uint64{}
	}
	w.byID[id] = append(w.byID[id], own)
	return own, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.byID[id] = slices.DeleteFunc(w.byID[id], func(other chan uint64) bool { return other == own }); len(w.byID[id]) == 0 {
			delete(w.byID, id)
		}
	}
}

func (w *waiters) wake(id intent.ID, seq uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, waiter := range w.byID[id] {
		select {
		case waiter <- seq:
		default:
		}
	}
}
