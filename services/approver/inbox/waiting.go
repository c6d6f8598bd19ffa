package inbox

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
	"github.com/nodgate/nodgate/services/approver"
)

// maxShares is how many tools and callers the filters offer. A search finds the rest.
const maxShares = 100

// A waitingRow is a call, an unknown outcome, or one step that stands for its plan.
type waitingRow struct {
	viewed
	// Waits is false for a row that keeps its place after it has stopped waiting for the viewer.
	Waits bool
	// IsPlan is set for a plan, and Plan as long as it waits.
	IsPlan bool
	Plan   *approver.WaitingPlan
	// Heading is set on the first row of a group.
	Heading *approver.Share
}

// key is what the row is about.
func (r waitingRow) key() intent.ID {
	if r.IsPlan {
		return r.Place.Plan
	}
	return r.ID
}

type waiting struct {
	*approver.Queue
	Query approver.QueueQuery
	// Asked is the filters, as the form sent them.
	Asked url.Values
	Rows  []waitingRow
	// More counts the rows that wait behind the notice, which leads to Here.
	More               int
	Here, First, Later string
	Observed           []string
}

// Total is how much waits, whatever the filters.
func (w waiting) Total() int { return w.Decisions + w.Findings }

// Filtered reports whether the query could leave any of that out.
func (w waiting) Filtered() bool {
	return len(w.Query.Words) > 0 || w.Query.Tool != "" || w.Query.Caller != "" || w.Query.Status != ""
}

func (v *visit) queueQuery() (q approver.QueueQuery, asked url.Values, err error) {
	asked = url.Values{}
	for _, name := range []string{"q", "tool", "caller", "status", "sort", "group"} {
		if value := v.field(name); value != "" {
			asked.Set(name, value)
		}
	}
	for name, choices := range map[string][]string{"status": {"pending", "unknown"}, "sort": {"expiry"}, "group": {"tool", "caller"}} {
		if asked.Has(name) && !slices.Contains(choices, asked.Get(name)) {
			return q, nil, intent.Refuse(intent.CodeInvalid, "The %s must be %s, or left out.", name, strings.Join(choices, " or "))
		}
	}
	q = approver.QueueQuery{
		Viewer: v.Person, Tool: asked.Get("tool"), Caller: asked.Get("caller"), Status: intent.Status(asked.Get("status")),
		Group: approver.Grouping(asked.Get("group")), Soonest: asked.Has("sort"), Limit: pageSize, Cursor: v.field("cursor"),
	}
	q.Words, err = search.Words(asked.Get("q"))
	return q, asked, err
}

// waitingPage answers a poll with the rows that the page has, in their places, so that none moves under the pointer.
func (b *inbox) waitingPage(v *visit) (err error) {
	var w waiting
	if w.Query, w.Asked, err = v.queueQuery(); err != nil {
		return err
	}
	if w.Queue, err = b.Approver.Queue(v.Context(), w.Query); err != nil {
		return err
	}
	for _, in := range w.Intents {
		w.Rows = append(w.Rows, b.row(v, w.Queue, in))
	}
	next := w.Next
	if shown := strings.Fields(v.field("shown")); len(shown) > 0 {
		if err := b.keepPlaces(v, &w, shown[:min(len(shown), pageSize)]); err != nil {
			return err
		}
		next = v.field("then") // The next page goes on from the rows that are shown.
	}
	w.head()
	w.Here, w.First, w.Observed = withQuery(home, w.Asked, "cursor", w.Query.Cursor), withQuery(home, w.Asked), b.observed(v)
	if next != "" {
		w.Later = withQuery(home, w.Asked, "cursor", next)
	}
	w.Tools, w.Callers = offered(w.Tools, w.Query.Tool), offered(w.Callers, w.Query.Caller)

	state := []string{fmt.Sprint(w.Decisions, w.Findings, w.Matches, w.Rough, w.More, w.Newest.UnixNano(), w.Observed)}
	var ids []string
	for _, r := range w.Rows {
		ids, state = append(ids, string(r.ID)), append(state, fmt.Sprint(r.state(), r.Waits, r.Plan != nil && r.Plan.Halted != nil))
	}
	f := frame{
		Title: "Waiting for you", Tab: home, Version: version(state...),
		Source: withQuery(home, w.Asked, "cursor", w.Query.Cursor, "shown", strings.Join(ids, " "), "then", next),
	}
	if total := w.Total(); total > 0 {
		f.Title = "(" + number(total) + ") " + f.Title
	}
	if v.unchanged(f.Version) {
		return nil
	}
	return show(v, "waiting", f, w)
}

func (b *inbox) row(v *visit, queue *approver.Queue, in *intent.Intent) waitingRow {
	r := waitingRow{viewed: b.view(v, in), IsPlan: in.Place != nil && !in.WasInDoubt()}
	if r.Waits = r.Needed || in.NeedsFinding(v.Person); r.IsPlan {
		r.Plan = queue.Plans[in.Place.Plan]
		r.Waits = r.Plan != nil
	}
	return r
}

// keepPlaces puts the rows that are shown in place of the page's, and counts those that a reload would add.
func (b *inbox) keepPlaces(v *visit, w *waiting, shown []string) error {
	calls, err := b.getAll(v, shown)
	if err != nil {
		return err
	}
	fresh := w.Rows
	w.Rows = nil
	for _, in := range calls {
		r := b.row(v, w.Queue, in)
		w.Rows, fresh = append(w.Rows, r), slices.DeleteFunc(fresh, func(other waitingRow) bool { return other.key() == r.key() })
	}
	if w.More = len(fresh); w.More == 0 && !slices.ContainsFunc(w.Rows, func(r waitingRow) bool { return r.Waits }) {
		w.Rows = nil // There is nothing left to point at.
	}
	return nil
}

// head gives the first row of each group its heading.
func (w *waiting) head() {
	last := ""
	for i, r := range w.Rows {
		tool := r.Tool
		if r.IsPlan {
			tool = api.ToolPlan
		}
		if group := w.Query.Group.Of(tool, r.Caller); group != last {
			heading := approver.Share{Name: group, Label: tool, Count: w.Groups[group]}
			if w.Query.Group == approver.ByCaller {
				heading.Label = r.Caller.Label()
			}
			w.Rows[i].Heading, last = &heading, group
		}
	}
}

// offered returns the largest shares, and always the one that is chosen.
func offered(shares []approver.Share, chosen string) []approver.Share {
	largest := slices.Clip(shares[:min(len(shares), maxShares)])
	switch i := slices.IndexFunc(shares, func(s approver.Share) bool { return s.Name == chosen }); {
	case i >= maxShares:
		return append(largest, shares[i])
	case i < 0 && chosen != "":
		return append(largest, approver.Share{Name: chosen, Label: chosen})
	}
	return largest
}

// observed names the tools that run without the approval that the viewer would give or oversee.
func (b *inbox) observed(v *visit) (names []string) {
	for _, tool := range b.Policy.Current().Tools() {
		if tool.Gated() && tool.Spec.Approval.Observe && (tool.MayApprove(v.Person) || v.Person.Has(intent.RoleAdmin) || v.Person.Has(intent.RoleAudit)) {
			names = append(names, tool.Name)
		}
	}
	return names
}
