package store

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// linger is how long an intent stays in view after it is final, for those who waited on it, unless maxLingering others end first.
	linger       = 2 * time.Second
	maxLingering = 256
	// Intents heavier than lightWeight are held whole only while they fit in heavyBudget together.
	lightWeight = 1 << 10
	heavyBudget = 16 << 20
)

// A view is this process's running fold of INTENTS: every intent that is not
// final, and the outcomes that their callers have not read. It saves reads and
// says when to look, but only an append settles anything.
type view struct {
	mu sync.Mutex
	// seq is the last record applied.
	seq uint64
	// gap is the latest record before which others had been purged unread, until that has been looked into.
	gap     uint64
	threads map[string]slot
	// commons holds what packed intents share, by their likeness.
	commons cache[*intent.Intent]
	newest  []string
	indexes map[string]*index
	heavy   int
	ended   []ending
	// open holds the subjects of each caller's open intents, and of those about to be.
	open     map[party]map[string]struct{}
	unread   map[intent.ID]unread
	controls map[string]orders
	// gapLog is nil until the view has caught up.
	gapLog *slog.Logger

	reaching []reach
	changes  map[string]*change
	watchers []func(*intent.Intent, control.State)
}

type (
	party  struct{ tenant, subject string }
	ending struct {
		subject  string
		revision uint64
		at       time.Time
	}
	unread struct {
		Seq uint64    `json:"seq"`
		At  time.Time `json:"at"`
	}
	reach struct {
		seq  uint64
		done chan struct{}
	}
	change struct {
		done    chan struct{}
		waiters int
	}
)

func partyOf(p intent.Principal) party { return party{p.Tenant, p.Subject} }

func newView() *view {
	return &view{
		threads: map[string]slot{}, commons: newCache[*intent.Intent](), indexes: map[string]*index{}, open: map[party]map[string]struct{}{},
		unread: map[intent.ID]unread{}, changes: map[string]*change{}, controls: map[string]orders{},
	}
}

func (v *view) apply(r Record) {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := time.Now()
	if strings.HasPrefix(r.subject, controlSubjects) {
		v.applyControl(r)
	}
	if r.Notes != nil {
		for _, id := range r.Notes.Read {
			delete(v.unread, id)
		}
	}
	if e := r.Event; e != nil && e.Ends() && now.Sub(e.At) < intent.RepeatWindow {
		v.unread[e.About.Intent] = unread{Seq: r.Seq, At: e.At}
	}
	if old := v.threads[r.subject].entry(); r.Seq > old.revision {
		if next := old.after(r); next.intent != nil {
			v.put(r.subject, viewed{thread: next, outline: old.outline && next.origin == old.origin})
		}
	}
	for len(v.ended) > maxLingering || len(v.ended) > 0 && now.Sub(v.ended[0].at) > linger {
		if first := v.ended[0]; v.threads[first.subject].revision == first.revision {
			v.remove(first.subject)
		}
		v.ended = v.ended[1:]
	}

	if r.Seq > v.seq+1 {
		v.gap = r.Seq
	}
	v.seq = r.Seq
	v.reaching = slices.DeleteFunc(v.reaching, func(w reach) bool {
		if w.seq <= r.Seq {
			close(w.done)
		}
		return w.seq <= r.Seq
	})
	if c := v.changes[r.subject]; c != nil {
		close(c.done)
		delete(v.changes, r.subject)
	}
}

func (v *view) put(subject string, e viewed) {
	old := v.threads[subject]
	v.heavy -= int(old.heaviness)
	if was := old.common; was != nil && was.Status.Open() && (!e.intent.Status.Open() || !was.Caller.Is(e.intent.Caller)) {
		v.uncount(partyOf(was.Caller), subject)
	}
	if e.outline || v.heavy+heaviness(e.intent) > heavyBudget {
		e.intent, e.outline = e.intent.Outline(), true
	}
	in := e.intent
	v.heavy += heaviness(in)
	v.threads[subject] = newSlot(e)
	if old.origin != e.origin {
		v.list(in.Caller.Tenant, place{e.origin, subject})
		v.packOldest(subject)
	}
	if in.Status.Open() {
		v.count(partyOf(in.Caller), subject)
	}
	if in.Status.Final() {
		last, _ := in.Ending()
		v.ended = append(v.ended, ending{subject: subject, revision: e.revision, at: earlier(last.At, time.Now())})
	}
	state := v.ordersOn(controlSubjectOf(subject)).state
	for _, watch := range v.watchers {
		watch(in, state)
	}
}

func (v *view) remove(subject string) {
	v.heavy -= int(v.threads[subject].heaviness)
	delete(v.threads, subject)
}

func heaviness(in *intent.Intent) int {
	if weight := in.Weight(); weight > lightWeight {
		return weight
	}
	return 0
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func (v *view) count(caller party, subject string) {
	if v.open[caller] == nil {
		v.open[caller] = map[string]struct{}{}
	}
	v.open[caller][subject] = struct{}{}
}

func (v *view) uncount(caller party, subject string) {
	if delete(v.open[caller], subject); len(v.open[caller]) == 0 {
		delete(v.open, caller)
	}
}

func (v *view) get(subject string) viewed {
	v.mu.Lock()
	s := v.threads[subject]
	v.mu.Unlock()
	return s.entry()
}

// reach returns once the view includes the record at seq.
func (v *view) reach(ctx context.Context, seq uint64, within time.Duration) error {
	v.mu.Lock()
	if v.seq >= seq {
		v.mu.Unlock()
		return nil
	}
	done := make(chan struct{})
	v.reaching = append(v.reaching, reach{seq: seq, done: done})
	v.mu.Unlock()
	select {
	case <-done:
		return nil
	case <-time.After(within):
		return ErrUnavailable
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// nextChange returns a channel that is closed by the subject's next record.
func (v *view) nextChange(subject string) (changed <-chan struct{}, release func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.changes[subject]
	if c == nil {
		c = &change{done: make(chan struct{})}
		v.changes[subject] = c
	}
	c.waiters++
	return c.done, func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		if c.waiters--; c.waiters == 0 && v.changes[subject] == c {
			delete(v.changes, subject)
		}
	}
}
