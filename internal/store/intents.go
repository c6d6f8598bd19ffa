package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
)

// Intents reads and advances intents. It follows the log once,
// however many calls wait on it.
type Intents struct {
	*Store
	view *view
	book *ledger.Book
	stop func()
}

// OpenIntents returns once the view of open intents has caught up with the log.
func (s *Store) OpenIntents(ctx context.Context) (*Intents, error) {
	x := &Intents{Store: s, view: newView()}
	x.book = ledger.NewBook(ledgerLog{x})
	if err := x.restore(ctx); err != nil {
		return nil, fmt.Errorf("reading the open intents: %w", err)
	}
	f, stopFollowing, err := s.follow(ctx, x.view.seq, x.view.apply)
	if err != nil {
		return nil, fmt.Errorf("following %s: %w", intentsStream, err)
	}
	if s.echo != nil {
		s.echo.prompt.Store(f)
	}
	ticker := time.NewTicker(time.Minute)
	x.stop = func() { stopFollowing(); ticker.Stop() }
	go func() {
		for {
			select {
			case now := <-ticker.C:
				x.view.forgetStale(now)
				_ = x.forgetPurged(context.Background()) // It is tried again in a minute.
			case <-f.following.Done():
				return
			}
		}
	}()
	end, err := s.End(ctx)
	if err == nil {
		err = x.view.reach(ctx, end, math.MaxInt64)
	}
	if err != nil {
		x.Close()
		return nil, err
	}
	x.view.reportGaps(s.log)
	return x, nil
}

// Close stops following the log.
func (x *Intents) Close() { x.stop() }

// reach waits until the view includes the record at seq.
func (x *Intents) reach(ctx context.Context, seq uint64) error {
	return x.view.reach(ctx, seq, patience)
}

// A Step returns the event that should follow an intent, or nil for none. It
// is called again whenever the intent turns out to have moved on.
type Step func(*intent.Intent) (*intent.Event, error)

// Advance applies step to the newest intent with the key, or to nil if there
// is none, and returns the newest intent after that.
func (x *Intents) Advance(ctx context.Context, tenant string, key intent.Key, step Step) (*intent.Intent, error) {
	t, err := x.advance(ctx, intentSubject(tenant, key), true, func(t thread) (*intent.Event, error) { return step(t.intent) })
	return t.intent, err
}

// Change applies step to an intent and returns the intent after that.
func (x *Intents) Change(ctx context.Context, ref intent.Ref, step Step) (*intent.Intent, error) {
	subject := intentSubject(ref.Tenant, ref.ID.Key())
	var in *intent.Intent
	var event *intent.Event
	t, err := x.advance(ctx, subject, false, func(t thread) (_ *intent.Event, err error) {
		if in, err = x.find(ctx, subject, t, ref.ID); err != nil {
			return nil, err
		}
		event, err = step(in)
		return event, err
	})
	if t.intent != nil && t.intent.ID == ref.ID {
		in = t.intent
	} else if event != nil && err == nil {
		return x.afterSuperseded(in, event)
	}
	return in, err
}

// advance works from the view, since an append proves that its basis was
// current. Where step appends nothing, a read has to prove that instead.
func (x *Intents) advance(ctx context.Context, subject string, likelyNew bool, step func(thread) (*intent.Event, error)) (thread, error) {
	t, fresh := x.remembered(subject), false
	stale := t.intent == nil && !likelyNew
	for {
		if stale {
			var err error
			if t, err = x.load(ctx, subject, t); err != nil {
				return thread{}, err
			}
			fresh = true
		}
		stale = true
		event, err := step(t)
		if event != nil && err == nil {
			var next thread
			if next, err = x.append(ctx, subject, t, event); err == nil {
				return next, nil
			}
		}
		switch {
		case errors.Is(err, ErrConflict):
		case fresh || errors.Is(err, ErrUnavailable):
			return t, err
		default:
			current, loadErr := x.load(ctx, subject, t)
			if loadErr != nil {
				return thread{}, loadErr
			}
			if current.revision == t.revision {
				return t, err
			}
			t, fresh, stale = current, true, false
		}
	}
}

