package store

import (
	"context"
	"errors"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/ledger"
)

// The subjects of LEDGER. Each message expires once no window can include it.
const (
	accountSubjects = "nodgate.ledger.account."
	bindingSubjects = "nodgate.ledger.binding."
)

// An account is what this process has read of one subject.
type account struct {
	sync.Mutex
	ledger.Account
	// read is the last sequence added.
	read uint64
}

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
	return x.Charge(ctx, intent.Ref{Tenant: tenant}, charges)
}

// Charge reserves each charge for an intent, once however often it is asked,
// or returns a refusal. Nothing has to undo it: an entry stops counting when
// its intent is found to have ended without effect, so no crash can leak one.
func (x *Intents) Charge(ctx context.Context, ref intent.Ref, charges []ledger.Charge) error {
	for _, charge := range charges {
		if err := x.charge(ctx, ref, charge); err != nil {
			return err
		}
	}
	return nil
}

func (x *Intents) charge(ctx context.Context, ref intent.Ref, charge ledger.Charge) error {
	subject := accountSubjects + charge.Account
	a := x.accounts.use(subject)
	a.Lock()
	defer a.Unlock()
	for {
		revision, err := x.readAccount(ctx, subject, a)
		if err != nil || a.Holds(ref.ID) {
			return err
		}
		if a.Exceeded(charge, time.Now()) != nil {
			if err := x.settle(ctx, ref.Tenant, a); err != nil {
				return err
			}
			if refusal := a.Exceeded(charge, time.Now()); refusal != nil {
				return refusal
			}
		}
		if ref.ID == "" {
			return nil
		}
		entry := ledger.Entry{Intent: ref.ID, Amount: charge.Amount, At: time.Now()}
		seq, err := put(ctx, x.Store, ledgerStream, subject, revision, entry, charge.Window())
		if err == nil {
			a.Add(entry)
			a.read = seq
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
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

// readAccount catches up, and returns the subject's revision, which is zero again once all has expired.
func (s *Store) readAccount(ctx context.Context, subject string, a *account) (uint64, error) {
	last, err := s.last(ctx, ledgerStream, subject)
	if last == nil {
		return 0, err
	}
	for a.read < last.seq {
		msg, err := s.next(ctx, ledgerStream, subject, a.read+1)
		if msg == nil {
			return 0, err
		}
		entry, err := decode[ledger.Entry](msg.data)
		if err == nil && entry.Amount != nil && entry.Amount.Sign() >= 0 {
			a.Add(*entry)
		} else {
			s.log.Error("skipping a record that cannot be read", "stream", ledgerStream, "seq", msg.seq)
		}
		a.read = msg.seq
	}
	return max(a.read, last.seq), nil
}

// settle finds out which entries belong to intents that had no effect. Each is looked up until it is final.
func (x *Intents) settle(ctx context.Context, tenant string, a *account) error {
	if err := x.catchUp(ctx); err != nil {
		return err
	}
	for _, text := range a.Unsettled() {
		id, ok := intent.ParseID(string(text))
		if !ok {
			continue
		}
		ref := intent.Ref{Tenant: tenant, ID: id}
		in, err := x.Peek(ref), error(nil)
		if in == nil {
			in, err = x.Get(ctx, ref)
		}
		switch {
		case errors.Is(err, intent.ErrNotFound):
			a.Settle(id, intent.Succeeded) // It was purged, so assume the worst.
		case err != nil:
			return err
		default:
			a.Settle(id, in.Status)
		}
	}
	return nil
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
