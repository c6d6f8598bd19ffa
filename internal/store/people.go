package store

import (
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
)

const (
	peopleSubjects = metaSubjects + "people." // tenant token, hash of a subject or an alias
	// maxKnown is how many sightings a process remembers having stored. Any other costs a read.
	maxKnown = 100_000
	// maxUnstored bounds the sightings that wait. One that finds no room is stored at the person's next request.
	maxUnstored = 10_000
	// maxMetaKeys is where the list stops growing. It leaves room for 100,000 people who each have an alias.
	maxMetaKeys = 250_000
)

var errPeopleFull = errors.New("the list is full, so orders for new people have to give their exact subjects")

func peopleOf(tenant string) string { return peopleSubjects + tenantToken(tenant) + "." }

func personSubject(tenant, subject string) string {
	return peopleOf(tenant) + intent.Hash("person", tenant, subject)[:32]
}

func (s *Store) encodePerson(p people.Person) ([]byte, error) { return encode(p) }

// decodePerson returns nobody for a record that cannot be read. Their next sighting writes over it.
func (s *Store) decodePerson(data []byte) people.Person {
	p, err := decode[people.Person](data)
	if err != nil {
		return people.Person{}
	}
	return *p
}

// People is the list of the principals that have been seen. It is not signed, so it is never authority.
type People struct {
	store *Store
	seed  maphash.Seed
	known *lru.Cache[uint64, struct{}]
	queue chan uint64

	mu       sync.Mutex
	unstored map[uint64]people.Person
}

// NewPeople returns the list. Sightings are stored only while Run runs.
func (s *Store) NewPeople() *People {
	known, _ := lru.New[uint64, struct{}](maxKnown) // It fails only for a size below one.
	return &People{store: s, seed: maphash.MakeSeed(), known: known, queue: make(chan uint64, maxUnstored), unstored: map[uint64]people.Person{}}
}

// Saw notes a principal, and the other names in its token. It never waits for the store.
func (l *People) Saw(p intent.Principal, names ...string) {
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
func (l *People) Run(ctx context.Context) {
	writing, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	for failing := false; writing.Err() == nil; {
		select {
		case sighting := <-l.queue:
			err := l.keep(writing, sighting)
			if err != nil && !failing && ctx.Err() == nil {
				l.store.log.Warn("adding to the list of the people seen", "error", err)
			}
			failing = err != nil
		case <-ctx.Done():
			if len(l.queue) == 0 || !l.store.Connected() {
				return
			}
		}
	}
}

func (l *People) keep(ctx context.Context, sighting uint64) error {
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
	if delete(l.unstored, sighting); err != nil && !errors.Is(err, errPeopleFull) {
		l.known.Remove(sighting)
	}
	return err
}

// merge writes only if the sighting adds to what is stored under the subject.
func (l *People) merge(ctx context.Context, subject string, seen people.Person) error {
	for {
		stored, revision, err := l.read(ctx, seen.Tenant, subject)
		next, changed := stored.With(seen)
		if err != nil || !changed {
			return err
		}
		if revision == 0 {
			meta, err := l.store.js.Stream(ctx, metaStream)
			if err != nil {
				return err
			} else if meta.CachedInfo().State.NumSubjects >= maxMetaKeys {
				return errPeopleFull
			}
		}
		data, err := l.store.encodePerson(next)
		if err == nil {
			_, err = l.store.write(ctx, newWrite(metaStream, personSubject(seen.Tenant, subject), revision, data))
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
}

func (l *People) read(ctx context.Context, tenant, subject string) (people.Person, uint64, error) {
	msg, err := l.store.last(ctx, metaStream, personSubject(tenant, subject))
	if msg == nil {
		return people.Person{}, 0, err
	}
	return l.store.decodePerson(msg.data), msg.seq, nil
}

// waiting returns this process's sightings that may not be stored yet. Call it before reading, so that none falls between.
func (l *People) waiting(tenant string) []people.Person {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(l.unstored)), func(p people.Person) bool { return p.Tenant != tenant })
}

// Get returns the person with exactly this subject or alias, if there is one.
func (l *People) Get(ctx context.Context, tenant, subject string) (p people.Person, found bool, err error) {
	waiting := l.waiting(tenant)
	p, _, err = l.read(ctx, tenant, subject)
	for _, seen := range waiting {
		if seen.Principal().Named(subject) {
			p, _ = p.With(seen)
		}
	}
	return p, p.Principal().Named(subject), err
}

// Each shows the tenant's people who were stored after a position, and returns the next position. It can show one several times.
func (l *People) Each(ctx context.Context, tenant string, after uint64, show func(people.Person)) (uint64, error) {
	for _, p := range l.waiting(tenant) {
		show(p)
	}
	last, err := l.store.last(ctx, metaStream, peopleOf(tenant)+"*")
	if last == nil || last.seq <= after {
		return after, err
	}
	consumer, err := l.store.orderedConsumer(ctx, metaStream, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{peopleOf(tenant) + "*"}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		InactiveThreshold: 5 * time.Second,
	})
	if err != nil {
		return after, err
	}
	records, err := consumer.Messages(jetstream.PullMaxMessages(2048))
	if err != nil {
		return after, err
	}
	defer records.Stop()
	for after < last.seq {
		msg, err := records.Next(jetstream.NextContext(ctx))
		if err != nil {
			return after, err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return after, err
		}
		after = meta.Sequence.Stream
		if p := l.store.decodePerson(msg.Data()); p.Tenant == tenant {
			show(p)
		}
	}
	return after, nil
}
