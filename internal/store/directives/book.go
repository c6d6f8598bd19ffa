// Package directives keeps the signed directives in INTENTS: halts, revocations, grants and the like.
package directives

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A Book is every tenant's directives, folded. It has no follower of its own: each view of the log shows it what passes.
type Book struct {
	log  log.Log
	ring *keys.Ring
	// vouched holds the decision keys that are trusted because a later one says so.
	vouched  map[string]bool
	keys     atomic.Pointer[control.Keys]
	progress log.Progress

	// applying keeps directives in turn. applied is the last one's sequence.
	applying sync.Mutex
	applied  uint64

	mu      sync.RWMutex
	tenants map[string]tenantState
	// logger is nil until the book is open, so that gaps which were resumed long ago are not reported.
	logger *slog.Logger
}

// tenantState is one subject, folded.
type tenantState struct {
	// tenant is empty until one of its directives could be read.
	tenant string
	state  control.State
}

// Open reads all directives. reached holds the numbers that each subject is known to have come to, as [Book.Numbers] returned them.
func Open(ctx context.Context, intentsLog log.Log, ring *keys.Ring, reached map[string]uint64, logger *slog.Logger) (*Book, error) {
	first, vouched, err := traceBack(ctx, intentsLog, ring.Recorded())
	b := &Book{log: intentsLog, ring: ring, vouched: vouched, tenants: map[string]tenantState{}}
	if b.keys.Store(new(control.NewKeys(first))); err == nil {
		err = b.Load(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the directives: %w", err)
	}
	for subject, number := range reached {
		b.change(subject, func(o *tenantState) { o.state = o.state.Reached(number, time.Now().UTC()) })
	}
	b.logger = logger
	for subject := range b.tenants {
		b.logGaps(subject, control.State{})
	}
	return b, nil
}

// Load reads the directives that no view has shown yet.
func (b *Book) Load(ctx context.Context) error {
	for record, err := range log.All(ctx, b.log, Filter, b.progress.Seq()+1) {
		if err != nil {
			return err
		}
		b.See(ctx, &record)
	}
	return nil
}

// See takes a record from somebody who has shown the book, or knows it to have, every directive before that one.
func (b *Book) See(ctx context.Context, record *log.Record) {
	if Holds(record) {
		b.apply(ctx, record)
	}
	b.progress.Raise(record.Seq)
}

func (b *Book) apply(ctx context.Context, record *log.Record) {
	b.applying.Lock()
	defer b.applying.Unlock()
	if record.Seq <= b.applied {
		return
	}
	b.applied = record.Seq
	switch e, err := b.Verify(record); {
	case errors.Is(err, ErrRetiredKey):
	case err != nil:
		b.change(record.Subject, func(o *tenantState) { o.state = o.state.Unreadable(time.Now().UTC()) })
	default:
		e = withText(ctx, record, e, b.ring.Chain)
		if record.Subject == everyTenant && !b.Known("").Replays(e) {
			b.keys.Store(new(b.Keys().With(e)))
		}
		b.change(record.Subject, func(o *tenantState) { o.tenant, o.state = e.By.Tenant, o.state.Apply(e) })
	}
}

// Last returns the sequence of the last directive in the book.
func (b *Book) Last() uint64 {
	b.applying.Lock()
	defer b.applying.Unlock()
	return b.applied
}

// change changes one subject's state, and passes on to the tenants what is for all of them.
func (b *Book) change(subject string, change func(*tenantState)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := b.on(subject)
	before := o.state
	change(&o)
	b.tenants[subject] = o
	if b.logGaps(subject, before); subject != everyTenant {
		return
	}
	for other, theirs := range b.tenants {
		if other != everyTenant {
			theirs.state = theirs.state.Inherit(before, o.state)
			b.tenants[other] = theirs
		}
	}
}

// on starts a tenant that has given no directive with the halts of every tenant.
func (b *Book) on(subject string) tenantState {
	if o, ok := b.tenants[subject]; ok {
		return o
	}
	if subject == everyTenant {
		return tenantState{state: control.EveryTenant()}
	}
	return tenantState{state: control.State{}.Inherit(control.EveryTenant(), b.tenants[everyTenant].state)}
}

func (b *Book) logGaps(subject string, before control.State) {
	if b.logger == nil {
		return
	}
	o := b.tenants[subject]
	for _, gap := range o.state.Gaps() {
		if !slices.Contains(before.Halts, gap) {
			b.logger.Error("calls are halted, because directives are missing", "tenant", o.tenant, "subject", subject, "halt", gap.ID, "reason", gap.Reason)
		}
	}
}

// Known returns a tenant's directives as this process knows them, which can be a moment behind.
func (b *Book) Known(tenant string) control.State {
	subject := Subject(tenant)
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.on(subject).state
}

// Current returns a tenant's directives with every one that was acknowledged before the call. It needs a view
// to be open. Pass the sequence of a write just made, and a deposed leader cannot hide a directive either.
func (b *Book) Current(ctx context.Context, tenant string, written uint64) (control.State, error) {
	end, err := b.log.End(ctx, Filter) // An operator's halt is not on the tenant's own subject.
	if err == nil {
		err = b.progress.Reach(ctx, max(end, written))
	}
	return b.Known(tenant), err
}

// Refusal returns what check says of a tenant's directives. It reads the log only before it refuses, so that a halt which has just been lifted stops no call.
func (b *Book) Refusal(ctx context.Context, tenant string, check func(control.State) *intent.Refusal) *intent.Refusal {
	if check(b.Known(tenant)) == nil {
		return nil
	}
	state, _ := b.Current(ctx, tenant, 0) // If the log cannot be read, this is what was known.
	return check(state)
}

// Keys returns the history of the gateway's keys as this process knows it.
func (b *Book) Keys() control.Keys { return *b.keys.Load() }

// KeysAt returns a history that reaches at least to a record. It needs a view to be open.
func (b *Book) KeysAt(ctx context.Context, seq uint64) (control.Keys, error) {
	err := b.progress.Reach(ctx, seq)
	return b.Keys(), err
}

// HaltedTools returns the names that a halt of any tenant has.
func (b *Book) HaltedTools() (names []string) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, o := range b.tenants {
		for _, halt := range o.state.Halts {
			names = append(names, halt.Tool)
		}
	}
	return names
}

