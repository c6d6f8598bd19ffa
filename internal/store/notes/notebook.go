// Package notes records in INTENTS, in shared batches, what happens without an intent: ungated calls, refusals and the like.
package notes

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subjects = "nodgate.notes." // writer
	// Filter matches every batch.
	Filter = subjects + "*"

	// activityDelay is how long activity that nobody waits for gathers, and so about what a crash can lose of it.
	activityDelay = 500 * time.Millisecond
	// readDelay spaces out the notes that tell other replicas which outcomes were read.
	readDelay = 20 * time.Millisecond

	// A batch's entries have to fit one record of AUDIT, on any server that nodgate accepts.
	notesPerBatch, batchBytes = 64, 24 << 10
	maxBacklog                = 50_000
)

// A Batch is one record of notes.
type Batch struct {
	Activities []entry.Activity `json:"activities,omitempty"`
	// Read lists the intents whose outcome has reached the caller.
	Read []intent.ID `json:"read,omitempty"`
}

// IsBatch reports whether a record of INTENTS is on a subject of notes.
func IsBatch(record *log.Record) bool { return strings.HasPrefix(record.Subject, subjects) }

// Activities returns those in a record of INTENTS. ok is false unless that is a batch which can be read.
func Activities(record *log.Record) (activities []entry.Activity, ok bool) {
	if !IsBatch(record) {
		return nil, false
	}
	batch, err := log.Decode[Batch](record.Data)
	return batch.Activities, err == nil
}

// Read returns the intents whose outcomes a record of INTENTS notes as read.
func Read(record *log.Record) []intent.ID {
	if !IsBatch(record) {
		return nil
	}
	batch, _ := log.Decode[struct { // An outcome that is not known to be read is given again.
		Read []intent.ID `json:"read"`
	}](record.Data)
	return batch.Read
}

// Empty returns the write of a batch that says nothing.
func Empty() log.Write { return log.NewWrite(subjects+rand.Text(), 0, []byte("{}")) }

// Options are what a Notebook needs.
type Options struct {
	Intents, Meta log.Log
	// Noted, if set, is told of each activity. It must not block.
	Noted  func(entry.Activity)
	Logger *slog.Logger
}

// A Notebook gathers notes and appends them, each once. What it cannot write, it keeps trying.
type Notebook struct {
	Options
	// awaited and read wake the writer.
	awaited, read   chan struct{}
	closing, closed chan struct{}

	mu      sync.Mutex
	waiting Batch
	repeats repeats
	// next is the flush that will take what is noted now.
	next *flush
	// policies holds the versions that have been met, and unkept the texts that are not yet stored.
	policies map[string]bool
	unkept   []string

	// The writer alone uses the rest.
	subject  string
	revision uint64
	// unsure is a write that failed, and is repeated as it was so that it cannot be stored twice.
	unsure *log.Write
}

type flush struct {
	// fenced is set if it has to write even when there is nothing to say.
	fenced bool

	done chan struct{}
	seq  uint64
	err  error
}

