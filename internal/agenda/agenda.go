// Package agenda runs a function for each of many keys at the time set for it.
package agenda

import (
	"sync"
	"time"
)

// An Agenda never runs its function twice at once for one key.
type Agenda[K comparable] struct {
	attend  func(K) time.Time
	mu      sync.Mutex
	items   map[K]*item
	stopped bool
	running sync.WaitGroup
}

type item struct {
	timer *time.Timer
	// due is zero if nothing is set.
	due  time.Time
	busy bool
}

// New returns an agenda for attend, which returns when it wants to be run
// again for that key, or zero.
func New[K comparable](attend func(K) time.Time) *Agenda[K] {
	return &Agenda[K]{attend: attend, items: map[K]*item{}}
}

// Set replaces the key's time. Zero removes it. Set never blocks.
func (a *Agenda[K]) Set(key K, due time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.set(key, due)
}

// Advance is Set for those whose news may be stale: it only brings a time forward.
func (a *Agenda[K]) Advance(key K, due time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if it := a.items[key]; !due.IsZero() && (it == nil || it.due.IsZero() || due.Before(it.due)) {
		a.set(key, due)
	}
}

func (a *Agenda[K]) set(key K, due time.Time) {
	it := a.items[key]
	if it == nil {
		if due.IsZero() {
			return
		}
		it = &item{}
		a.items[key] = it
	}
	it.due = due
	a.arm(key, it)
}

func (a *Agenda[K]) arm(key K, it *item) {
	switch {
	case it.busy:
	case it.due.IsZero() || a.stopped:
		if it.timer != nil {
			it.timer.Stop()
		}
		delete(a.items, key)
	case it.timer == nil:
		it.timer = time.AfterFunc(time.Until(it.due), func() { a.fire(key, it) })
	default:
		it.timer.Reset(time.Until(it.due))
	}
}

func (a *Agenda[K]) fire(key K, it *item) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.stopped || it.busy || a.items[key] != it {
		return
	}
	it.busy, it.due = true, time.Time{}
	a.running.Add(1)
	defer a.running.Done()

	a.mu.Unlock()
	again := a.attend(key)
	a.mu.Lock()

	if !again.IsZero() && (it.due.IsZero() || again.Before(it.due)) {
		it.due = again
	}
	it.busy = false
	a.arm(key, it)
}

// Stop drops what has not started and waits for what has.
func (a *Agenda[K]) Stop() {
	a.mu.Lock()
	a.stopped = true
	for key, it := range a.items {
		a.arm(key, it)
	}
	a.mu.Unlock()
	a.running.Wait()
}
