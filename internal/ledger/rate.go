package ledger

import (
	"slices"
	"time"
)

// These bound a Rate's size. A call is counted for at most one slot longer than the window.
const (
	slotsPerWindow = 50
	maxTickets     = 32
)

// A Rate is the recent calls of one caller, oldest first.
type Rate struct {
	Slots []Slot `json:"slots"`
	// Tickets name the latest intents that were paid for, so that calls which race to make one pay once.
	Tickets []string `json:"tickets,omitempty"`
}

// A Slot is the calls that stop counting at one time.
type Slot struct {
	Until time.Time `json:"until"`
	Calls int       `json:"calls"`
}

// Take returns the rate with one more call, or nil if nothing is to be counted:
// either the ticket is paid for, or the window is full until the time returned.
func (r Rate) Take(ticket string, calls int, per time.Duration, now time.Time) (next *Rate, full time.Time) {
	if slices.Contains(r.Tickets, ticket) {
		return nil, time.Time{}
	}
	r.Slots = slices.DeleteFunc(slices.Clone(r.Slots), func(s Slot) bool { return !s.Until.After(now) })
	counted := 0
	for _, slot := range slices.Backward(r.Slots) {
		if counted += slot.Calls; counted >= calls {
			return nil, slot.Until
		}
	}
	if last := len(r.Slots) - 1; last >= 0 && !r.Slots[last].Until.Before(now.Add(per)) {
		r.Slots[last].Calls++
	} else {
		r.Slots = append(r.Slots, Slot{Until: now.Add(per + per/slotsPerWindow), Calls: 1})
	}
	if ticket != "" {
		r.Tickets = append(slices.Clip(r.Tickets[max(0, len(r.Tickets)+1-maxTickets):]), ticket)
	}
	return &r, time.Time{}
}

// Forfeit returns the rate without the ticket, or nil if it has none such. The call stays counted.
func (r Rate) Forfeit(ticket string) *Rate {
	i := slices.Index(r.Tickets, ticket)
	if i < 0 {
		return nil
	}
	r.Tickets = slices.Concat(r.Tickets[:i], r.Tickets[i+1:])
	return &r
}
