// Package audit copies what INTENTS records into AUDIT, each thing exactly once.
package audit

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/auditlog"
	"github.com/nodgate/nodgate/internal/store"
)

const (
	// gather is how long entries collect, so that one synced write serves many.
	gather = 50 * time.Millisecond
	// batchEntries keeps a batch well inside NATS's default message size.
	batchEntries = 500
)

// Options are what an Auditor needs.
type Options struct {
	Store *store.Store
	Notes *store.Notebook
	Log   *slog.Logger
}

// An Auditor may run beside any number of others: each batch has one winner.
type Auditor struct {
	opts    Options
	records chan source
	stop    func()

	mu sync.Mutex
	// through is the last record known to be audited; advanced is closed when that changes.
	through  uint64
	advanced chan struct{}
}

// A source is the entries that one record of INTENTS makes. They stay in one batch.
type source struct {
	seq     uint64
	entries []auditlog.Entry
}

// Start resumes after the last record that AUDIT covers.
func Start(ctx context.Context, opts Options) (*Auditor, error) {
	head, err := opts.Store.AuditHead(ctx)
	if err != nil {
		return nil, err
	}
	a := &Auditor{opts: opts, records: make(chan source, 2*batchEntries), through: head.Through, advanced: make(chan struct{})}
	alive, cancel := context.WithCancel(context.Background())
	unfollow, err := opts.Store.Follow(ctx, head.Through, func(r store.Record) {
		select {
		case a.records <- source{seq: r.Seq, entries: entries(r)}:
		case <-alive.Done():
		}
	})
	if err != nil {
		cancel()
		return nil, err
	}
	var running sync.WaitGroup
	running.Go(func() { a.run(alive, head) })
	a.stop = func() { cancel(); unfollow(); running.Wait() }
	return a, nil
}

func entries(r store.Record) []auditlog.Entry {
	switch {
	case r.Event != nil:
		return []auditlog.Entry{auditlog.FromEvent(r.Event)}
	case r.Control != nil:
		return []auditlog.Entry{auditlog.FromControl(r.Control)}
	case r.Notes != nil:
		var made []auditlog.Entry
		for n, activity := range r.Notes.Activities {
			made = append(made, auditlog.FromActivity(r.Seq, n, activity))
		}
		return made
	}
	return []auditlog.Entry{{ID: auditlog.EntryID(r.Seq), Time: time.Now().UTC(), Event: "unreadable"}}
}

// Close audits what has been recorded, if that is quick. The rest waits for the next start.
func (a *Auditor) Close(ctx context.Context) {
	a.catchUp(ctx)
	a.stop()
}

func (a *Auditor) run(ctx context.Context, head *store.AuditBatch) {
	for {
		sources := a.collect(ctx)
		if ctx.Err() != nil {
			return
		}
		if head = a.append(ctx, head, sources); head == nil {
			return
		}
		a.mu.Lock()
		a.through = max(head.Through, sources[len(sources)-1].seq)
		close(a.advanced)
		a.advanced = make(chan struct{})
		a.mu.Unlock()
	}
}

func (a *Auditor) collect(ctx context.Context) (sources []source) {
	var enough <-chan time.Time
	for count := 0; count < batchEntries; {
		select {
		case s := <-a.records:
			if sources, count = append(sources, s), count+max(len(s.entries), 1); enough == nil {
				enough = time.After(gather)
			}
		case <-enough:
			return sources
		case <-ctx.Done():
			return nil
		}
	}
	return sources
}

// append returns a head that covers the sources, or nil if ctx ends first. After
// any failure it reads the head again: a batch that was stored, by this process
// or another, says how far it got.
func (a *Auditor) append(ctx context.Context, head *store.AuditBatch, sources []source) *store.AuditBatch {
	for {
		sources = slices.DeleteFunc(slices.Clone(sources), func(s source) bool { return s.seq <= head.Through })
		next := &store.AuditBatch{}
		for _, s := range sources {
			next.Through, next.Entries = s.seq, append(next.Entries, s.entries...)
		}
		if len(next.Entries) == 0 {
			return head
		}
		for i := range next.Entries {
			next.Entries[i].Index = head.Size() + uint64(i)
		}
		err := a.opts.Store.AppendAudit(ctx, head, next)
		if err == nil {
			return next
		}
		if !errors.Is(err, store.ErrConflict) {
			a.opts.Log.Error("appending to the audit log", "error", err)
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return nil
			}
		}
		if current, err := a.opts.Store.AuditHead(ctx); err == nil {
			head = current
		}
	}
}

// progress returns how far auditing has come, and a channel that is closed when it goes on.
func (a *Auditor) progress() (through uint64, advanced <-chan struct{}) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.through, a.advanced
}

// catchUp waits a moment for what has happened so far to be audited.
func (a *Auditor) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if !a.opts.Store.Connected() || a.opts.Notes.Flush(ctx) != nil {
		return
	}
	end, _ := a.opts.Store.End(ctx) // Zero, and so no wait, if it cannot be read.
	for through, advanced := a.progress(); through < end; through, advanced = a.progress() {
		select {
		case <-advanced:
		case <-ctx.Done():
			return
		}
	}
}