func (x *Intents) append(ctx context.Context, subject string, t thread, event *intent.Event) (thread, error) {
	data, err := encode(event)
	if err != nil {
		return thread{}, err
	}
	w := newWrite(intentsStream, subject, t.revision, data)
	if len(data) <= maxGroupedBytes && !slices.ContainsFunc(event.Values(), func(v jsontext.Value) bool { return !bytes.Contains(data, v) }) {
		w.event = new(*event) // Encoding has respelled nothing.
	}
	w.msg.Header.Set(originHeader, strconv.FormatUint(t.origin, 10))
	w.msg.Header.Set(statusHeader, string(event.Status))
	if event.Seq, err = x.write(ctx, w); err != nil {
		return thread{}, err
	}
	// The event is stored whatever happens now. Waiting lets this process read its own writes.
	_ = x.view.reach(context.WithoutCancel(ctx), event.Seq, attemptTimeout)
	next := x.remembered(subject)
	if next.revision != event.Seq || next.intent == nil {
		next = t.after(Record{Seq: event.Seq, Event: event, subject: subject})
	}
	x.observe(t, next, event)
	return next, nil
}

// remembered returns the thread if the view has all of it.
func (x *Intents) remembered(subject string) thread {
	if e := x.view.get(subject); !e.outline {
		return e.thread
	}
	return thread{}
}

// Get returns an intent as it is now, or intent.ErrNotFound.
func (x *Intents) Get(ctx context.Context, ref intent.Ref) (*intent.Intent, error) {
	subject := intentSubject(ref.Tenant, ref.ID.Key())
	t, err := x.load(ctx, subject, x.remembered(subject))
	if err != nil {
		return nil, err
	}
	return x.find(ctx, subject, t, ref.ID)
}

// Peek returns what the view knows of an intent, which may be an outline, out of date or nil.
func (x *Intents) Peek(ref intent.Ref) *intent.Intent {
	if in := x.view.get(intentSubject(ref.Tenant, ref.ID.Key())).intent; in != nil && in.ID == ref.ID {
		return in
	}
	return nil
}

// Recall is Get for those who go on to Await: an open intent may come from the view, and be a moment behind.
func (x *Intents) Recall(ctx context.Context, ref intent.Ref) (*intent.Intent, error) {
	if in := x.remembered(intentSubject(ref.Tenant, ref.ID.Key())).intent; in != nil && in.ID == ref.ID && !in.Status.Resolvable() {
		return in, nil
	}
	return x.Get(ctx, ref)
}

// Await returns the intent once it is no longer open, or as it stands when hold is closed.
func (x *Intents) Await(ctx context.Context, in *intent.Intent, hold <-chan struct{}) (*intent.Intent, error) {
	ref, subject := in.Ref(), intentSubject(in.Caller.Tenant, in.ID.Key())
	for in.Status.Open() {
		changed, release := x.view.nextChange(subject)
		var err error
		switch e := x.view.get(subject); {
		case e.intent == nil || e.intent.ID != ref.ID || e.outline && !e.intent.Status.Open():
			in, err = x.Get(ctx, ref)
		case !e.outline && len(e.intent.History) > len(in.History):
			in = e.intent
		}
		if err != nil || !in.Status.Open() {
			release()
			return in, err
		}
		select {
		case <-changed:
			release()
		case <-hold:
			release()
			return x.Get(ctx, ref)
		}
	}
	return in, nil
}

// Reserve counts an intent that is about to be made among its caller's open
// ones, or returns nil if there are limit of those. Call release when it has been made, or not.
func (x *Intents) Reserve(caller intent.Principal, key intent.Key, limit int) (release func()) {
	v, who, subject := x.view, partyOf(caller), intentSubject(caller.Tenant, key)
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, counted := v.open[who][subject]; !counted && len(v.open[who]) >= limit {
		return nil
	}
	v.count(who, subject)
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if in := v.threads[subject].common; in == nil || !in.Status.Open() {
			v.uncount(who, subject)
		}
	}
}

// Unread reports whether a final intent ended within the repeat window, and its caller has not been told.
func (x *Intents) Unread(ctx context.Context, in *intent.Intent, now time.Time) (bool, error) {
	if !in.AsRepeat().Recent(now) {
		return false, nil
	}
	if err := x.catchUp(ctx); err != nil {
		return false, err
	}
	x.view.mu.Lock()
	defer x.view.mu.Unlock()
	_, unread := x.view.unread[in.ID]
	return unread, nil
}

// MarkRead notes that a final intent's outcome has reached its caller.
func (x *Intents) MarkRead(ctx context.Context, in *intent.Intent, notes *Notebook) {
	// If the view is behind, the note will correct it.
	ending, _ := in.Ending()
	behind := x.reach(ctx, ending.Seq) != nil
	x.view.mu.Lock()
	_, unread := x.view.unread[in.ID]
	delete(x.view.unread, in.ID)
	x.view.mu.Unlock()
	if unread || behind {
		notes.markRead(in.ID)
	}
}

// catchUp waits until the view includes everything that has been acknowledged or fetched.
func (x *Intents) catchUp(ctx context.Context) error {
	end, err := x.End(ctx)
	if err != nil {
		return err
	}
	return x.reach(ctx, end)
}
