package trial

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Report is how a candidate would have judged the calls of a period.
type Report struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// First is when the first call was made. Days run from then, and are at least one.
	First time.Time `json:"first,omitzero"`
	Days  float64   `json:"days"`
	// ErasedBefore is set if retention may have removed calls of the period, which nothing counts.
	ErasedBefore time.Time `json:"erased_before,omitzero"`

	Judged  int      `json:"judged"`
	Changes []Change `json:"changes"`
	// Decisions are those of the whole period, and BusiestDay those of one day in UTC.
	Decisions  Votes      `json:"decisions"`
	BusiestDay Votes      `json:"busiest_day"`
	Tools      []Votes    `json:"tools"`
	Unjudged   []Unjudged `json:"unjudged"`
}

// A Change is a call that would be judged differently.
type Change struct {
	ID     intent.ID `json:"id"`
	At     time.Time `json:"at"`
	Tool   string    `json:"tool"`
	Caller string    `json:"caller"`
	// Arguments are clipped.
	Arguments string `json:"arguments"`
	// Status is how the call did end.
	Status  intent.Status `json:"status"`
	Was     string        `json:"was"`
	WouldBe string        `json:"would_be"`
}

// Votes is how many decisions people were asked for, and would be.
type Votes struct {
	Tool    string `json:"tool,omitempty"`
	Was     int    `json:"was"`
	WouldBe int    `json:"would_be"`
}

// Unjudged is calls about which a replay can say nothing.
type Unjudged struct {
	Tool  string `json:"tool"`
	Calls int    `json:"calls"`
	Why   string `json:"why"`
	// Quorum is what the candidate asks of a tool that it newly gates, where no rule says otherwise.
	Quorum int `json:"quorum,omitzero"`
}

// Text lays the report out for a terminal. With all, it lists every changed call, and otherwise the commonest kinds.
func (r Report) Text(all bool) string {
	parts := []string{fmt.Sprintf("Of %s from %s to %s, %s would be judged differently.\n", english.Plural(r.Judged, "call", ""), stamp(r.From), stamp(r.Until), humanize.Comma(int64(len(r.Changes))))}
	if all && len(r.Changes) > 0 {
		parts = append(parts, r.calls())
	} else if len(r.Changes) > 0 {
		parts = append(parts, r.kinds())
	}
	if r.Judged > 0 {
		parts = append(parts, r.decisions())
	}
	if len(r.Unjudged) > 0 {
		parts = append(parts, r.unjudged())
	}
	limits := "Budgets start the period empty. Halts, rate limits, grants and allowances are left out.\n"
	if !r.ErasedBefore.IsZero() {
		limits += "Retention may have erased calls from before " + stamp(r.ErasedBefore) + ", which are not counted.\n"
	}
	return strings.Join(append(parts, limits), "\n")
}

func stamp(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

func (r Report) calls() string {
	rows := [][]string{{"ID", "ASKED", "TOOL", "CALLER", "ENDED", "NEEDED", "WOULD NEED", "CALL"}}
	for _, c := range r.Changes {
		rows = append(rows, []string{c.ID.Short(), stamp(c.At), c.Tool, view.Clip(c.Caller, 36), string(c.Status), c.Was, c.WouldBe, view.Clip(c.Arguments, 64)})
	}
	return view.Columns("", rows)
}

// kinds says how many of each were denied, since a looser policy might have let those run.
func (r Report) kinds() string {
	const most = 20
	type kind struct {
		first         Change
		calls, denied int
	}
	var kinds []*kind
	index := map[[3]string]*kind{}
	for _, c := range r.Changes {
		key := [3]string{c.Tool, c.Was, c.WouldBe}
		if index[key] == nil {
			index[key] = &kind{first: c}
			kinds = append(kinds, index[key])
		}
		if index[key].calls++; c.Status == intent.Denied {
			index[key].denied++
		}
	}
	slices.SortStableFunc(kinds, func(a, b *kind) int { return cmp.Compare(b.calls, a.calls) })
	rows := [][]string{{"CALLS", "DENIED", "TOOL", "SUCH AS", "NEEDED", "WOULD NEED"}}
	for _, k := range kinds[:min(len(kinds), most)] {
		rows = append(rows, []string{strconv.Itoa(k.calls), strconv.Itoa(k.denied), k.first.Tool, k.first.ID.Short(), k.first.Was, k.first.WouldBe})
	}
	if len(kinds) > most {
		return view.Columns("", rows) + fmt.Sprintf("There are %d more kinds; --all lists every call.\n", len(kinds)-most)
	}
	return view.Columns("", rows)
}

func (r Report) daily(decisions int) string {
	return strconv.FormatFloat(float64(decisions)/r.Days, 'f', 1, 64)
}

func (r Report) decisions() string {
	rows := [][]string{{"DECISIONS A DAY", "WERE", "WOULD BE"}}
	for _, tool := range r.Tools {
		rows = append(rows, []string{tool.Tool, r.daily(tool.Was), r.daily(tool.WouldBe)})
	}
	return view.Columns("", append(rows,
		[]string{fmt.Sprintf("all, over %.1f days", r.Days), r.daily(r.Decisions.Was), r.daily(r.Decisions.WouldBe)},
		[]string{"the busiest day", strconv.Itoa(r.BusiestDay.Was), strconv.Itoa(r.BusiestDay.WouldBe)}))
}

func (r Report) unjudged() string {
	rows := [][]string{{"NOT JUDGED", "CALLS", "WHY"}}
	for _, u := range r.Unjudged {
		if u.Quorum > 0 {
			u.Why += fmt.Sprintf(", for %s more decisions a day unless a rule says otherwise", r.daily(u.Quorum*u.Calls))
		}
		rows = append(rows, []string{cmp.Or(u.Tool, "-"), strconv.Itoa(u.Calls), u.Why})
	}
	return view.Columns("", rows)
}
