package store

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// activityDelay is how long activity gathers, and so about what a crash can lose.
	activityDelay = 500 * time.Millisecond
	// readDelay spaces out the notes that tell other replicas which outcomes were read.
	readDelay = 20 * time.Millisecond

	notesPerRecord = 500
	maxBacklog     = 100 * notesPerRecord
)

// Notes are one batch of the things that are recorded without being waited for.
type Notes struct {
	Activities []entry.Activity `json:"activities,omitempty"`
	// Read lists the intents whose outcome has reached the caller.
	Read []intent.ID `json:"read,omitempty"`
}

// A Notebook gathers notes and appends them to INTENTS, each once.
type Notebook struct {
	store   *Store
	subject string
	urgent  chan struct{}
	closing chan struct{}
	closed  chan struct{}

	mu      sync.Mutex
	waiting Notes
	repeats repeats
	// policies holds the versions that have been met, and unkept the texts that are not yet stored.
	policies map[string]bool
	unkept   []string

	flushing sync.Mutex
	revision uint64
	// unsure is a write that failed, and is repeated as it was so that it cannot be stored twice.
	unsure *write
}

// OpenNotebook returns a notebook that writes until it is closed.
func (s *Store) OpenNotebook() *Notebook {
	n := &Notebook{
		store: s, subject: notesSubjects + rand.Text(), repeats: repeats{}, policies: map[string]bool{},
		urgent: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go n.run()
	return n
}

// Note records an activity. The repeats of a refusal are only counted.
func (n *Notebook) Note(a entry.Activity) {
	if n.store.observer != nil {
		n.store.observer.Noted(a)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	if a.Status == intent.Refused && n.repeats.counted(a, now) {
		return
	}
	a.At = now
	n.waiting.Activities = append(n.waiting.Activities, a)
}

// KeepPolicy has the text of a policy that is in use stored, for evidence.
func (n *Notebook) KeepPolicy(version, text string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.policies[version] {
		n.policies[version], n.unkept = true, append(n.unkept, text)
	}
}

func (n *Notebook) keepPolicies(ctx context.Context) error {
	n.mu.Lock()
	texts := n.unkept
	n.mu.Unlock()
	for _, text := range texts {
		if err := n.store.keepPolicy(ctx, text); err != nil {
			return err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.unkept = n.unkept[len(texts):]
	return nil
}

// noteRepeats moves the counts that are due, or all of them, to what is waiting.
func (n *Notebook) noteRepeats(all bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.waiting.Activities = append(n.waiting.Activities, n.repeats.take(time.Now(), all)...)
}

// Backlogged reports whether so much is unwritten that no more calls should be made.
func (n *Notebook) Backlogged() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.waiting.Activities) >= maxBacklog
}

func (n *Notebook) markRead(id intent.ID) {
	n.mu.Lock()
	n.waiting.Read = append(n.waiting.Read, id)
	n.mu.Unlock()
	select {
	case n.urgent <- struct{}{}:
	default:
	}
}

func (n *Notebook) run() {
	defer close(n.closed)
	ticker := time.NewTicker(activityDelay)
	defer ticker.Stop()
	for open := true; open; {
		everything := true
		select {
		case <-ticker.C:
		case <-n.urgent:
			everything = false
		case <-n.closing:
			open = false
		}
		if everything {
			n.noteRepeats(!open)
		}
		if err := n.flush(context.Background(), everything); err != nil {
			n.store.log.Error("recording calls and refusals", "error", err)
		}
		if !everything {
			time.Sleep(readDelay)
		}
	}
}

// Flush returns once everything noted so far is stored.
func (n *Notebook) Flush(ctx context.Context) error {
	n.noteRepeats(true)
	return n.flush(ctx, true)
}

func (n *Notebook) flush(ctx context.Context, everything bool) error {
	n.flushing.Lock()
	defer n.flushing.Unlock()
	if err := n.writeNotes(ctx, everything); err != nil || !everything {
		return err
	}
	return n.keepPolicies(ctx)
}

func (n *Notebook) writeNotes(ctx context.Context, everything bool) error {
	for more := true; more; {
		if n.unsure == nil {
			var notes Notes
			if notes, more = n.take(everything); len(notes.Activities)+len(notes.Read) == 0 {
				return nil
			}
			data, err := encode(notes)
			if err != nil {
				return err
			}
			n.unsure = new(newWrite(intentsStream, n.subject, n.revision, data))
		}
		seq, err := n.store.write(ctx, *n.unsure)
		if errors.Is(err, ErrConflict) {
			// Nobody else has reason to write here, so the subject was purged. Move to a new one.
			n.subject, n.revision = notesSubjects+rand.Text(), 0
			n.unsure, more = new(newWrite(intentsStream, n.subject, 0, n.unsure.msg.Data)), true
			continue
		} else if err != nil {
			return err
		}
		n.revision, n.unsure = seq, nil
	}
	return nil
}

func (n *Notebook) take(everything bool) (notes Notes, more bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	notes.Read, n.waiting.Read = cut(n.waiting.Read)
	if everything {
		notes.Activities, n.waiting.Activities = cut(n.waiting.Activities)
	}
	return notes, len(n.waiting.Read) > 0 || everything && len(n.waiting.Activities) > 0
}

func cut[T any](items []T) (first, rest []T) {
	if len(items) <= notesPerRecord {
		return items, nil
	}
	return items[:notesPerRecord], items[notesPerRecord:]
}

// Close writes what is waiting.
func (n *Notebook) Close() {
	close(n.closing)
	<-n.closed
}
