// Package ledger keeps the sums that budgets and uniqueness are checked against. It does no I/O.
package ledger

import (
	"math/big"
	"sort"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Charge is what one call would add to one account.
type Charge struct {
	// Account is a hash of the tenant, the tool, and what is counted for whom.
	Account string
	Amount  *big.Rat
	Limits  []Limit
}

// A Limit caps an account's sum over a sliding window.
type Limit struct {
	Max     int64
	Per     time.Duration
	Refusal *intent.Refusal
}

// Window is how long the charge matters.
func (c Charge) Window() (longest time.Duration) {
	for _, limit := range c.Limits {
		longest = max(longest, limit.Per)
	}
	return longest
}

// An Entry is a charge that has been reserved.
type Entry struct {
	Intent intent.ID `json:"intent"`
	Amount *big.Rat  `json:"amount"`
	At     time.Time `json:"at"`
}

// An Account is the entries of one key, oldest first. Each counts until it
// leaves the window, or its intent turns out to have had no effect.
type Account struct {
	lines []line
	// unsettled holds the entries whose intents are not known to be final.
	unsettled map[intent.ID]Entry
	released  []Entry
}

type line struct {
	Entry
	// before is the sum of all earlier entries.
	before *big.Rat
}

// Add appends an entry.
func (a *Account) Add(e Entry) {
	before := new(big.Rat)
	if n := len(a.lines); n > 0 {
		last := a.lines[n-1]
		before.Add(last.before, last.Amount)
		if e.At.Before(last.At) {
			e.At = last.At // Clocks differ a little, and searching needs order.
		}
	}
	a.lines = append(a.lines, line{Entry: e, before: before})
	if a.unsettled == nil {
		a.unsettled = map[intent.ID]Entry{}
	}
	a.unsettled[e.Intent] = e
}

// Holds reports whether an intent that is under way has an entry.
func (a *Account) Holds(id intent.ID) bool {
	_, ok := a.unsettled[id]
	return ok
}

// Unsettled lists the intents whose entries might yet be released.
func (a *Account) Unsettled() []intent.ID {
	ids := make([]intent.ID, 0, len(a.unsettled))
	for id := range a.unsettled {
		ids = append(ids, id)
	}
	return ids
}

// Settle takes note of an intent's status, and releases its entry if nothing happened.
func (a *Account) Settle(id intent.ID, status intent.Status) {
	if entry, ok := a.unsettled[id]; ok && status.Settled() {
		delete(a.unsettled, id)
		if !status.MayHaveHadEffect() {
			a.released = append(a.released, entry)
		}
	}
}

// Exceeded returns the refusal of the first limit that the charge would pass, or nil.
func (a *Account) Exceeded(c Charge, now time.Time) *intent.Refusal {
	a.forget(now.Add(-c.Window()))
	for _, limit := range c.Limits {
		sum := a.sumAfter(now.Add(-limit.Per))
		if sum.Add(sum, c.Amount).Cmp(new(big.Rat).SetInt64(limit.Max)) > 0 {
			return limit.Refusal
		}
	}
	return nil
}

func (a *Account) firstAfter(t time.Time) int {
	return sort.Search(len(a.lines), func(i int) bool { return a.lines[i].At.After(t) })
}

func (a *Account) sumAfter(t time.Time) *big.Rat {
	sum, first := new(big.Rat), a.firstAfter(t)
	if first == len(a.lines) {
		return sum
	}
	last := a.lines[len(a.lines)-1]
	sum.Add(last.before, last.Amount).Sub(sum, a.lines[first].before)
	for _, entry := range a.released {
		if entry.At.After(t) {
			sum.Sub(sum, entry.Amount)
		}
	}
	return sum
}

func (a *Account) forget(through time.Time) {
	first := a.firstAfter(through)
	if first == 0 {
		return
	}
	for _, old := range a.lines[:first] {
		if !a.unsettled[old.Intent].At.After(through) {
			delete(a.unsettled, old.Intent)
		}
	}
	a.lines = a.lines[first:]
	kept := a.released[:0]
	for _, entry := range a.released {
		if entry.At.After(through) {
			kept = append(kept, entry)
		}
	}
	a.released = kept
}
