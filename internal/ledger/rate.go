package ledger

import (
	"slices"
	"time"
)

// slotsPerWindow bounds a Rate's size. A call is counted for at most one slot longer than the window.
const slotsPerWindow = 50

// A Rate is the recent calls of one caller, oldest first.
type Rate []Slot

// A Slot is the calls that stop counting at one time.
type Slot struct {
	Until time.Time `json:"until"`
	Calls int       `json:"calls"`
}

// Take returns the rate with one more call, and when that stops counting. If
// the window is full it returns no rate, and when there will be room.
func (r Rate) Take(calls int, per time.Duration, now time.Time) (Rate, time.Time) {
	r = slices.DeleteFunc(slices.Clone(r), func(s Slot) bool { return !s.Until.After(now) || s.Calls == 0 })
	counted := 0
	for _, slot := range slices.Backward(r) {
		if counted += slot.Calls; counted >= calls {
			return nil, slot.Until
		}
	}
	if last := len(r) - 1; last >= 0 && !r[last].Until.Before(now.Add(per)) {
		r[last].Calls++
		return r, r[last].Until
	}
	until := now.Add(per + per/slotsPerWindow)
	return append(r, Slot{Until: until, Calls: 1}), until
}

// Return undoes a Take.
func (r Rate) Return(until time.Time) Rate {
	r = slices.Clone(r)
	if i := slices.IndexFunc(r, func(s Slot) bool { return s.Until.Equal(until) && s.Calls > 0 }); i >= 0 {
		r[i].Calls--
	}
	return r
}
