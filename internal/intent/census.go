package intent

import "time"

// A Census counts intents by tool and status.
type Census map[Group]*Tally

// A Group is the intents of one tool that have one status.
type Group struct {
	Tool   string
	Status Status
}

// A Tally is how many intents a group has, and since when the oldest has been in it.
type Tally struct {
	Count int
	Since time.Time
}

// Add counts an intent that has had its status since a time.
func (c Census) Add(tool string, status Status, since time.Time) {
	tally := c[Group{tool, status}]
	if tally == nil {
		tally = &Tally{Since: since}
		c[Group{tool, status}] = tally
	}
	if tally.Count++; since.Before(tally.Since) {
		tally.Since = since
	}
}
