package intents

import (
	"context"
	"fmt"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A thread is one subject, on which identical calls follow one another.
type thread struct {
	// revision is the sequence of the last record, legal or not.
	revision uint64
	// intent is the newest one, or nil; origin is the sequence of its first event.
	intent *intent.Intent
	origin uint64
	slot   keysheets.Slot
	// erased is set if retention has destroyed that intent's key.
	erased bool
	// obscured is set if a record that cannot be read may have begun a newer intent.
	obscured bool
}

// live returns the newest intent, unless retention has begun to remove it.
func (t thread) live() *intent.Intent {
	if t.erased && t.intent.Status.Final() {
		return nil
	}
	return t.intent
}

// after folds one record into the thread.
func (t thread) after(r Record) thread {
	if t.intent != nil && r.After() > t.revision {
		t = t.skipping() // A record in between is gone.
	}
	t.revision = r.Seq
	switch e := r.Event; {
	case e == nil || !e.Type.Known():
		return t.skipping()
	case e.Type == intent.EventRequested:
		in, err := intent.Start(e)
		if err != nil {
			return t.skipping()
		}
		return thread{revision: r.Seq, intent: in, origin: r.Seq, slot: r.slot, erased: r.erased}
	case t.intent != nil && e.About.Intent == t.intent.ID:
		in, err := t.intent.Apply(e)
		if err != nil {
			in = t.intent.Skipping()
		}
		t.intent = in
	}
	return t
}

func (t thread) skipping() thread {
	if t.intent == nil || t.intent.Status.Final() {
		t.obscured = true
	} else {
		t.intent = t.intent.Skipping()
	}
	return t
}

// fold is after for a record as it was read.
func (s *Store) fold(ctx context.Context, t thread, stored log.Record) (thread, error) {
	r, err := s.Open(ctx, s.Parse(stored))
	if r.Event == nil {
		s.Logger.Error("a record of INTENTS cannot be read", "seq", r.Seq)
	}
	if err == nil && r.Event != nil && r.Event.Request != nil && !r.erased {
		r.erased, err = s.destroyed(ctx, r.slot, r.At) // Open takes this process's own writes from memory.
	}
	return t.after(r), err
}

// load returns the subject as it is now. known is how it was at some time, or zero.
func (s *Store) load(ctx context.Context, subject string, known thread) (thread, error) {
	last, err := s.Log.Last(ctx, subject)
	if err == nil && known.revision > 0 && (last == nil || last.Seq < known.revision) {
		last, err = s.Log.LastProven(ctx, subject) // Either retention has been here, or the answer is behind.
	}
	switch {
	case last == nil:
		return thread{}, err
	case last.Seq == known.revision:
		return known, nil
	case known.revision > 0 && last.After() == known.revision:
		return s.fold(ctx, known, *last)
	}
	if t, err := s.fold(ctx, thread{}, *last); t.intent != nil || err != nil {
		return t, err
	}
	from := last.Number(originHeader)
	if from > last.Seq {
		from = 0
	}
	t, err := s.foldFrom(ctx, subject, from, last)
	if err == nil && t.intent == nil && from > 0 {
		return s.foldFrom(ctx, subject, 0, last) // The header is only a short cut.
	}
	return t, err
}

// foldFrom folds a subject's records from a sequence up to one that has been read.
func (s *Store) foldFrom(ctx context.Context, subject string, from uint64, last *log.Record) (t thread, err error) {
	for err == nil && t.revision < last.Seq {
		record := last
		if t.revision == 0 || t.revision != last.After() {
			if record, err = s.reread(ctx, subject, max(from, t.revision+1)); record == nil {
				return t, err
			}
		}
		t, err = s.fold(ctx, t, *record)
	}
	return t, err
}

// reread is Next where the subject has been seen to have such a record. It returns nil only if retention has removed that since.
func (s *Store) reread(ctx context.Context, subject string, from uint64) (*log.Record, error) {
	if record, err := s.Log.Next(ctx, subject, from); record != nil || err != nil {
		return record, err
	}
	if last, err := s.Log.LastProven(ctx, subject); last == nil || last.Seq < from {
		return nil, err
	}
	return nil, fmt.Errorf("%w: %w", log.ErrUnavailable, log.ErrBehind)
}
