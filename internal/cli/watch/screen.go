package watch

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli/revise"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
)

const (
	maxListed = 5
	// maxNotice is how many rows a message, and an answer that is being typed, may each take.
	maxNotice = 3
)

// Draw returns the screen's rows, which are then taken to have been seen.
func (q *Queue) Draw(width, height int, now time.Time) []string {
	width = max(width, 20)
	screen := []line{{style: strong, text: fmt.Sprintf("nodgate: %d waiting", len(q.pending))}}
	if !q.changedAt.IsZero() {
		screen = append(screen, prose(alarm, "The policy changed at "+q.changedAt.Format(time.TimeOnly)+". If not by you, check the file. c clears this.", width)...)
	}
	screen = append(append(screen, q.list(now)...), line{style: faint, text: strings.Repeat("─", width)})
	foot := q.foot(width)
	q.window = max(height-len(screen)-1-len(foot), 1)
	body, more := q.body(width, now)
	screen = slices.Concat(screen, body, make([]line, q.window-len(body)), []line{more}, foot)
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
	for i, m := range q.pending[first:min(first+maxListed, len(q.pending))] {
		row := line{gutter: "  ", text: inert.Text(entry(m, now))}
		if first+i == at {
			row.style, row.gutter = inverse, "> "
		}
		rows = append(rows, row)
	}
	return rows
}

// entry has the caller's own words last, where they can push nothing off the screen.
func entry(m api.Matter, now time.Time) string {
	parts := []string{view.Title(m.Intent), fmt.Sprint("expires in ", max(m.ExpiresAt.Sub(now), 0).Round(time.Second))}
	if m.Halted != "" {
		parts = append(parts, "HALTED")
	}
	if m.Unattended() {
		parts = append(parts, "NOBODY WAITS")
	}
	if m.Caller.Agent != "" {
		parts = append(parts, "from "+view.Clip(m.Caller.Agent, 24))
	}
	if m.Caller.Project != "" {
		parts = append(parts, "in "+view.Clip(path.Base(strings.ReplaceAll(m.Caller.Project, `\`, "/")), 24))
	}
	if m.Plan != nil {
		parts = append(parts, view.Extent(*m.Plan))
	}
	return strings.Join(parts, "  ")
}

// foot is the notice, the question if there is one, and the keys that work now.
func (q *Queue) foot(width int) []line {
	rows := prose(plain, q.notice, width)
	rows = rows[:min(len(rows), maxNotice)]
	keys := "q quit"
	switch d, m := q.dialog, q.current; {
	case d != nil:
		question := d.question
		if keys = d.keys; d.submit != nil {
			question += ": " + d.text + "▏"
		} else if m != nil && objection(*m) != "" {
			question = objection(*m) + " " + question
		}
		asked := wrap([]line{{style: strong, text: inert.Text(question)}}, width)
		rows = append(rows, asked[max(len(asked)-maxNotice, 0):]...)
	case m != nil && m.Plan != nil:
		keys = "a approve  d deny  x leave steps out  n/p next  j/k scroll  q quit"
	case m != nil && revise.Allowed(*m) == nil:
		keys = "a approve  d deny  e edit  w allow for a while  n/p next  j/k scroll  q quit"
	case m != nil:
		keys = "a approve  d deny  w allow for a while  n/p next  j/k scroll  q quit"
	}
	return append(rows, line{style: faint, text: keys})
}

// body returns what fits of the dialog or the current call, and a line that says how much does not.
func (q *Queue) body(width int, now time.Time) (rows []line, more line) {
	switch stale := q.rows == nil || q.width != width; {
	case q.dialog != nil && q.dialog.body != nil:
		if stale {
			q.rows = wrap(q.dialog.body, width)
		}
	case len(q.pending) == 0:
		return []line{{text: "Calls that need you will appear here."}}, line{}
	case q.current == nil:
		return []line{{text: "Press n to open the next call."}}, line{}
	case stale:
		q.rows = wrap(describe(*q.current, q.leaving), width)
	}
	if q.width = width; q.shownAt.IsZero() {
		q.shownAt = now
	}
	q.top = max(min(q.top, len(q.rows)-q.window), 0)
	end := min(q.top+q.window, len(q.rows))
	if end < len(q.rows) {
		more = line{style: inverse, text: fmt.Sprintf(" %d more lines below ", len(q.rows)-end)}
	}
	return q.rows[q.top:end], more
}

// prose wraps between words, which would hide the spaces of a value.
func prose(style style, text string, width int) (rows []line) {
	gutter := ""
	for row := range strings.SplitSeq(ansi.Wrap(text, width-2, ""), "\n") {
		rows, gutter = append(rows, line{style, gutter, row}), "↪ "
	}
	return rows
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
