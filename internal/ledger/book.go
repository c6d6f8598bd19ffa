package ledger

import (
	"cmp"
	"context"
	"errors"
	"math/big"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	accountsInMemory = 4096
	// lookupsAtOnce is how many intents are looked up between two chances to stop.
	lookupsAtOnce = 16384
)

// ErrStale means that another process appended first, and that this append did not happen.
var ErrStale = errors.New("the account has moved on")

var errUnreadable = intent.Refuse(intent.CodeOverBudget,
	"A stored reservation for this call's budget or business key cannot be read, so nobody knows what is left. Tell an administrator.")

// A Log stores the records of accounts, whose names mean nothing to it.
type Log interface {
	// Revision returns the sequence of the account's newest record, or zero. It sees every append that was acknowledged.
	Revision(ctx context.Context, account string) (uint64, error)
	// Read hands over, in order, the account's records after one sequence and up to another, until each fails.
	// A record that cannot be decoded is nil.
	Read(ctx context.Context, account string, after, through uint64, each func(seq uint64, r *Record) error) error
	// Append stores a record durably for at least keep, or returns ErrStale if the account is not at that revision.
	Append(ctx context.Context, account string, revision uint64, r Record, keep time.Duration) (uint64, error)
	// Statuses returns how intents stand. It may leave out open ones, and calls one that it cannot find succeeded.
	Statuses(ctx context.Context, tenant string, ids []intent.ID) (map[intent.ID]intent.Status, error)
}

// A Record is one entry, or a batch of them under an entry that has their total and no intent.
type Record struct {
	Entry
	Batch []Entry `json:"batch,omitempty"`
}

func newRecord(entries []Entry) Record {
	if len(entries) == 1 {
		return Record{Entry: entries[0]}
	}
	total := new(big.Rat)
	for _, e := range entries {
		total.Add(total, e.Amount)
	}
	return Record{Entry: Entry{Amount: total, At: entries[0].At}, Batch: entries}
}

// entries returns nil for a record that no process can have written.
func (r *Record) entries() []Entry {
	if r == nil {
		return nil
	}
	entries := r.Batch
	if len(entries) == 0 {
		entries = []Entry{r.Entry}
	}
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Amount == nil || e.Amount.Sign() < 0 || e.At.IsZero() }) {
		return nil
	}
	return entries
}

// A Book checks and reserves charges, exactly, however many processes share its Log.
//
// Nothing has to undo a reservation: an entry stops counting when its intent is
// found to have ended without effect, so no crash can leak one.
type Book struct {
	log      Log
	accounts *lru.Cache[string, *account]
}

// An account is what this process has read of one, and the reservations that wait for it.
type account struct {
	name string
	// reading and settling let one caller do that work for all. Neither keeps anybody from the sums.
	reading, settling sync.Mutex
	queue             Queue[*reservation]

	// mu is never held across I/O.
	mu sync.Mutex
	Account
	// read is the sequence of the last record added.
	read uint64
}

// A reservation is a charge on its way into the next record.
type reservation struct {
	Charge
	id intent.ID
	// earlier is what the charge's earlier accounts hold, by window.
	earlier map[time.Duration]*big.Rat
	err     error
}

// NewBook returns a Book that has read nothing yet.
func NewBook(log Log) *Book {
	accounts, _ := lru.New[string, *account](accountsInMemory) // It fails only for a size below one.
	return &Book{log: log, accounts: accounts}
}

func (b *Book) account(name string) *account {
	a, known := b.accounts.Get(name)
	if known {
		return a
	}
	a = &account{name: name}
	other, _, _ := b.accounts.PeekOrAdd(name, a)
	return cmp.Or(other, a)
}

// Afford returns the refusal of a charge that would not fit now. It reserves nothing.
func (b *Book) Afford(ctx context.Context, tenant string, charges []Charge) error {
	return b.Reserve(ctx, intent.Ref{Tenant: tenant}, charges)
}

