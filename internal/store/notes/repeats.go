package notes

import (
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
)

// maxRepeatDelay is how far apart the counts of a lasting flood are written.
const maxRepeatDelay = time.Minute

// repeats counts the refusals that are like one just recorded. Each count is
// written after twice as long as the last, so a crash can lose a count, but not that there was a flood.
type repeats map[entry.Activity]*tally

type tally struct {
	count     int
	last, due time.Time
	delay     time.Duration
}

// counted reports whether the refusal is a repeat, and so needs no note of its own.
func (r repeats) counted(refusal entry.Activity, now time.Time) bool {
	refusal.Trace = ""
	t, seen := r[refusal]
	if seen {
		t.count, t.last = t.count+1, now
	} else {
		r[refusal] = &tally{due: now.Add(activityDelay), delay: activityDelay}
	}
	return seen
}

// take returns the counts that are due, or all of them, and forgets the refusals that have stopped.
func (r repeats) take(now time.Time, all bool) (counts []entry.Activity) {
	for refusal, t := range r {
		switch due := !now.Before(t.due); {
		case t.count > 0 && (due || all):
			refusal.At, refusal.Count = t.last, t.count
			counts = append(counts, refusal)
			t.count, t.delay = 0, min(2*t.delay, maxRepeatDelay)
			t.due = now.Add(t.delay)
		case due:
			delete(r, refusal)
		}
	}
	return counts
}