// Open returns a notebook that writes until it is closed.
func Open(opts Options) *Notebook {
	n := &Notebook{
		Options: opts, subject: subjects + rand.Text(), repeats: repeats{}, policies: map[string]bool{}, next: &flush{done: make(chan struct{})},
		awaited: make(chan struct{}, 1), read: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go n.run()
	return n
}

// Note records an activity within a second, unless the process crashes. The repeats of a refusal are only counted.
func (n *Notebook) Note(a entry.Activity) {
	if n.Noted != nil {
		n.Noted(a)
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

// Record is Note for what must not happen unrecorded. It returns once the activity is on disk.
func (n *Notebook) Record(ctx context.Context, a entry.Activity) error {
	n.Note(a)
	_, err := n.await(ctx, false)
	return err
}

// Flush returns once everything noted so far is on disk, the counts of repeats too.
func (n *Notebook) Flush(ctx context.Context) error {
	n.noteRepeats(true)
	_, err := n.await(ctx, false)
	return err
}

// Fence returns the sequence of a batch that was begun after the call, and so lies after all that
// anybody had been acknowledged by then. Unlike a read, it cannot be answered by a deposed leader.
func (n *Notebook) Fence(ctx context.Context) (seq uint64, err error) { return n.await(ctx, true) }

func (n *Notebook) await(ctx context.Context, fenced bool) (seq uint64, err error) {
	n.mu.Lock()
	f := n.next
	f.fenced = f.fenced || fenced
	n.mu.Unlock()
	wake(n.awaited)
	select {
	case <-f.done:
		return f.seq, f.err
	case <-n.closed:
		return 0, log.ErrUnavailable
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// MarkRead notes that an intent's outcome has reached its caller.
func (n *Notebook) MarkRead(id intent.ID) {
	n.mu.Lock()
	n.waiting.Read = append(n.waiting.Read, id)
	n.mu.Unlock()
	wake(n.read)
}

func wake(writer chan<- struct{}) {
	select {
	case writer <- struct{}{}:
	default:
	}
}

// Backlogged reports whether so much is unwritten that no more calls should be made.
func (n *Notebook) Backlogged() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return len(n.waiting.Activities) >= maxBacklog
}

// noteRepeats moves the counts that are due, or all of them, to what is waiting.
func (n *Notebook) noteRepeats(all bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.waiting.Activities = append(n.waiting.Activities, n.repeats.take(time.Now(), all)...)
}

// Close writes what is waiting, unless ctx ends first.
func (n *Notebook) Close(ctx context.Context) {
	close(n.closing)
	select {
	case <-n.closed:
	case <-ctx.Done():
	}
}

func (n *Notebook) run() {
	defer close(n.closed)
	var rested <-chan time.Time
	for ticks, read, open := time.Tick(activityDelay), n.read, true; open; {
		select {
		case <-n.awaited:
		case <-ticks:
			n.noteRepeats(false)
		case <-read:
			read, rested = nil, time.After(readDelay)
		case <-rested:
			read = n.read
			continue
		case <-n.closing:
			open = false
			n.noteRepeats(true)
		}
		n.flush()
	}
}

func (n *Notebook) flush() {
	n.mu.Lock()
	f, taken := n.next, n.waiting
	n.next, n.waiting = &flush{done: make(chan struct{})}, Batch{}
	n.mu.Unlock()
	defer close(f.done)
	if f.err = n.write(&taken, f.fenced); f.err == nil {
		f.seq, f.err = n.revision, n.keepPolicies(context.Background())
	}
	if f.err != nil {
		n.Logger.Error("recording calls and refusals", "error", f.err)
		n.mu.Lock()
		defer n.mu.Unlock()
		n.waiting = Batch{Activities: append(taken.Activities, n.waiting.Activities...), Read: append(taken.Read, n.waiting.Read...)}
	}
}

// write takes notes out of rest as it stores them. If a batch is owed, it begins one even without notes.
func (n *Notebook) write(rest *Batch, owed bool) error {
	for size := notesPerBatch; owed || n.unsure != nil || len(rest.Activities)+len(rest.Read) > 0; {
		if n.unsure == nil {
			data, err := rest.take(size)
			if err != nil {
				return err
			}
			n.unsure, owed = new(log.NewWrite(n.subject, n.revision, data)), false
		}
		switch seq, err := n.Intents.Append(context.Background(), *n.unsure); {
		case errors.Is(err, log.ErrConflict):
			// Nobody else has reason to write here, so the subject was purged. Move to a new one.
			n.subject, n.revision = subjects+rand.Text(), 0
			n.unsure = new(log.NewWrite(n.subject, 0, n.unsure.Data))
		case errors.Is(err, log.ErrRejected):
			// It is too large for this server, and would otherwise hold up all later notes for ever.
			batch, _ := log.Decode[Batch](n.unsure.Data) // It was just encoded.
			if n.unsure, size = nil, max(len(batch.Activities), len(batch.Read))/2; size == 0 {
				return err
			}
			rest.Activities, rest.Read = append(batch.Activities, rest.Activities...), append(batch.Read, rest.Read...)
		case err != nil:
			return err
		default:
			n.revision, n.unsure = seq, nil
		}
	}
	return nil
}

// take encodes and removes up to size notes of each kind, and fewer if they are large.
func (b *Batch) take(size int) ([]byte, error) {
	for ; ; size /= 2 {
		var first, rest Batch
		first.Activities, rest.Activities = cut(b.Activities, size)
		first.Read, rest.Read = cut(b.Read, size)
		if data, err := log.Encode(first); len(data) <= batchBytes || size == 1 {
			*b = rest
			return data, err
		}
	}
}

func cut[T any](items []T, size int) (first, rest []T) {
	size = min(size, len(items))
	return items[:size], items[size:]
}
