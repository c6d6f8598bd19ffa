// Package budgets keeps what limits calls: reservations and idempotency keys in LEDGER, and rates in RATES.
package budgets

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/ledger"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
)

// The subjects of LEDGER. Each record expires once no window can include it.
const (
	AccountSubjects = "nodgate.ledger.account."
	bindingSubjects = "nodgate.ledger.binding."
)

// AccountSubject hides an account's name, which is a plain hash of arguments.
func AccountSubject(chain *keys.Chain, account string) string {
	return AccountSubjects + chain.Name(account)
}

// Seal returns a record of an account as it is stored, since amounts are arguments too.
func Seal(chain *keys.Chain, subject string, plain []byte) []byte {
	return chain.LedgerBox().Seal(plain, []byte(subject))
}

// A Ledger is LEDGER, as a [ledger.Log].
type Ledger struct {
	Log     log.Log
	Chain   *keys.Chain
	Intents *intents.Store
	Logger  *slog.Logger
}

// Revision implements ledger.Log.
func (l Ledger) Revision(ctx context.Context, account string) (uint64, error) {
	return l.Log.End(ctx, AccountSubject(l.Chain, account))
}

// Read implements ledger.Log.
func (l Ledger) Read(ctx context.Context, account string, after, through uint64, each func(uint64, *ledger.Record) error) error {
	if after >= through {
		return nil
	}
	subject := AccountSubject(l.Chain, account)
	for stored, err := range log.All(ctx, l.Log, subject, after+1) {
		if err != nil || stored.Seq > through {
			return err
		}
		plain, _ := l.Chain.LedgerBox().Open(stored.Data, []byte(subject)) // Nothing does not decode.
		record, err := log.Decode[ledger.Record](plain)
		if err != nil {
			record = nil
		}
		if err := each(stored.Seq, record); err != nil {
			l.Logger.Error("a reservation in LEDGER cannot be read, so its budget refuses every call", "subject", subject, "seq", stored.Seq)
			return err
		}
		if stored.Seq == through {
			break
		}
	}
	return nil
}

// Append implements ledger.Log.
func (l Ledger) Append(ctx context.Context, account string, revision uint64, r ledger.Record, keep time.Duration) (uint64, error) {
	plain, err := log.Encode(r)
	if err != nil {
		return 0, err
	}
	subject := AccountSubject(l.Chain, account)
	seq, err := l.Log.Append(ctx, log.NewWrite(subject, revision, Seal(l.Chain, subject, plain)).Expiring(keep))
	if errors.Is(err, log.ErrConflict) {
		err = ledger.ErrStale
	}
	return seq, err
}

// Statuses implements ledger.Log.
func (l Ledger) Statuses(ctx context.Context, tenant string, ids []intent.ID) (map[intent.ID]intent.Status, error) {
	return l.Intents.Statuses(ctx, tenant, ids)
}

// AnyReservation reports whether anything counts against any budget or business key.
func AnyReservation(ctx context.Context, ledgerLog log.Log) (bool, error) {
	record, err := ledgerLog.Next(ctx, AccountSubjects+"*", 1)
	return record != nil, err
}

// Bindings tie idempotency keys to the calls that they were first used for.
type Bindings struct{ Log log.Log }

// Bound returns the key that a name is tied to, or "".
func (b Bindings) Bound(ctx context.Context, name intent.Key) (intent.Key, error) {
	bound, _, err := log.Get[intent.Key](ctx, b.Log, bindingSubjects+string(name))
	if bound == nil {
		return "", err
	}
	return *bound, nil
}

// Bind ties a name to a key for a time, unless it is tied already, and returns the key that it is tied to.
func (b Bindings) Bind(ctx context.Context, name, key intent.Key, ttl time.Duration) (intent.Key, error) {
	for {
		if _, err := log.PutFor(ctx, b.Log, bindingSubjects+string(name), 0, key, ttl); !errors.Is(err, log.ErrConflict) {
			return key, err
		}
		if bound, err := b.Bound(ctx, name); bound != "" || err != nil {
			return bound, err
		}
	}
}