// Tenants returns those that have given a directive.
func (b *Book) Tenants() map[string]bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	tenants := map[string]bool{}
	for _, o := range b.tenants {
		tenants[o.tenant] = true
	}
	return tenants
}

// Numbers returns that of the last directive on each subject.
func (b *Book) Numbers() map[string]uint64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	numbers := map[string]uint64{}
	for subject, o := range b.tenants {
		numbers[subject] = o.state.Number
	}
	return numbers
}

// A Step returns the directive that should follow a tenant's, or nil for none. It is called again if another comes first.
type Step func(control.State) (*control.Event, error)

// Give signs and appends a directive. On return the book includes it. It waits for no view, so no load delays it.
func (b *Book) Give(ctx context.Context, tenant string, step Step) error {
	for {
		if again, err := b.tryGive(ctx, tenant, step); !again {
			return err
		}
	}
}

func (b *Book) tryGive(ctx context.Context, tenant string, step Step) (again bool, err error) {
	// The revision is the server's, since the last directive in the book may have been deleted.
	var revision uint64
	last, err := b.log.Last(ctx, Subject(tenant))
	if last != nil {
		revision = last.Seq
	}
	if err == nil {
		err = b.loadThrough(ctx, revision)
	}
	if err != nil {
		return false, err
	}
	state := b.Known(tenant)
	e, err := step(state)
	if e == nil || err != nil {
		// No append will show that the state was current, and a halt that seems to be in force may have been lifted.
		last, proofErr := b.log.LastProven(ctx, Subject(tenant))
		return last != nil && last.Seq > revision, cmp.Or(err, proofErr)
	}
	state.Stamp(e)
	signer, w, err := b.sign(e, revision)
	if err == nil {
		e.Seq, err = b.log.Append(ctx, w)
	}
	if err == nil {
		err = b.loadThrough(ctx, e.Seq)
	}
	// A key that was replaced just before the directive was stored has given none.
	return errors.Is(err, log.ErrConflict) || err == nil && !b.Keys().DecisionsUpTo(e.Seq)[0].Equal(signer), err
}

func (b *Book) sign(e *control.Event, after uint64) (signer ed25519.PublicKey, w log.Write, err error) {
	if signer = b.Keys().Decision(); e.Rotation != nil && e.Rotation.Public != nil {
		if signer = e.Rotation.Public; !b.Keys().Succeeds(e.Rotation) || !b.ring.Trusts(signer) {
			return nil, w, errors.New("another rotation of the decision key came first, or the new key's public half is not here")
		}
	}
	key, err := b.ring.Signer(signer)
	if err == nil {
		w, err = Encode(e, after, key, b.ring.Chain)
	}
	return signer, w, err
}

func (b *Book) loadThrough(ctx context.Context, seq uint64) error {
	if b.progress.Seq() >= seq {
		return nil
	}
	if err := b.Load(ctx); err != nil {
		return err
	}
	return b.progress.Reach(ctx, seq) // It waits only if a deposed leader has answered.
}