// Reserve takes each charge for an intent, once however often it is asked, or returns a refusal.
func (b *Book) Reserve(ctx context.Context, ref intent.Ref, charges []Charge) error {
	for _, charge := range charges {
		err := b.try(ctx, ref.ID, charge)
		if intent.AsRefusal(err) != nil && !errors.Is(err, errUnreadable) {
			// Only a full account is worth the search for entries that no longer count.
			for _, name := range append([]string{charge.Account}, charge.Earlier...) {
				if err := b.settle(ctx, ref.Tenant, b.account(name)); err != nil {
					return err
				}
			}
			err = b.try(ctx, ref.ID, charge)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// try goes by the sums as they stand. Without an ID it only checks.
func (b *Book) try(ctx context.Context, id intent.ID, charge Charge) error {
	r := &reservation{Charge: charge, id: id, earlier: map[time.Duration]*big.Rat{}}
	for _, limit := range charge.Limits {
		r.earlier[limit.Per] = new(big.Rat)
	}
	for _, name := range charge.Earlier {
		a := b.account(name)
		if _, err := b.catchUp(ctx, a); err != nil || a.countEarlier(r) {
			return err
		}
	}
	a := b.account(charge.Account)
	if id != "" {
		err := a.queue.Do(r, func(batch []*reservation) error { return b.commit(context.WithoutCancel(ctx), a, batch) })
		return cmp.Or(err, r.err)
	}
	// A check authorizes nothing, and an account that this process is writing to is as good as read.
	if !a.queue.Busy() {
		if _, err := b.catchUp(ctx, a); err != nil {
			return err
		}
	}
	a.judge([]*reservation{r})
	return r.err
}

// countEarlier adds the account's sums to the reservation, and reports whether its intent has an entry here already.
func (a *account) countEarlier(r *reservation) (held bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for per, sum := range r.earlier {
		sum.Add(sum, a.Spent(per, time.Now()))
	}
	return r.id != "" && a.Holds(r.id)
}

// commit appends the reservations that fit. It begins with what this process has read, since the append
// fails unless they were judged on the whole account. Where none fits, only a read can show that.
func (b *Book) commit(ctx context.Context, a *account, batch []*reservation) (err error) {
	for revision, current := a.position(), false; ; current = true {
		if entries, keep := a.judge(batch); len(entries) > 0 {
			seq, err := b.log.Append(ctx, a.name, revision, newRecord(entries), keep)
			if err == nil {
				a.add(seq, entries)
			}
			if !errors.Is(err, ErrStale) {
				return err
			}
		} else if current {
			return nil
		}
		if revision, err = b.catchUp(ctx, a); err != nil {
			return err
		}
	}
}

// judge gives each reservation its verdict, in turn. It returns the entries of those that fit, and how long they matter.
func (a *account) judge(batch []*reservation) (entries []Entry, keep time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, taken := time.Now(), new(big.Rat)
	for _, r := range batch {
		r.err, keep = nil, max(keep, r.Window())
		if r.id != "" && a.Holds(r.id) || slices.ContainsFunc(entries, func(e Entry) bool { return e.Intent == r.id }) {
			continue
		}
		if refusal := r.Exceeded(func(per time.Duration) *big.Rat {
			sum := a.Spent(per, now)
			return sum.Add(sum, taken).Add(sum, r.earlier[per])
		}); refusal != nil {
			r.err = refusal
			continue
		}
		taken.Add(taken, r.Amount)
		entries = append(entries, Entry{Intent: r.id, Amount: r.Amount, At: now})
	}
	a.Forget(keep, now)
	return entries, keep
}

// add takes in a record once, whether its writer or a reader comes first.
func (a *account) add(seq uint64, entries []Entry) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if seq > a.read {
		a.read = seq
		for _, e := range entries {
			a.Add(e)
		}
	}
}

func (a *account) position() uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.read
}

// catchUp returns a revision up to which the account has been read. It does
// not pass a record that it cannot read, and so refuses until that has expired.
func (b *Book) catchUp(ctx context.Context, a *account) (revision uint64, err error) {
	if revision, err = b.log.Revision(ctx, a.name); err != nil || revision <= a.position() {
		return revision, err
	}
	a.reading.Lock()
	defer a.reading.Unlock()
	return revision, b.log.Read(ctx, a.name, a.position(), revision, func(seq uint64, r *Record) error {
		entries := r.entries()
		if entries == nil {
			return errUnreadable
		}
		a.add(seq, entries)
		return nil
	})
}

// settle releases the entries of intents that had no effect. Charges that fit do not wait for it.
func (b *Book) settle(ctx context.Context, tenant string, a *account) error {
	a.settling.Lock()
	defer a.settling.Unlock()
	a.mu.Lock()
	unsettled := a.Unsettled()
	a.mu.Unlock()
	for ids := range slices.Chunk(unsettled, lookupsAtOnce) {
		statuses, err := b.log.Statuses(ctx, tenant, ids)
		if err != nil {
			return err
		}
		a.mu.Lock()
		for id, status := range statuses {
			a.Settle(id, status)
		}
		a.mu.Unlock()
	}
	return nil
}
