package log

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Progress is how far a follower has come. Its zero value stands before the first record.
type Progress struct {
	seq     atomic.Uint64
	mu      sync.Mutex
	waiting []waiter
}

type waiter struct {
	seq  uint64
	done chan struct{}
}

// Seq returns the last record that has been handled.
func (p *Progress) Seq() uint64 { return p.seq.Load() }

// Raise notes that every record up to seq has been handled.
func (p *Progress) Raise(seq uint64) {
	if p.Seq() >= seq {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seq.Store(max(seq, p.Seq()))
	p.waiting = slices.DeleteFunc(p.waiting, func(w waiter) bool {
		if w.seq <= seq {
			close(w.done)
		}
		return w.seq <= seq
	})
}

// Reach returns once the record at seq has been handled, or [ErrUnavailable] if the follower stands still for [Patience].
func (p *Progress) Reach(ctx context.Context, seq uint64) error {
	if p.Seq() >= seq {
		return nil
	}
	w := waiter{seq: seq, done: make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, w)
	p.mu.Unlock()
	defer p.giveUp(w)
	for before := p.Seq(); before < seq; before = p.Seq() {
		select {
		case <-w.done:
		case <-time.After(Patience):
			if p.Seq() == before {
				return fmt.Errorf("%w: the log cannot be followed past record %d", ErrUnavailable, before)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// giveUp keeps waiters from piling up behind a follower that stands still.
func (p *Progress) giveUp(w waiter) {
	select {
	case <-w.done:
	default:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting = slices.DeleteFunc(p.waiting, func(other waiter) bool { return other == w })
	}
}
