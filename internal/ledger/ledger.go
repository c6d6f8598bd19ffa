// Package ledger keeps the sums that budgets and uniqueness are checked against. Its only I/O is through a Log.
package ledger

import (
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Charge is what one call would add to one account.
type Charge struct {
	// Account is a hash of the tenant, the tool, and what is counted for whom.
	Account string
	// Earlier lists other accounts whose entries count against the limits, and to which nothing is added.
	Earlier []string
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

// Exceeded returns the refusal of the first limit that the charge would pass, or nil.
// spent returns a new number: what a window holds already.
func (c Charge) Exceeded(spent func(per time.Duration) *big.Rat) *intent.Refusal {
	for _, limit := range c.Limits {
		if sum := spent(limit.Per); sum.Add(sum, c.Amount).Cmp(new(big.Rat).SetInt64(limit.Max)) > 0 {
			return limit.Refusal
		}
	}
	return nil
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
	// lines are the entries from number forgotten on. One that was released has no Amount.
	lines     []Entry
	forgotten int
	// unsettled holds the numbers of the entries that might yet be released.
	unsettled map[intent.ID]int
	windows   map[time.Duration]*window
}

// A window is the running sum of the entries from number first on.
type window struct {
	first int
	sum   big.Rat
}

// Add appends an entry.
func (a *Account) Add(e Entry) {
	if n := len(a.lines); n > 0 && e.At.Before(a.lines[n-1].At) {
		e.At = a.lines[n-1].At // Clocks differ a little, and windows need order.
	}
	if a.unsettled == nil {
		a.unsettled = map[intent.ID]int{}
	}
	a.unsettled[e.Intent], a.lines = a.forgotten+len(a.lines), append(a.lines, e)
	for _, w := range a.windows {
		w.sum.Add(&w.sum, e.Amount)
	}
}

// Holds reports whether an intent that is under way has an entry.
func (a *Account) Holds(id intent.ID) bool {
	_, ok := a.unsettled[id]
	return ok
}

// Unsettled lists the intents whose entries might yet be released, oldest first.
func (a *Account) Unsettled() []intent.ID {
	numbers := slices.Sorted(maps.Values(a.unsettled))
	ids := make([]intent.ID, len(numbers))
	for i, n := range numbers {
		ids[i] = a.lines[n-a.forgotten].Intent
	}
	return ids
}

// Settle takes note of an intent's status, and releases its entry if nothing happened.
func (a *Account) Settle(id intent.ID, status intent.Status) {
	n, ok := a.unsettled[id]
	if !ok || !status.Settled() {
		return
	}
	delete(a.unsettled, id)
	if status.MayHaveHadEffect() {
		return
	}
	line := &a.lines[n-a.forgotten]
	for _, w := range a.windows {
		if n >= w.first {
			w.sum.Sub(&w.sum, line.Amount)
		}
	}
	line.Amount = nil
}

// Spent returns the sum of the entries within per of now. Each entry enters and leaves a window's sum once.
func (a *Account) Spent(per time.Duration, now time.Time) *big.Rat {
	w, start := a.windows[per], now.Add(-per)
	if w == nil {
		if a.windows == nil {
			a.windows = map[time.Duration]*window{}
		}
		w = &window{first: a.forgotten + len(a.lines)}
		a.windows[per] = w
	}
	i := w.first - a.forgotten
	for ; i > 0 && a.lines[i-1].At.After(start); i-- {
		if amount := a.lines[i-1].Amount; amount != nil {
			w.sum.Add(&w.sum, amount)
		}
	}
	for ; i < len(a.lines) && !a.lines[i].At.After(start); i++ {
		if amount := a.lines[i].Amount; amount != nil {
			w.sum.Sub(&w.sum, amount)
		}
	}
	w.first = a.forgotten + i
	return new(big.Rat).Set(&w.sum)
}

// Forget drops the entries that are older than keep.
func (a *Account) Forget(keep time.Duration, now time.Time) {
	for start := now.Add(-keep); len(a.lines) > 0 && !a.lines[0].At.After(start); a.forgotten++ {
		old := a.lines[0]
		if a.unsettled[old.Intent] == a.forgotten {
			delete(a.unsettled, old.Intent)
		}
		a.lines = a.lines[1:]
	}
	// A window that reaches further back is added up again if it is still wanted.
	maps.DeleteFunc(a.windows, func(_ time.Duration, w *window) bool { return w.first < a.forgotten })
}
