package ledger

import "sync"

const changesPerWrite = 256

// A Queue lets the changes to one record that come during a write share the next.
type Queue[Change any] struct {
	mu      sync.Mutex
	waiting []*queued[Change]
	writing bool
}

type queued[Change any] struct {
	change Change
	write  func([]Change) error
	done   chan error
}

// Do returns once the change has been written, by this call's write or by a later call's. Writes never overlap.
func (q *Queue[Change]) Do(change Change, write func([]Change) error) error {
	own := &queued[Change]{change, write, make(chan error, 1)}
	q.mu.Lock()
	first := !q.writing
	if q.writing = true; !first {
		q.waiting = append(q.waiting, own)
	}
	q.mu.Unlock()
	if !first {
		return <-own.done
	}
	err := write([]Change{change})
	if batch := q.next(); len(batch) > 0 {
		go q.drain(batch)
	}
	return err
}

func (q *Queue[Change]) drain(batch []*queued[Change]) {
	for ; len(batch) > 0; batch = q.next() {
		changes := make([]Change, len(batch))
		for i, each := range batch {
			changes[i] = each.change
		}
		err := batch[len(batch)-1].write(changes)
		for _, each := range batch {
			each.done <- err
		}
	}
}

func (q *Queue[Change]) next() []*queued[Change] {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := min(len(q.waiting), changesPerWrite)
	batch := q.waiting[:n]
	q.waiting, q.writing = q.waiting[n:], n > 0
	return batch
}

// Busy reports whether a write is under way.
func (q *Queue[Change]) Busy() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.writing
}
