package executor

import (
	"context"
	"sync"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/httpbackend"
)

// A lane is a backend with a queue of its own, so that a slow one delays no other.
type lane struct {
	backend.Backend
	slots chan struct{}
}

func openLanes(backends map[string]config.Backend) (map[string]*lane, error) {
	lanes := map[string]*lane{}
	for name, cfg := range backends {
		b, err := httpbackend.New(cfg)
		if err != nil {
			return nil, err
		}
		lanes[name] = &lane{Backend: b, slots: make(chan struct{}, cfg.Concurrency)}
	}
	return lanes, nil
}

// enter waits for a free slot.
func (l *lane) enter(ctx context.Context) (leave func(), err error) {
	select {
	case l.slots <- struct{}{}:
		return func() { <-l.slots }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// A claimSet holds the IDs of the claims that this executor is working on.
type claimSet struct{ ids sync.Map }

func (s *claimSet) add(id string) (remove func()) {
	s.ids.Store(id, struct{}{})
	return func() { s.ids.Delete(id) }
}

func (s *claimSet) has(id string) bool {
	_, ok := s.ids.Load(id)
	return ok
}
