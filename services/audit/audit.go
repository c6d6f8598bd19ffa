// Package audit copies what INTENTS records into AUDIT, each thing exactly
// once, as the leaves of a signed Merkle tree, and serves its proofs.
package audit

import (
	"context"
	"crypto/ed25519"
	"errors"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/quota"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

const (
	// gather is how long entries collect, so that one synced write serves many.
	gather = 50 * time.Millisecond
	// batchEntries and batchBytes keep a batch inside NATS's default message size.
	batchEntries = 500
	batchBytes   = 300 << 10
	// keyCheck is how soon a new key is taken up.
	keyCheck = 2 * time.Second
)

// Options are what an Auditor needs.
type Options struct {
	Audit *auditlog.Log
	// Intents has no keychain: what a receipt needs of an intent's text comes from Approver, for an auditor's token.
	Intents    *intents.Store
	Approver   relay.Link
	Directives *directives.Book
	Notes      *notes.Notebook
	Keys       KeySource
	// Shared, if set, reports whether every replica has a new key, and so can go on once that signs.
	Shared func(context.Context, ed25519.PublicKey) bool
	// Writable reports whether the store is worth waiting for.
	Writable func() bool
	// Checkpoints is nil if they are sent nowhere.
	Checkpoints *endpoint.Checkpoints
	Log         *slog.Logger
}

// An Auditor may run beside any number of others: each batch has one winner.
type Auditor struct {
	opts    Options
	records chan source
	// hurry takes a record that somebody waits to have audited.
	hurry chan uint64
	stop  func()
	chain chain
	// head is the newest that this process has seen.
	head       atomic.Pointer[head]
	witnesses  []*witness
	exports    quota.Nested
	allExports quota.Quota[struct{}]
	keyReads   singleflight.Group

	// audited is the last record of INTENTS that is known to be.
	audited log.Progress
}

// A source is the entries that one record of INTENTS makes. They stay in one batch.
type source struct {
	seq     uint64
	entries []entry.Entry
	// opening is set if the record begins an intent, and is sealed.
	opening []byte
}

// Start resumes after the last record that AUDIT covers.
func Start(ctx context.Context, opts Options) (*Auditor, error) {
	witnesses, err := newWitnesses(opts.Checkpoints)
	if err != nil {
		return nil, err
	}
	a := &Auditor{
		opts: opts, chain: chain{log: opts.Audit, keys: opts.Keys, shared: opts.Shared}, witnesses: witnesses,
		records: make(chan source, 2*batchEntries), hurry: make(chan uint64),
	}
	head, err := a.refresh(ctx)
	if err == nil {
		// Another process may have audited directives that this one has yet to see, and must not skip.
		err = opts.Directives.Load(ctx)
	}
	if err != nil {
		return nil, err
	}
	a.audited.Raise(head.Through)
	alive, cancel := context.WithCancel(context.Background())
	unfollow, err := opts.Intents.Follow(ctx, head.Through, func(r intents.Record) {
		opts.Directives.See(alive, &r.Record)
		select {
		case a.records <- source{seq: r.Seq, entries: a.entries(r), opening: r.Opening}:
		case <-alive.Done():
		}
	})
	if err != nil {
		cancel()
		return nil, err
	}
	var running sync.WaitGroup
	running.Go(func() { a.run(alive) })
	running.Go(func() { pace.Every(alive, keyCheck, a.checkKeys) })
	if opts.Checkpoints != nil {
		running.Go(func() { pace.Every(alive, opts.Checkpoints.Every, a.publish) })
	}
	a.stop = func() { cancel(); unfollow(); running.Wait() }
	return a, nil
}

func (a *Auditor) entries(r intents.Record) []entry.Entry {
	switch {
	case r.Event != nil:
		return []entry.Entry{entry.FromEvent(r.Event)}
	case directives.Holds(&r.Record):
		if directive, err := a.opts.Directives.Verify(&r.Record); err == nil {
			return []entry.Entry{entry.FromControl(directive)}
		} else if errors.Is(err, directives.ErrRetiredKey) {
			return []entry.Entry{{ID: entry.IDAt(r.Seq), Time: r.At.UTC(), Event: "directive_ignored"}}
		}
	}
	if activities, ok := notes.Activities(&r.Record); ok {
		made := make([]entry.Entry, len(activities))
		for n, activity := range activities {
			made[n] = entry.FromActivity(r.Seq, n, activity)
		}
		return made
	}
	return []entry.Entry{{ID: entry.IDAt(r.Seq), Time: r.At.UTC(), Event: "unreadable"}}
}

// Close audits what has been recorded, if that is quick. The rest waits for the next start.
func (a *Auditor) Close(ctx context.Context) {
	a.catchUp(ctx)
	a.stop()
	a.publish(ctx)
}

// checkKeys reads the head again if there is a key that the log has not had.
func (a *Auditor) checkKeys(ctx context.Context) {
	h := a.head.Load()
	held, err := a.opts.Keys(false)
	var newest *proof.Signer
	if err == nil {
		newest, err = proof.NewSigner(h.signer.Name(), held[0])
	}
	if err == nil && !slices.Contains(h.Keys, newest.Public) {
		_, err = a.refresh(ctx)
	}
	if err != nil && ctx.Err() == nil {
		a.opts.Log.Warn("looking for a new audit key", "error", err)
	}
}

// refresh reads the head from the store.
func (a *Auditor) refresh(ctx context.Context) (*head, error) {
	h, err := a.chain.read(ctx, a.head.Load())
	if err == nil {
		a.remember(h)
	}
	return h, err
}

// remember keeps a head, unless a later one has been seen.
func (a *Auditor) remember(h *head) {
	for known := a.head.Load(); known == nil || known.Seq < h.Seq; known = a.head.Load() {
		a.head.CompareAndSwap(known, h)
	}
}

func (a *Auditor) run(ctx context.Context) {
	for {
		sources := a.collect(ctx)
		if ctx.Err() != nil || !a.append(ctx, sources) {
			return
		}
		a.audited.Raise(max(a.head.Load().Through, sources[len(sources)-1].seq))
	}
}

func (a *Auditor) collect(ctx context.Context) (sources []source) {
	var enough <-chan time.Time
	for count, awaited := 0, uint64(math.MaxUint64); count < batchEntries && (count == 0 || sources[len(sources)-1].seq < awaited); {
		select {
		case seq := <-a.hurry:
			awaited = min(awaited, seq)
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

// append returns true once the head covers the sources, or false if ctx ends first.
// After any failure it reads the head again: a batch that was stored, by this
// process or another, says how far it got. A head that does not verify is never extended.
func (a *Auditor) append(ctx context.Context, sources []source) bool {
	for size := batchBytes; ; {
		next, err := a.head.Load().covering(sources, size)
		if err == nil && len(next.Lines) == 0 {
			return true
		}
		var h *head
		if err == nil {
			h, err = a.chain.commit(ctx, next)
		}
		if err == nil {
			a.remember(h)
			continue
		}
		if errors.Is(err, log.ErrRejected) && size > 1 {
			size /= 2 // This server takes less than is usual.
			continue
		}
		if _, readErr := a.refresh(ctx); errors.Is(err, log.ErrConflict) {
			err = readErr
		}
		if ctx.Err() != nil {
			return false
		}
		if err != nil {
			a.opts.Log.Error("appending to the audit log", "error", err)
			if !pace.Sleep(ctx, time.Second) {
				return false
			}
		}
	}
}

// covering returns the batch that follows the head, with as many of the sources that it lacks as fit.
func (h *head) covering(sources []source, size int) (*draft, error) {
	next := h.draft()
	for _, s := range sources {
		if s.seq <= h.Through || next.bytes >= size {
			continue
		}
		if err := next.add(s.entries...); err != nil {
			return nil, err
		}
		if next.Through = s.seq; s.opening != nil {
			next.Openings[s.entries[0].Intent] = s.opening
		}
	}
	return next, nil
}

// catchUp waits a moment for what has happened so far to be audited.
func (a *Auditor) catchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if !a.opts.Writable() || a.opts.Notes.Flush(ctx) != nil {
		return
	}
	end, _ := a.opts.Intents.End(ctx) // Zero, and so no wait, if it cannot be read.
	for seq := a.audited.Seq(); seq < end && ctx.Err() == nil; seq = a.audited.Seq() {
		select {
		case a.hurry <- end:
			_ = a.audited.Reach(ctx, seq+1) // It fails only once ctx has ended.
		case <-ctx.Done():
		}
	}
}
