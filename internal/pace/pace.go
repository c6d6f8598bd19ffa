// Package pace says when to do something again: at intervals, or after a failure.
package pace

import (
	"context"
	"math/rand/v2"
	"time"
)

// A Backoff is a pause that doubles with each failure in a row, from First up to Longest.
type Backoff struct{ First, Longest time.Duration }

// After returns the pause that follows a failure, given how many came before that one.
// Up to half is left out at random, so that those who failed together do not return together.
func (b Backoff) After(earlier int) time.Duration {
	pause := b.First
	for ; earlier > 0 && pause < b.Longest; earlier-- {
		pause *= 2
	}
	pause = min(pause, b.Longest)
	return pause - rand.N(pause/2+1)
}

// Sleep returns false if ctx ends before the pause does.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// Every runs a chore at intervals until ctx ends.
func Every(ctx context.Context, interval time.Duration, chore func(context.Context)) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-ticks:
			chore(ctx)
		case <-ctx.Done():
			return
		}
	}
}
