package report

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A rule is routine if people approved at least routineCalls of its calls and every one that came to them, nine in ten of those within routineTime.
const (
	routineCalls = 10
	routineTime  = 15 * time.Second
)

// An Overview is the figures of each tool over a range, the busiest first.
type Overview struct {
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Cut is set if the range that was asked for has too many calls. From is then where the figures start.
	Cut   bool      `json:"cut,omitzero"`
	Tools []Figures `json:"tools"`
	// Routine has the rules that people always approve within seconds.
	Routine []Figures `json:"routine"`
}

// Figures are those of a tool's calls or, among an overview's Routine, of those that one of its rules matched or that none did.
type Figures struct {
	Tool string `json:"tool"`
	Rule string `json:"rule,omitempty"`
	// Calls is the sum of the counts after it.
	Calls int `json:"calls"`
	// These are what came of the calls that were put to people.
	Approved int `json:"approved"`
	Denied   int `json:"denied"`
	Amended  int `json:"amended"`
	Expired  int `json:"expired"`
	// Unattended calls needed nobody, or had their votes in advance.
	Unattended int `json:"unattended"`
	// Refused calls were turned down before anybody had decided, and Undecided ones still wait or were withdrawn.
	Refused   int `json:"refused"`
	Undecided int `json:"undecided"`
	// The time from asking to the deciding vote: the median, and that within which nine in ten were decided.
	MedianMS int64 `json:"median_ms"`
	P90MS    int64 `json:"p90_ms"`

	waits []time.Duration
}

func (f *Figures) add(c *Call) {
	f.Calls += max(c.Count, 1)
	attended := slices.ContainsFunc(c.Votes, func(v Vote) bool { return !v.Advance() })
	switch decided := !c.DecidedAt.IsZero(); {
	case c.Quorum != nil && *c.Quorum == 0, decided && !attended:
		f.Unattended++
		return
	case c.Status == intent.Denied:
		f.Denied++
	case c.Status == intent.Amended:
		f.Amended++
	case decided:
		f.Approved++
	case c.Status == intent.Expired:
		f.Expired++
	case c.Status == intent.Refused:
		f.Refused += max(c.Count, 1)
	default:
		f.Undecided++
	}
	// An amended call's successor has its first vote as it is made, which says nothing of how long people take.
	if !c.DecidedAt.IsZero() && c.Amends == "" {
		f.waits = append(f.waits, max(c.DecidedAt.Sub(c.Asked.At), 0))
	}
}

// Put counts the calls that people decided, or left to expire.
func (f Figures) Put() int { return f.Approved + f.Denied + f.Amended + f.Expired }

// Rate words a count with its share of Put. Only all is 100%, and only none 0%.
func (f Figures) Rate(count int) string {
	if f.Put() == 0 {
		return "-"
	}
	percent := (200*count + f.Put()) / (2 * f.Put())
	if count > 0 && count < f.Put() {
		percent = min(max(percent, 1), 99)
	}
	return fmt.Sprintf("%d (%d%%)", count, percent)
}

// Wait words one of the figures' times.
func (f Figures) Wait(ms int64) string {
	switch wait := time.Duration(ms) * time.Millisecond; {
	case f.Approved+f.Denied+f.Amended == 0:
		return "-"
	case wait < time.Minute:
		return fmt.Sprintf("%.1fs", max(wait.Seconds(), 0.1))
	default:
		return wait.Round(time.Second).String()
	}
}

// A Tally adds up calls. Its zero value is ready.
type Tally struct {
	tools, rules map[[2]string]*Figures
}

// Add counts a call.
func (t *Tally) Add(c *Call) {
	if t.tools == nil {
		t.tools, t.rules = map[[2]string]*Figures{}, map[[2]string]*Figures{}
	}
	count := func(in map[[2]string]*Figures, rule string) {
		key := [2]string{c.Tool, rule}
		if in[key] == nil {
			in[key] = &Figures{Tool: c.Tool, Rule: rule}
		}
		in[key].add(c)
	}
	count(t.tools, "")
	count(t.rules, c.Rule)
}

// Figures returns those of each tool, and of each routine rule.
func (t *Tally) Figures() (tools, routine []Figures) {
	return ranked(t.tools), slices.DeleteFunc(ranked(t.rules), func(f Figures) bool {
		return len(f.waits) < routineCalls || f.Approved < f.Put() || f.P90MS > routineTime.Milliseconds()
	})
}

func ranked(groups map[[2]string]*Figures) (all []Figures) {
	for _, f := range groups {
		if slices.Sort(f.waits); len(f.waits) > 0 {
			within := func(tenths int) int64 { return f.waits[(len(f.waits)*tenths+9)/10-1].Milliseconds() }
			f.MedianMS, f.P90MS = within(5), within(9)
		}
		all = append(all, *f)
	}
	slices.SortFunc(all, func(a, b Figures) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Rule, b.Rule))
	})
	return all
}
