// Package roster lists, in META, the principals that have been seen. It is sealed and not signed, so it is never authority.
package roster

import (
	"context"
	"errors"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/expirable"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	subjects = "$KV.META.people." // tenant token, hidden subject or alias
	// maxKnown is how many sightings a process remembers having stored. Any other costs a read.
	maxKnown = 100_000
	// maxUnstored bounds the sightings that wait. One that finds no room is stored at the person's next request.
	maxUnstored = 10_000
	// MaxMetaKeys is where the list stops growing. It leaves room for 100,000 people who each have an alias.
	MaxMetaKeys = 250_000
	// Lag is how long it can take until one process finds what another has seen.
	Lag = 250 * time.Millisecond
)

var errFull = errors.New("the list is full, so directives for new people have to give their exact subjects")

// Options are what a Roster needs.
type Options struct {
	Meta  log.Log
	Chain *keys.Chain
	// MetaKeys counts the subjects of META.
	MetaKeys func(context.Context) (uint64, error)
	Logger   *slog.Logger
}

// A Roster is safe for concurrent use, by any number of processes.
type Roster struct {
	Options
	seed  maphash.Seed
	known *lru.Cache[uint64, struct{}]
	// recent spares each of a busy approver's votes a read.
	recent *expirable.LRU[intent.Party, people.Person]
	queue  chan uint64

	mu       sync.Mutex
	unstored map[uint64]people.Person
}

// New returns the list. Sightings are stored only while Run runs.
func New(opts Options) *Roster {
	return &Roster{
		Options: opts, seed: maphash.MakeSeed(), known: log.NewCache[uint64, struct{}](maxKnown),
		recent: expirable.NewLRU[intent.Party, people.Person](1024, nil, Lag/2),
		queue:  make(chan uint64, maxUnstored), unstored: map[uint64]people.Person{},
	}
}

// Saw notes a principal, and the other names in its token. It never waits for the store.
func (l *Roster) Saw(p intent.Principal, names ...string) {
	sighting := maphash.Comparable(l.seed, [...]string{p.Tenant, p.Subject, p.Alias, p.Name})
	for _, name := range names {
		sighting = 31*sighting + maphash.String(l.seed, name)
	}
	if _, known := l.known.Get(sighting); known || people.CheckSubject(p.Subject) != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case l.queue <- sighting:
		l.unstored[sighting] = people.Of(p, names...)
		l.known.Add(sighting, struct{}{})
	default:
	}
}

// Run stores sightings until ctx ends, and then for a second more if some wait. A crash loses those, until their next request.
func (l *Roster) Run(ctx context.Context) {
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	for failing := false; writing.Err() == nil; {
		select {
		case sighting := <-l.queue:
			err := l.keep(writing, sighting)
			if err != nil && !failing && ctx.Err() == nil {
				l.Logger.Warn("adding to the list of the people seen", "error", err)
			}
			failing = err != nil
		case <-ctx.Done():
			if len(l.queue) == 0 {
				return
			}
		}
	}
}

func (l *Roster) keep(ctx context.Context, sighting uint64) error {
	l.mu.Lock()
	seen, waits := l.unstored[sighting]
	l.mu.Unlock()
	if !waits {
		return nil
	}
	err := l.merge(ctx, seen.Subject, seen)
	if err == nil && seen.Alias != "" {
		err = l.merge(ctx, seen.Alias, seen)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if delete(l.unstored, sighting); err != nil && !errors.Is(err, errFull) {
		l.known.Remove(sighting)
	}
	return err
}

// merge writes only if the sighting adds to what is stored under the name.
func (l *Roster) merge(ctx context.Context, name string, seen people.Person) error {
	who := intent.Party{Tenant: seen.Tenant, Subject: name}
	defer l.recent.Remove(who)
	for {
		stored, revision, err := l.read(ctx, who)
		next, changed := stored.With(seen)
		if err != nil || !changed {
			return err
		}
		if revision == 0 {
			if count, err := l.MetaKeys(ctx); err != nil {
				return err
			} else if count >= MaxMetaKeys {
				return errFull
			}
		}
		plain, err := log.Encode(next)
		if subject := l.subject(who); err == nil {
			_, err = l.Meta.Append(ctx, log.NewWrite(subject, revision, l.box().Seal(plain, []byte(subject))))
		}
		if !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

func (l *Roster) box() keys.Box { return l.Chain.Box("person", nil) }

func (l *Roster) subject(who intent.Party) string {
	return subjects + log.TenantToken(who.Tenant) + "." + l.Chain.Name(intent.Hash("person", who.Tenant, who.Subject))
}

func (l *Roster) read(ctx context.Context, who intent.Party) (people.Person, uint64, error) {
	record, err := l.Meta.Last(ctx, l.subject(who))
	if record == nil {
		return people.Person{}, 0, err
	}
	p, err := l.decode(ctx, record)
	return p, record.Seq, err
}

// decode returns nobody for a record that cannot be read. Their next sighting writes over it.
func (l *Roster) decode(ctx context.Context, record *log.Record) (people.Person, error) {
	plain, err := l.box().Open(ctx, record.Data, []byte(record.Subject))
	if err != nil && !errors.Is(err, keys.ErrUnopenable) {
		return people.Person{}, err
	}
	if p, err := log.Decode[people.Person](plain); err == nil {
		return *p, nil
	}
	return people.Person{}, nil
}

// waiting returns this process's sightings that may not be stored yet. Call it before reading, so that none falls between.
func (l *Roster) waiting(tenant string) []people.Person {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(l.unstored)), func(p people.Person) bool { return p.Tenant != tenant })
}

// Get returns the person with exactly this subject or alias, if there is one.
func (l *Roster) Get(ctx context.Context, tenant, subject string) (p people.Person, found bool, err error) {
	waiting, who := l.waiting(tenant), intent.Party{Tenant: tenant, Subject: subject}
	if p, found = l.recent.Get(who); !found {
		if p, _, err = l.read(ctx, who); err == nil && p.Subject != "" {
			l.recent.Add(who, p)
		}
	}
	for _, seen := range waiting {
		if seen.Principal().Named(subject) {
			p, _ = p.With(seen)
		}
	}
	return p, p.Principal().Named(subject), err
}

// Each shows the tenant's people who were stored after a position, and returns the next position. It can show one several times.
func (l *Roster) Each(ctx context.Context, tenant string, after uint64, show func(people.Person)) (uint64, error) {
	for _, p := range l.waiting(tenant) {
		show(p)
	}
	for record, err := range log.All(ctx, l.Meta, subjects+log.TenantToken(tenant)+".*", after+1) {
		var p people.Person
		if err == nil {
			p, err = l.decode(ctx, &record)
		}
		if err != nil {
			return after, err
		}
		if after = record.Seq; p.Tenant == tenant {
			show(p)
		}
	}
	return after, nil
}
