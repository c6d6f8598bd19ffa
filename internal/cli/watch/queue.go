// Package watch is a terminal's live queue of the calls that wait for a decision.
package watch

import (
	"maps"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// Settle is how long a call must have been on the screen before a key can
	// decide on it. It is longer than a keyboard waits before it repeats a key.
	Settle = 750 * time.Millisecond
	// quiet is how long the queue must have been empty for a newcomer to take the place of a call that vanished.
	quiet = 5 * time.Second
)

// A Queue is what the screen shows and what keys mean. It does no I/O and reads no clock.
//
// The cursor is on a call or a plan, never on a row. If that ends elsewhere,
// the cursor is on nothing until the person moves it.
type Queue struct {
	pending []api.Matter
	// current is nil if the cursor is on nothing.
	current *api.Matter
	// leaving and draft are what the person has changed of current: steps to leave out, and arguments.
	leaving []intent.ID
	draft   []byte
	// dialog is nil unless a key has asked a question.
	dialog *dialog
	// shownAt is zero until current, or the dialog, has been drawn.
	shownAt time.Time
	// lostAt is when the person last had reason to think that a vanished call was under the cursor.
	lostAt time.Time
	// decided keeps what this person has voted on from coming back. A plan that loses a step needs their vote again.
	decided map[ballot]time.Time
	// allowed is the call that the last allowance was made from, whose end is no surprise.
	allowed intent.ID
	notice  string

	settings string
	// changedAt is when the settings were seen to change, until the person has dismissed that.
	changedAt time.Time

	// rows is the body, wrapped to width.
	rows               []line
	width, top, window int
}

type ballot struct {
	id     intent.ID
	digest intent.Digest
}

func ballotOf(m api.Matter) ballot { return ballot{m.ID, m.Digest} }

// An Action is what a key asks of the world. At most one of its members is set, beside On.
type Action struct {
	On    api.Matter
	Vote  client.Vote
	Allow *api.AllowRequest
	// Edit is a draft for the editor, whose result goes to [Queue.Edited].
	Edit []byte
	Quit bool
}

// Say puts a message at the foot of the screen.
func (q *Queue) Say(message string) { q.notice = inert.Text(message) }

// Configured takes the fingerprint of the gateway's settings, and reports whether they have changed.
func (q *Queue) Configured(settings string, now time.Time) (changed bool) {
	if changed = q.settings != "" && settings != q.settings; changed {
		q.changedAt = now
	}
	q.settings = settings
	return changed
}

// Update replaces what is pending, and returns what is new.
func (q *Queue) Update(pending []api.Matter, now time.Time) (arrived []api.Matter) {
	pending = slices.DeleteFunc(slices.Clone(pending), func(m api.Matter) bool {
		_, decided := q.decided[ballotOf(m)]
		if decided {
			q.decided[ballotOf(m)] = now
		}
		return decided || m.Futile()
	})
	maps.DeleteFunc(q.decided, func(_ ballot, listed time.Time) bool { return now.Sub(listed) > time.Minute })
	slices.SortStableFunc(pending, func(a, b api.Matter) int { return a.RequestedAt.Compare(b.RequestedAt) })
	for _, m := range pending {
		if q.index(m.ID) < 0 {
			arrived = append(arrived, m)
		}
	}
	q.pending = pending
	switch {
	case q.current != nil && q.index(q.current.ID) < 0 && q.current.ID == q.allowed && q.dialog == nil:
		q.show(0)
	case q.current != nil && q.index(q.current.ID) < 0:
		q.Say(view.Title(q.current.Intent) + " no longer waits: it was decided elsewhere, withdrawn or expired.")
		q.current, q.lostAt, q.rows = nil, now, nil
	case q.current != nil:
		q.refresh(pending[q.index(q.current.ID)])
	case len(pending) == 0:
	case now.Sub(q.lostAt) >= quiet && q.dialog == nil:
		q.show(0)
	default:
		q.lostAt = now
	}
	return arrived
}

// refresh lays the open call out again only if it reads differently, since that can take a large diff.
func (q *Queue) refresh(m api.Matter) {
	if m.Digest != q.current.Digest {
		q.Say("Somebody has left steps out of this plan. Read it again.")
		q.shownAt, q.rows, q.leaving = time.Time{}, nil, nil
	}
	if q.dialog != nil && objection(m) != "" && objection(m) != objection(*q.current) {
		q.shownAt = time.Time{} // The question has changed.
	}
	if !slices.EqualFunc(m.Calls(), q.current.Calls(), func(a, b api.Intent) bool {
		return len(a.History) == len(b.History) && a.Unattended() == b.Unattended() && a.Halted == b.Halted
	}) {
		q.rows = nil
	}
	q.current = &m
}

