package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
)

// The subjects of LEDGER. Each message expires once no window can include it.
const (
	accountSubjects = "nodgate.ledger.account."
	bindingSubjects = "nodgate.ledger.binding."
)

const (
	// fewRecords are read one by one, which is cheaper than making a consumer.
	fewRecords = 32
	// subjectsPerRead is within the 1,024 that NATS answers for at once.
	subjectsPerRead = 512
)

// A cache remembers the most recently used values of a kind.
type cache[V any] struct{ *lru.Cache[string, *V] }

func newCache[V any]() cache[V] {
	c, _ := lru.New[string, *V](4096) // It fails only for a size below one.
	return cache[V]{c}
}

func (c cache[V]) use(key string) *V {
	if value, ok := c.Get(key); ok {
		return value
	}
	value := new(V)
	if earlier, raced, _ := c.PeekOrAdd(key, value); raced {
		return earlier
	}
	return value
}

// Afford returns the refusal of a charge that would not fit now. It reserves nothing.
func (x *Intents) Afford(ctx context.Context, tenant string, charges []ledger.Charge) error {
	return x.book.Afford(ctx, tenant, charges)
}

// Charge reserves each charge for an intent, once however often it is asked, or returns a refusal.
func (x *Intents) Charge(ctx context.Context, ref intent.Ref, charges []ledger.Charge) error {
	return x.book.Reserve(ctx, ref, charges)
}

// ledgerLog is LEDGER as a ledger.Log.
type ledgerLog struct{ *Intents }

func (l ledgerLog) Revision(ctx context.Context, account string) (uint64, error) {
	last, err := l.last(ctx, ledgerStream, accountSubjects+account)
	if last == nil {
		return 0, err
	}
	return last.seq, nil
}

func (l ledgerLog) Read(ctx context.Context, account string, after, through uint64, each func(uint64, *ledger.Record) error) (err error) {
	subject := accountSubjects + account
	take := func(seq uint64, data []byte) bool {
		record, unreadable := decode[ledger.Record](data)
		if unreadable != nil {
			record = nil
		}
		if after, err = seq, each(seq, record); err != nil {
			l.log.Error("a reservation cannot be read, so its budget refuses every call", "stream", ledgerStream, "subject", subject, "seq", seq)
		}
		return err == nil && after < through
	}
	for read := 1; err == nil && after < through; read++ {
		msg, failed := l.next(ctx, ledgerStream, subject, after+1)
		if msg == nil || msg.seq > through {
			return failed
		}
		if take(msg.seq, msg.data) && read == fewRecords {
			// What this leaves out, for whatever reason, the loop reads from the leader.
			if failed := l.consume(ctx, subject, after, take); failed != nil && ctx.Err() == nil {
				l.log.Warn("reading a budget one record at a time; check that this NATS user may make consumers of LEDGER", "error", failed)
			}
		}
	}
	return err
}

