// Package intents keeps intents in INTENTS. An intent is the fold of its events, and
// every transition is one compare-and-set append on its subject, so any race has one winner.
package intents

import (
	"context"
	"errors"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Options are what a Store needs.
type Options struct {
	// Log is INTENTS, and Meta holds the views' bookmarks.
	Log, Meta log.Log
	// Chain is nil in a process that may not read text. It can follow the log, and neither get nor change an intent.
	Chain      *keys.Chain
	Sheets     *keysheets.Sheets
	Directives *directives.Book
	// Appended, if set, follows each event that this process stores. before is nil for an intent's first. It must not block.
	Appended func(before, after *intent.Intent, e *intent.Event)
	Logger   *slog.Logger
}

// A Store is safe for concurrent use, by any number of processes.
type Store struct {
	Options
	cache *cache
	// written holds this process's latest events by their write's token, which spares its followers decoding and opening them.
	written *lru.Cache[string, Record]
}

const rememberedWrites, maxRememberedBytes = 512, 8 << 10

// New returns the intents in a log.
func New(opts Options) *Store {
	return &Store{Options: opts, cache: newCache(), written: log.NewCache[string, Record](rememberedWrites)}
}

// Proven returns the store for those who must not miss an intent that has just been stored. On a cluster each read then takes a write.
func (s *Store) Proven() *Store {
	proven := *s
	proven.Log = log.Proven(s.Log)
	return &proven
}

// A Step returns the event that should follow an intent, or nil for none. It
// is called again whenever the intent turns out to have moved on.
type Step func(*intent.Intent) (*intent.Event, error)

// ErrObscured refuses a call that may be the same as one whose record cannot be read.
var ErrObscured = intent.Refuse(intent.CodeUnreadable, "The record of an earlier call like this one cannot be read, so this one could repeat it. Tell the gateway's operator.")

// Advance applies step to the newest intent with the key, or to nil if there is none, and returns the
// newest intent after that. With likelyNew, step is first tried on nil without a read.
func (s *Store) Advance(ctx context.Context, tenant string, key intent.Key, likelyNew bool, step Step) (*intent.Intent, error) {
	subject := Subject(tenant, key)
	t, err := s.advance(ctx, subject, likelyNew, func(t thread) (*intent.Event, error) {
		if t.obscured {
			return nil, ErrObscured
		}
		return step(t.live())
	})
	return t.live(), err
}

// Change applies step to an intent and returns the intent after that.
func (s *Store) Change(ctx context.Context, ref intent.Ref, step Step) (*intent.Intent, error) {
	in, err := s.change(ctx, ref, step)
	if errors.Is(err, intent.ErrNotFound) {
		return s.Proven().change(ctx, ref, step)
	}
	return in, err
}

func (s *Store) change(ctx context.Context, ref intent.Ref, step Step) (*intent.Intent, error) {
	subject := subjectOf(ref)
	var found thread
	var event *intent.Event
	t, err := s.advance(ctx, subject, s.cache.get(subject).intent != nil, func(t thread) (_ *intent.Event, err error) {
		if found, err = s.find(ctx, subject, t, ref.ID); err == nil {
			event, err = step(found.intent)
		}
		return event, err
	})
	if in := t.live(); in != nil && in.ID == ref.ID {
		return in, err
	} else if event == nil || err != nil {
		return found.intent, err
	}
	// Another intent has followed this one.
	event = new(*event) // A follower may be reading it.
	event.Seq = t.revision
	after, err := found.intent.Apply(event)
	if err == nil && s.Appended != nil {
		s.Appended(found.intent, after, event)
	}
	return after, err
}

// advance may work from what is cached, since an append proves that its basis was
// current. Where step appends nothing, a read has to prove that instead.
func (s *Store) advance(ctx context.Context, subject string, guess bool, step func(thread) (*intent.Event, error)) (t thread, err error) {
	if t = s.cache.get(subject); !guess {
		if t, err = s.read(ctx, subject, t); err != nil {
			return thread{}, err
		}
	}
	for {
		event, ending, stepErr := nextEvent(t, step)
		if err = stepErr; event != nil && err == nil {
			next, appendErr := s.append(ctx, subject, t, event)
			if err = appendErr; err == nil && !ending {
				return next, nil
			} else if err == nil {
				t = next
				continue
			}
		}
		conflict := errors.Is(err, log.ErrConflict)
		if !conflict && (!guess || errors.Is(err, log.ErrUnavailable)) {
			return t, err
		}
		current, readErr := s.read(ctx, subject, t)
		if readErr != nil {
			return thread{}, readErr
		}
		if !conflict && current.revision == t.revision && current.erased == t.erased {
			return t, err
		}
		t, guess = current, false
	}
}

// nextEvent ends an intent that is not known whole before any step sees it.
func nextEvent(t thread, step func(thread) (*intent.Event, error)) (event *intent.Event, ending bool, err error) {
	if ending = t.intent != nil && t.intent.Impaired(); ending {
		event, err = t.intent.EndImpaired(time.Now())
	} else {
		event, err = step(t)
	}
	return event, ending, err
}

func (s *Store) read(ctx context.Context, subject string, known thread) (thread, error) {
	t, err := s.load(ctx, subject, known)
	if err != nil {
		return thread{}, err
	}
	if t.revision < known.revision {
		s.cache.drop(subject) // Retention has removed it.
	}
	s.cache.put(subject, t)
	if t.intent != nil && t.intent.Status.Final() && !t.erased {
		t.erased, err = s.destroyed(ctx, t.slot, t.intent.AskedAt)
	}
	return t, err
}

// destroyed keeps text that is still in memory from being served between the destruction of its key and the removal of its records.
func (s *Store) destroyed(ctx context.Context, slot keysheets.Slot, inUse time.Time) (bool, error) {
	if s.Chain == nil || slot == (keysheets.Slot{}) {
		return false, nil
	}
	_, err := s.Sheets.Salt(ctx, slot, inUse)
	if errors.Is(err, keysheets.ErrDestroyed) {
		return true, nil
	}
	return false, err
}

func (s *Store) append(ctx context.Context, subject string, t thread, event *intent.Event) (thread, error) {
	w, r, err := s.encode(ctx, subject, t, event)
	if err != nil {
		return thread{}, err
	}
	if len(w.Data) <= maxRememberedBytes {
		s.written.Add(w.Token(), r)
	}
	if w.Seq, err = s.Log.Append(ctx, w); err != nil {
		return thread{}, err
	}
	next := s.cache.get(subject) // A view may have folded it by now.
	if next.revision != w.Seq {
		next = t.after(r.at(w.Record))
		s.cache.put(subject, next)
	}
	if before := t.intent; s.Appended != nil && next.intent != before {
		if next.origin != t.origin {
			before = nil
		}
		s.Appended(before, next.intent, event)
	}
	return next, nil
}

// absorb brings the cache up to a record that a view has come to, if that needs no read of the log.
func (s *Store) absorb(ctx context.Context, r Record) {
	t := s.cache.get(r.Subject)
	if t.revision >= r.Seq || r.Event == nil || r.Event.Request == nil && (t.intent == nil || t.revision != r.After()) {
		return
	}
	if r, err := s.Open(ctx, r); err == nil {
		s.cache.put(r.Subject, t.after(r))
	}
}

// Get returns an intent as it is now, or as it lately was if a deposed leader answers. intent.ErrNotFound is certain.
func (s *Store) Get(ctx context.Context, ref intent.Ref) (*intent.Intent, error) {
	in, err := s.get(ctx, ref)
	if errors.Is(err, intent.ErrNotFound) {
		return s.Proven().get(ctx, ref)
	}
	return in, err
}

func (s *Store) get(ctx context.Context, ref intent.Ref) (*intent.Intent, error) {
	subject := subjectOf(ref)
	t, err := s.read(ctx, subject, s.cache.get(subject))
	if err == nil {
		t, err = s.find(ctx, subject, t, ref.ID)
	}
	return t.intent, err
}

// GetAsOf is Get for those who need only the events up to a sequence, which this process may have at hand.
func (s *Store) GetAsOf(ctx context.Context, ref intent.Ref, seq uint64) (*intent.Intent, error) {
	if t := s.cache.get(subjectOf(ref)); t.revision >= seq && t.live() != nil && t.intent.ID == ref.ID {
		return t.intent, nil
	}
	return s.Get(ctx, ref)
}

// End returns the sequence that a follower has to reach to have seen all that was acknowledged or read.
func (s *Store) End(ctx context.Context) (uint64, error) { return s.Log.End(ctx, log.Everything) }

// Follow is [log.Log.Follow] with the records decoded.
func (s *Store) Follow(ctx context.Context, after uint64, handle func(Record)) (stop func(), err error) {
	return s.Log.Follow(ctx, after, func(stored log.Record) { handle(s.Parse(stored)) })
}