func (q *Queue) index(id intent.ID) int {
	return slices.IndexFunc(q.pending, func(m api.Matter) bool { return m.ID == id })
}

func (q *Queue) show(i int) {
	q.current, q.lostAt, q.leaving, q.draft = nil, time.Time{}, nil, nil
	if n := len(q.pending); n > 0 {
		q.current = new(q.pending[(i+n)%n])
	}
	q.open(nil)
}

// open replaces the body with a dialog's, or for nil with the current call.
func (q *Queue) open(d *dialog) { q.dialog, q.shownAt, q.rows, q.top = d, time.Time{}, nil, 0 }

// Press takes what one read of the terminal gave, and when.
func (q *Queue) Press(key string, at time.Time) Action {
	switch {
	case key == "\x03" || key == "q" && q.dialog == nil:
		return Action{Quit: true}
	case q.dialog != nil && q.dialog.submit != nil:
		return q.typed(key)
	case q.scroll(key):
		return Action{}
	case q.dialog != nil:
		return q.answer(key, at)
	}
	next, previous := 0, 0
	if q.current != nil {
		next, previous = q.index(q.current.ID)+1, q.index(q.current.ID)-1
	}
	switch key {
	case "n", "\t", "\x1b[C":
		q.show(next)
	case "p", "\x1b[Z", "\x1b[D":
		q.show(previous)
	case "c":
		q.changedAt = time.Time{}
	case "a", "d", "e", "w", "x":
		if q.current != nil {
			return q.decide(key, *q.current, at)
		}
		if q.Say("Nothing was decided, since no call is open."); key != "a" && key != "w" {
			// The call may have vanished just now, and the words meant for it must not be taken for keys.
			q.ask("No call is open", "Enter back", func(string) Action { return Action{} })
		}
	}
	return Action{}
}

func (q *Queue) scroll(key string) bool {
	switch key {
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
	default:
		return false
	}
	return true
}

// settled reports whether the body has been on the screen for long enough, and says so if not.
func (q *Queue) settled(at time.Time) bool {
	if !q.shownAt.IsZero() && at.Sub(q.shownAt) >= Settle {
		q.Say("")
		return true
	}
	// Starting again means that a key which is held down never gets through.
	if !q.shownAt.IsZero() && at.After(q.shownAt) {
		q.shownAt = at
	}
	q.Say("Nothing was decided: this has only just appeared. Read it, then press again.")
	return false
}

// objection says why approving takes a second key, if it does.
func objection(m api.Matter) string {
	switch {
	case m.Halted != "":
		return "This is halted, and approving ends it for good."
	case m.Unattended():
		return "Nobody waits for this any more."
	}
	return ""
}

// decide needs a settled call only to approve, since the other keys ask first.
func (q *Queue) decide(key string, m api.Matter, at time.Time) Action {
	approval := Action{On: m, Vote: client.Vote{Verdict: intent.Approve, LeaveOut: q.leaving}}
	switch {
	case key == "a" && !q.settled(at):
	case key == "a" && objection(m) == "":
		return approval
	case key == "a":
		q.confirm(m, "Approve "+view.Title(m.Intent)+" anyway?", describe(m, q.leaving), approval)
	case key == "d":
		q.Say("")
		q.ask("Why deny "+view.Title(m.Intent)+"? (optional)", "Enter deny", func(reason string) Action {
			return Action{On: m, Vote: client.Vote{Verdict: intent.Deny, Reason: reason}}
		})
	case key == "e":
		q.amend(m)
	case key == "w":
		q.allow(m)
	case key == "x":
		q.leaveOut(m)
	}
	return Action{}
}

// Decided takes what this person has voted on out of the queue, as it was and as it now stands, and opens the next.
func (q *Queue) Decided(before, after api.Matter, now time.Time) {
	if q.decided == nil {
		q.decided = map[ballot]time.Time{}
	}
	if q.decided[ballotOf(before)] = now; before.ID == after.ID || len(after.Decisions) > 0 {
		q.decided[ballotOf(after)] = now
	}
	if i := q.index(before.ID); i >= 0 {
		q.pending = slices.Delete(q.pending, i, i+1)
		q.show(i)
	}
}