// consume hands over an account's records after a sequence, for as long as take wants more and there are any.
func (l ledgerLog) consume(ctx context.Context, subject string, after uint64, take func(seq uint64, data []byte) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(attemptTimeout, cancel)
	defer stalled.Stop()
	consumer, err := l.orderedConsumer(ctx, ledgerStream, jetstream.OrderedConsumerConfig{
		FilterSubjects: []string{subject}, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		InactiveThreshold: 5 * time.Second, MaxResetAttempts: 1,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer messages.Stop()
	for {
		stalled.Reset(attemptTimeout)
		msg, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil || !take(meta.Sequence.Stream, msg.Data()) || meta.NumPending == 0 {
			return err
		}
	}
}

func (l ledgerLog) Append(ctx context.Context, account string, revision uint64, r ledger.Record, keep time.Duration) (uint64, error) {
	seq, err := put(ctx, l.Store, ledgerStream, accountSubjects+account, revision, r, keep)
	if errors.Is(err, ErrConflict) {
		err = ledger.ErrStale
	}
	return seq, err
}

func (l ledgerLog) Statuses(ctx context.Context, tenant string, ids []intent.ID) (map[intent.ID]intent.Status, error) {
	if err := l.catchUp(ctx); err != nil {
		return nil, err
	}
	statuses, wanted := make(map[intent.ID]intent.Status, len(ids)), map[string][]intent.ID{}
	for _, id := range ids {
		if _, valid := intent.ParseID(string(id)); !valid {
			statuses[id] = intent.Succeeded
		} else if in := l.Peek(intent.Ref{Tenant: tenant, ID: id}); in != nil {
			statuses[id] = in.Status
		} else {
			subject := intentSubject(tenant, id.Key())
			wanted[subject] = append(wanted[subject], id)
		}
	}
	for subjects := range slices.Chunk(slices.Collect(maps.Keys(wanted)), subjectsPerRead) {
		l.findEffects(ctx, subjects, statuses)
	}
	for subject, ids := range wanted {
		ids = slices.DeleteFunc(ids, func(id intent.ID) bool { return statuses[id] != "" })
		if err := l.findStatuses(ctx, subject, ids, statuses); err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// findEffects notes the intents whose effect is the last thing on their subject, as most are. It only
// saves reads: an effect frees nothing, so a stale answer or none at all does no harm.
func (l ledgerLog) findEffects(ctx context.Context, subjects []string, statuses map[intent.ID]intent.Status) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	batch, err := jetstreamext.GetLastMsgsFor(ctx, l.js, intentsStream, subjects)
	if err != nil {
		return
	}
	for raw, err := range batch {
		if err != nil {
			return
		}
		if event := l.parse(&message{subject: raw.Subject, seq: raw.Sequence, data: raw.Data}).Event; event != nil && event.Status.MayHaveHadEffect() {
			statuses[event.About.Intent] = event.Status
		}
	}
}

// findStatuses reads one subject, once, for the intents on it.
func (l ledgerLog) findStatuses(ctx context.Context, subject string, ids []intent.ID, statuses map[intent.ID]intent.Status) error {
	if len(ids) == 0 {
		return nil
	}
	found := map[intent.ID]*intent.Intent{}
	for t := (thread{}); ; {
		msg, err := l.next(ctx, intentsStream, subject, t.revision+1)
		if err != nil {
			return err
		} else if msg == nil {
			break
		}
		record := l.parse(msg)
		if t = t.after(record); t.intent != nil {
			found[t.intent.ID] = t.intent
		}
		// An errored intent can be resolved after an identical call has followed it.
		if e := record.Event; e != nil {
			if in := found[e.About.Intent]; in != nil && in != t.intent && in.Status == intent.Errored {
				if resolved, err := in.Apply(e); err == nil {
					found[in.ID] = resolved
				}
			}
		}
	}
	for _, id := range ids {
		statuses[id] = intent.Succeeded // Unless it is found, it was purged, so assume the worst.
		if in := found[id]; in != nil {
			statuses[id] = in.Status
		}
	}
	return nil
}

// put writes a value that is kept for somewhat more than ttl.
func put[T any](ctx context.Context, s *Store, stream, subject string, after uint64, value T, ttl time.Duration) (uint64, error) {
	data, err := encode(value)
	if err != nil {
		return 0, err
	}
	w := newWrite(stream, subject, after, data)
	w.msg.Header.Set(jetstream.MsgTTLHeader, (ttl + ttl/10 + time.Minute).Round(time.Second).String())
	return s.write(ctx, w)
}

// Bind ties a name to a key for a time, unless it is tied already, and returns the key that it is tied to.
func (s *Store) Bind(ctx context.Context, name, key intent.Key, ttl time.Duration) (intent.Key, error) {
	subject := bindingSubjects + string(name)
	for {
		msg, err := s.last(ctx, ledgerStream, subject)
		if msg != nil {
			bound, err := decode[intent.Key](msg.data)
			return *bound, err
		}
		if err == nil {
			_, err = put(ctx, s, ledgerStream, subject, 0, key, ttl)
		}
		if !errors.Is(err, ErrConflict) {
			return key, err
		}
	}
}
