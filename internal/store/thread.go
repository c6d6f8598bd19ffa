package store

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// originHeader is the origin of the thread as it was before the event.
	originHeader = "Nodgate-Origin"
	statusHeader = "Nodgate-Status"
)

// A thread is one subject, on which identical calls follow one another.
type thread struct {
	// revision is the sequence of the last message, legal or not.
	revision uint64
	// intent is the newest one, or nil; origin is the sequence of its first event.
	intent *intent.Intent
	origin uint64
}

// after folds one record into the thread. An event that cannot follow changes nothing.
func (t thread) after(r Record) thread {
	t.revision = r.Seq
	switch {
	case r.Event == nil:
	case r.Event.Type == intent.EventRequested:
		if in, err := intent.Start(r.Event); err == nil && intentSubject(in.Caller.Tenant, in.ID.Key()) == r.subject {
			t.intent, t.origin = in, r.Seq
		}
	case t.intent != nil:
		if in, err := t.intent.Apply(r.Event); err == nil {
			t.intent = in
		}
	}
	return t
}

// load returns the subject as it is now, which is known if nothing has been added to that.
func (s *Store) load(ctx context.Context, subject string, known thread) (thread, error) {
	last, err := s.last(ctx, intentsStream, subject)
	if last == nil {
		return thread{}, err
	}
	if last.seq == known.revision {
		return known, nil
	}
	if t := (thread{}).after(s.parse(last)); t.intent != nil {
		return t, nil
	}
	from := last.number(originHeader)
	if from > last.seq {
		from = 0
	}
	t, err := s.fold(ctx, subject, from, func(next thread) bool { return next.revision <= last.seq })
	if err == nil && t.intent == nil && from > 0 {
		// The header is only a short cut.
		return s.fold(ctx, subject, 0, func(thread) bool { return true })
	}
	return t, err
}

// loadAt returns the intent whose first event is at origin, or nil.
func (s *Store) loadAt(ctx context.Context, subject string, origin uint64) (*intent.Intent, error) {
	t, err := s.fold(ctx, subject, origin, func(next thread) bool { return next.origin == origin })
	if err != nil {
		return nil, err
	}
	return s.withFindings(ctx, subject, t)
}

// fold reads a subject from a sequence on, for as long as accept likes each step.
func (s *Store) fold(ctx context.Context, subject string, from uint64, accept func(next thread) bool) (thread, error) {
	var t thread
	for {
		msg, err := s.next(ctx, intentsStream, subject, from)
		if msg == nil {
			return t, err
		}
		next := t.after(s.parse(msg))
		if !accept(next) {
			return t, nil
		}
		t, from = next, msg.seq+1
	}
}

// find returns the intent with the ID among those of the thread, newest first.
func (s *Store) find(ctx context.Context, subject string, t thread, id intent.ID) (*intent.Intent, error) {
	if t.intent != nil && t.intent.ID == id {
		return t.intent, nil
	}
	for origin := t.origin; origin > 0; {
		msg, err := s.next(ctx, intentsStream, subject, origin)
		if err != nil {
			return nil, err
		}
		if msg == nil || msg.seq != origin {
			break
		}
		if first := (thread{}).after(s.parse(msg)); first.intent != nil && first.intent.ID == id {
			return s.loadAt(ctx, subject, origin)
		}
		origin = min(msg.number(originHeader), origin-1)
	}
	return nil, intent.ErrNotFound
}
