package intents

import (
	"context"

	"github.com/nodgate/nodgate/internal/intent"
)

// Newest returns the newest intent with a key among those that count, or nil.
func (s *Store) Newest(ctx context.Context, tenant string, key intent.Key, counts func(*intent.Intent) bool) (*intent.Intent, error) {
	subject := Subject(tenant, key)
	t, err := s.read(ctx, subject, s.cache.get(subject))
	if err == nil && t.obscured {
		return nil, ErrObscured
	}
	for err == nil && t.intent != nil && !counts(t.intent) {
		newer := t.origin
		t, err = s.lookBack(ctx, subject, newer, func(first *intent.Event) bool { return first.Seq < newer })
	}
	return t.live(), err
}

// MadeUnder returns the newest intent with a key that was asked for under an idempotency key, or nil.
func (s *Store) MadeUnder(ctx context.Context, tenant string, key, idempotency intent.Key) (*intent.Intent, error) {
	subject := Subject(tenant, key)
	t, err := s.read(ctx, subject, s.cache.get(subject))
	if err == nil && t.intent != nil && t.intent.Idempotency != idempotency {
		t, err = s.lookBack(ctx, subject, t.origin, func(first *intent.Event) bool {
			return first.Request != nil && first.Request.Idempotency == idempotency
		})
	}
	return t.live(), err
}

// find returns the thread of the intent with an ID, given the subject as it is now.
func (s *Store) find(ctx context.Context, subject string, t thread, id intent.ID) (_ thread, err error) {
	if t.intent != nil && t.intent.ID != id {
		if t, err = s.lookBack(ctx, subject, t.origin, func(first *intent.Event) bool { return first.About.Intent == id }); err != nil {
			return thread{}, err
		}
	}
	if in := t.live(); in == nil || in.ID != id {
		return thread{}, intent.ErrNotFound
	}
	return t, nil
}

// lookBack goes from one intent's first event to that of the one before, until one is wanted.
func (s *Store) lookBack(ctx context.Context, subject string, origin uint64, wanted func(first *intent.Event) bool) (thread, error) {
	for origin > 0 {
		record, err := s.reread(ctx, subject, origin)
		if record == nil || record.Seq != origin {
			return thread{}, err
		}
		if e := s.Parse(*record).Event; e != nil && wanted(e) {
			return s.loadAt(ctx, subject, origin)
		}
		origin = min(record.Number(originHeader), origin-1)
	}
	return thread{}, nil
}

// loadAt returns the thread of the intent that begins at origin, whatever has followed it.
func (s *Store) loadAt(ctx context.Context, subject string, origin uint64) (t thread, err error) {
	for read, from := s.reread, origin; ; read, from = s.Log.Next, t.revision+1 {
		record, err := read(ctx, subject, from)
		if record == nil {
			return t, err
		}
		next, err := s.fold(ctx, t, *record)
		if err == nil && next.origin != origin {
			t.intent, err = s.withFindings(ctx, subject, t.intent, t.revision)
		}
		if err != nil || next.origin != origin {
			return t, err
		}
		t = next
	}
}

// withFindings applies the events from after a sequence of an intent that others have followed on its subject.
func (s *Store) withFindings(ctx context.Context, subject string, in *intent.Intent, after uint64) (*intent.Intent, error) {
	for in != nil && in.AwaitsFindings() {
		stored, err := s.Log.Next(ctx, subject, after+1)
		if stored == nil {
			return in, err
		}
		r := s.Parse(*stored)
		if after = r.Seq; r.Event == nil || r.Event.About.Intent != in.ID {
			continue
		}
		if r, err = s.Open(ctx, r); err != nil {
			return nil, err
		}
		if next, err := in.Apply(r.Event); err == nil {
			in = next
		}
	}
	return in, nil
}
