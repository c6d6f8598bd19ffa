package executor

import (
	"container/list"
	"context"
	"math/rand/v2"
	"sync"
)

// spread is how many of the longest waiters may get a free slot. Every executor queues
// the same intents, and in strict order they would all reach for the same one.
const spread = 64

// slots bound how much is under way at once.
type slots struct {
	mu      sync.Mutex
	free    int
	waiting list.List
}

func (s *slots) take(ctx context.Context) error {
	s.mu.Lock()
	if s.free > 0 {
		s.free--
		s.mu.Unlock()
		return nil
	}
	turn := make(chan struct{}, 1)
	place := s.waiting.PushBack(turn)
	s.mu.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	s.mu.Lock()
	s.waiting.Remove(place)
	s.mu.Unlock()
	if len(turn) > 0 {
		s.release() // It came just too late.
	}
	return context.Cause(ctx)
}

func (s *slots) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.waiting.Front()
	if next == nil {
		s.free++
		return
	}
	for range rand.N(min(s.waiting.Len(), spread)) {
		next = next.Next()
	}
	s.waiting.Remove(next).(chan struct{}) <- struct{}{}
}
