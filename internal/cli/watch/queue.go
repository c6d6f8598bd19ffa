// Package watch is a terminal's live queue of the calls that wait for a decision.
package watch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// Settle is how long a call must have been on the screen before a key can
	// decide on it. It is longer than a keyboard waits before it repeats a key.
	Settle = 750 * time.Millisecond
	// quiet is how long the queue must have been empty for a newcomer to take the place of a call that vanished.
	quiet = 5 * time.Second

	maxListed = 5
)

// A Queue is what the screen shows and what keys mean. It does no I/O and reads no clock.
//
// The cursor is on an intent, never on a row. If that intent ends elsewhere,
// the cursor is on nothing until the person moves it.
type Queue struct {
	pending []api.Intent
	// current is nil if the cursor is on nothing.
	current *api.Intent
	// shownAt is zero until current has been drawn.
	shownAt time.Time
	// lostAt is when the person last had reason to think that a vanished call was under the cursor.
	lostAt time.Time
	// decided keeps a list that was read a moment earlier from bringing an intent back.
	decided map[intent.ID]bool
	notice  string

	// rows is the current call, wrapped to width.
	rows               []line
	width, top, window int
}

// Say puts a message at the foot of the screen.
func (q *Queue) Say(message string) { q.notice = inert.Text(message) }

// Update replaces the pending intents, and returns those that are new.
func (q *Queue) Update(pending []api.Intent, now time.Time) (arrived []api.Intent) {
	decided := map[intent.ID]bool{}
	pending = slices.DeleteFunc(slices.Clone(pending), func(in api.Intent) bool {
		decided[in.ID] = q.decided[in.ID]
		return decided[in.ID]
	})
	slices.SortStableFunc(pending, func(a, b api.Intent) int { return a.RequestedAt.Compare(b.RequestedAt) })
	for _, in := range pending {
		if q.index(in.ID) < 0 {
			arrived = append(arrived, in)
		}
	}
	q.pending, q.decided = pending, decided
	switch {
	case q.current != nil && q.index(q.current.ID) < 0:
		q.Say(title(*q.current) + " no longer waits: it was decided elsewhere, withdrawn or expired.")
		q.current, q.lostAt = nil, now
	case q.current != nil || len(pending) == 0:
	case now.Sub(q.lostAt) >= quiet:
		q.show(0)
	default:
		q.lostAt = now
	}
	return arrived
}

func (q *Queue) index(id intent.ID) int {
	return slices.IndexFunc(q.pending, func(in api.Intent) bool { return in.ID == id })
}

func (q *Queue) show(i int) {
	q.current, q.shownAt, q.lostAt, q.rows, q.top = nil, time.Time{}, time.Time{}, nil, 0
	if n := len(q.pending); n > 0 {
		q.current = new(q.pending[(i+n)%n])
	}
}

// Press takes what one read of the terminal gave, and when. It returns a
// verdict and the intent that it is for, if that is what the key meant.
func (q *Queue) Press(key string, at time.Time) (api.Intent, intent.Verdict) {
	next, previous := 0, 0
	if q.current != nil {
		next, previous = q.index(q.current.ID)+1, q.index(q.current.ID)-1
	}
	switch key {
	case "a":
		return q.decide(intent.Approve, at)
	case "d":
		return q.decide(intent.Deny, at)
	case "n", "\t", "\x1b[C":
		q.show(next)
	case "p", "\x1b[Z", "\x1b[D":
		q.show(previous)
	case "j", "\x1b[B":
		q.top++
	case "k", "\x1b[A":
		q.top--
	case " ", "\x1b[6~":
		q.top += q.window
	case "b", "\x1b[5~":
		q.top -= q.window
	case "g":
		q.top = 0
	case "G":
		q.top = len(q.rows)
	}
	return api.Intent{}, ""
}

func (q *Queue) decide(verdict intent.Verdict, at time.Time) (api.Intent, intent.Verdict) {
	switch {
	case q.current == nil:
		q.Say("Nothing was decided, since no call is open.")
	case q.shownAt.IsZero() || at.Sub(q.shownAt) < Settle:
		// Starting again means that a key which is held down never gets through.
		if !q.shownAt.IsZero() && at.After(q.shownAt) {
			q.shownAt = at
		}
		q.Say("Nothing was decided: this call has only just appeared. Read it, then press again.")
	default:
		return *q.current, verdict
	}
	return api.Intent{}, ""
}

// Decided takes an intent that this person has voted on out of the queue, and opens the next.
func (q *Queue) Decided(id intent.ID) {
	if i := q.index(id); i >= 0 {
		q.decided[id], q.pending = true, slices.Delete(q.pending, i, i+1)
		q.show(i)
	}
}

func title(in api.Intent) string { return in.Tool + " " + in.ID.Short() }

// Draw returns the screen's rows, which are then taken to have been seen.
func (q *Queue) Draw(width, height int, now time.Time) []string {
	width = max(width, 20)
	screen := append([]line{{style: strong, text: fmt.Sprintf("nodgate: %d waiting", len(q.pending))}}, q.list(now)...)
	screen = append(screen, line{style: faint, text: strings.Repeat("─", width)})
	q.window = max(height-len(screen)-3, 1)
	body, more := q.body(width, now)
	screen = append(append(screen, body...), make([]line, q.window-len(body))...)
	screen = append(screen, more, line{text: q.notice}, line{style: faint, text: "a approve  d deny  n/p next, previous  j/k/space/b scroll  q quit"})
	rows := make([]string, len(screen))
	for i, l := range screen {
		if rows[i] = ansi.Truncate(l.gutter+l.text, width, "…"); l.style != plain {
			rows[i] = string(l.style) + rows[i] + ansi.ResetStyle
		}
	}
	return rows
}

// list shows the part of the queue that the cursor is in.
func (q *Queue) list(now time.Time) (rows []line) {
	at := -1
	if q.current != nil {
		at = q.index(q.current.ID)
	}
	first := max(at-maxListed+1, 0)
	for i, in := range q.pending[first:min(first+maxListed, len(q.pending))] {
		row := line{gutter: "  ", text: inert.Text(fmt.Sprintf("%s  expires in %s", title(in), max(in.ExpiresAt.Sub(now), 0).Round(time.Second)))}
		if first+i == at {
			row.style, row.gutter = inverse, "> "
		}
		rows = append(rows, row)
	}
	return rows
}

// body returns what fits of the current call, and a line that says how much does not.
func (q *Queue) body(width int, now time.Time) (rows []line, more line) {
	switch {
	case len(q.pending) == 0:
		return []line{{text: "Calls that need you will appear here."}}, line{}
	case q.current == nil:
		return []line{{text: "Press n to open the next call."}}, line{}
	case q.rows == nil || q.width != width:
		q.rows, q.width = wrap(describe(*q.current), width), width
	}
	if q.shownAt.IsZero() {
		q.shownAt = now
	}
	q.top = max(min(q.top, len(q.rows)-q.window), 0)
	end := min(q.top+q.window, len(q.rows))
	if end < len(q.rows) {
		more = line{style: inverse, text: fmt.Sprintf(" %d more lines below ", len(q.rows)-end)}
	}
	return q.rows[q.top:end], more
}

func wrap(lines []line, width int) (rows []line) {
	for _, l := range lines {
		for text := range strings.SplitSeq(ansi.Hardwrap(l.text, width-2, true), "\n") {
			rows = append(rows, line{l.style, l.gutter, text})
			l.gutter = "↪ "
		}
	}
	return rows
}
