package mcp

import (
	"context"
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
	s.open.move(before, after)
	if after.Status().Open() {
		return
	}
	for _, ended := range s.waiting.all(after.ID) {
		select {
		case ended <- after.Revision:
		default:
		}
	}
}

// places counts each caller's open intents.
type places struct {
	mu   sync.Mutex
	open map[intent.Party]int
	// coming holds the keys of those that are being made, until the view has them.
	coming map[intent.Party]map[intent.Key]bool
}

func newPlaces() *places {
	return &places{open: map[intent.Party]int{}, coming: map[intent.Party]map[intent.Key]bool{}}
}

// move follows a change in the view.
func (p *places) move(before, after *item) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before != nil && before.Status().Open() {
		caller := before.Call().Party()
		if p.open[caller]--; p.open[caller] == 0 {
			delete(p.open, caller)
		}
	}
	if after.Status().Open() {
		p.open[after.Call().Party()]++
	}
	if before == nil || before.ID != after.ID {
		p.forget(after.Call().Party(), after.ID.Key())
	}
}

// take fails if the caller has most places, unless one is for this key.
func (p *places) take(caller intent.Party, key intent.Key, most int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	coming := p.coming[caller]
	if !coming[key] && p.open[caller]+len(coming) >= most {
		return false
	}
	if coming == nil {
		p.coming[caller] = map[intent.Key]bool{}
	}
	p.coming[caller][key] = true
	return true
}

// free undoes take for an intent that was not made.
func (p *places) free(caller intent.Party, key intent.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(caller, key)
}

func (p *places) forget(caller intent.Party, key intent.Key) {
	if delete(p.coming[caller], key); len(p.coming[caller]) == 0 {
		delete(p.coming, caller)
	}
}

// takePlace counts an intent that is about to be made among its caller's open ones. The view frees the place when that ends.
func (s *Server) takePlace(ctx context.Context, caller intent.Party, key intent.Key, inPlan bool) error {
	most := s.Policy.Current().Limits.OpenIntents
	if inPlan {
		most += intent.MaxSteps // So the longest plan fits whenever one call would.
	}
	if s.open.take(caller, key, most) {
		return nil
	}
	// The caller may have been told of an ending that the view has yet to come to.
	if err := s.View.CatchUp(ctx); err != nil || s.open.take(caller, key, most) {
		return err
	}
	return intent.Refuse(intent.CodeTooManyOpen, "You have %d open intents, which is the limit. Wait for one to end, or end one with %s.", most, api.ToolWithdraw)
}
