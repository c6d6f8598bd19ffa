package approver

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// maxSearched is how many intents one page of a search reads, at most, to see whether they have its words.
const maxSearched = 300

// A Grouping is what the rows of a queue are kept together by. The zero one keeps none together.
type Grouping string

// The groupings.
const (
	ByTool   Grouping = "tool"
	ByCaller Grouping = "caller"
)

// Of returns the group of a call. A plan has the tool [api.ToolPlan].
func (g Grouping) Of(tool string, caller intent.Principal) string {
	switch g {
	case ByTool:
		return tool
	case ByCaller:
		return caller.Subject
	}
	return ""
}

// A QueueQuery selects among what waits for Viewer.
type QueueQuery struct {
	Viewer intent.Principal
	// These narrow the list unless they are empty. Status is pending or unknown, and Words are in lower case.
	Tool, Caller string
	Status       intent.Status
	Words        []string

	Group Grouping
	// Soonest puts first what expires first, instead of what is newest.
	Soonest bool
	Limit   int
	Cursor  string
}

// A Queue is what waits for one person. A plan counts as one call.
type Queue struct {
	// These cover all of it, whatever the query selects. Newest is when the last call was asked for.
	Decisions, Findings int
	Newest              time.Time
	Tools, Callers      []Share
	Plans               map[intent.ID]*WaitingPlan

	// Matches is how many the query selects, and Groups how many of those each group has.
	// They are upper bounds if Rough is set, which it is until a search with many candidates has been counted.
	Matches int
	Groups  map[string]int
	Rough   bool

	// Intents is the page, with one step for each plan. Next is empty after the last.
	Intents []*intent.Intent
	Next    string
}

// A Share is how much of a queue one tool or caller has.
type Share struct {
	Name, Label string
	Count       int
}

// A WaitingPlan sums up the steps of a plan that wait for the viewer.
type WaitingPlan struct {
	StepUp bool
	Halted *intent.Refusal
	// candidates are those that may have the query's words.
	candidates []*item
}

// A kind is the calls that the view cannot tell apart but for their voters, and so judges together.
type kind struct {
	tool, group string
	caller      *intent.Principal
	selected    bool
	halted      *intent.Refusal
	// needed is whether the viewer's vote would help after those of voters.
	needed bool
	voters []intent.Decision

	waiting, matches int
}

type kindKey struct {
	request          *intent.Request
	escalated, votes int32
	planned          bool
}

// A survey is one pass over the view, which reads no intent.
type survey struct {
	QueueQuery
	Queue
	halted func(*intent.Request) *intent.Refusal
	sketch intents.Sketch
	kinds  map[kindKey]*kind
	line   line
	// candidates are the intents that may have the query's words, every step of a plan included.
	candidates []*item
}

// Queue returns the calls that need the viewer's vote, and the unknown outcomes that need their finding.
func (a *Approver) Queue(ctx context.Context, q QueueQuery) (*Queue, error) {
	after, err := parseCursor(q.Cursor)
	if err == nil {
		err = a.opts.View.CatchUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	s := &survey{QueueQuery: q, halted: a.Halted, sketch: intents.SketchOf(q.Words...), kinds: map[kindKey]*kind{}}
	s.Plans = map[intent.ID]*WaitingPlan{}
	for seen := range a.opts.View.All() {
		if (seen.Status() == intent.Pending || seen.Status() == intent.Unknown) && seen.Data.request.Caller.Tenant == q.Viewer.Tenant {
			s.consider(seen)
		}
	}
	if len(q.Words) > 0 {
		if err := a.sift(ctx, s); err != nil {
			return nil, err
		}
	}
	s.count()
	if q.Cursor != "" {
		s.line = slices.DeleteFunc(s.line, func(p position) bool { return p.compare(after) <= 0 })
	}
	return &s.Queue, a.readPage(ctx, s)
}

// Halted returns the refusal that a halt has ready for a call, or nil.
func (a *Approver) Halted(r *intent.Request) *intent.Refusal {
	return a.opts.Directives.Known(r.Caller.Tenant).Halted(r.Caller, r.Tool, a.opts.Policy.Current().Names(r.Tool)...)
}

func (s *survey) consider(seen *item) {
	d, pending := &seen.Data, seen.Status() == intent.Pending
	k := s.kindOf(seen)
	if pending && !k.needs(seen, &s.Viewer) || !pending && !outline(seen).NeedsFinding(s.Viewer) {
		return
	}
	var plan *WaitingPlan
	var counted bool
	if pending && d.place != nil {
		if plan, counted = s.Plans[d.place.Plan]; !counted {
			plan = &WaitingPlan{}
			s.Plans[d.place.Plan] = plan
		}
		plan.StepUp, plan.Halted = plan.StepUp || d.request.Terms.StepUp, cmp.Or(plan.Halted, k.halted)
	}
	if !counted {
		if k.waiting++; pending {
			s.Decisions++
		} else {
			s.Findings++
		}
		if d.askedAt.After(s.Newest) {
			s.Newest = d.askedAt
		}
	}
	if !k.selected || s.Status != "" && s.Status != seen.Status() || len(s.Words) > 0 && !d.words.MayHave(&s.sketch) {
		return
	}
	if len(s.Words) > 0 {
		s.candidates = append(s.candidates, seen)
	}
	if plan != nil {
		if plan.candidates = append(plan.candidates, seen); len(plan.candidates) > 1 {
			return
		}
	}
	if len(s.line) == cap(s.line) {
		s.line = slices.Grow(s.line, 3*len(s.line)) // Append grows a long line in small steps, and so copies it often.
	}
	s.line = append(s.line, position{kind: k, rank: rank(seen, s.Soonest), item: seen})
}

func (s *survey) kindOf(seen *item) *kind {
	d := &seen.Data
	key := kindKey{d.request, int32(d.escalated), int32(len(d.decisions)), d.place != nil && seen.Status() == intent.Pending}
	k := s.kinds[key]
	if k == nil {
		in := outline(seen)
		in.Status = intent.Pending // Those whose outcome is unknown share the kind, and do not ask what it needs.
		k = &kind{tool: in.Tool, caller: &d.request.Caller, needed: in.Needs(s.Viewer), voters: d.decisions}
		if key.planned {
			k.tool, k.halted = api.ToolPlan, s.halted(d.request)
		}
		k.group = s.Group.Of(k.tool, in.Caller)
		k.selected = (s.Tool == "" || s.Tool == k.tool) && (s.Caller == "" || in.Caller.Named(s.Caller))
		s.kinds[key] = k
	}
	return k
}

func (k *kind) needs(seen *item, viewer *intent.Principal) bool {
	for i := range k.voters {
		if was, is := &k.voters[i].By, &seen.Data.decisions[i].By; was.Subject != is.Subject || was.Alias != is.Alias || !slices.Equal(was.Roles, is.Roles) {
			k.needed, k.voters = outline(seen).Needs(*viewer), seen.Data.decisions
			break
		}
	}
	return k.needed
}

func (s *survey) count() {
	for _, p := range s.line {
		p.kind.matches++
	}
	s.Matches, s.Groups = len(s.line), map[string]int{}
	tools, callers := map[string]Share{}, map[string]Share{}
	for _, k := range s.kinds {
		if k.waiting > 0 {
			s.Groups[k.group] += k.matches
			tools[k.tool] = Share{k.tool, k.tool, tools[k.tool].Count + k.waiting}
			callers[k.caller.Subject] = Share{k.caller.Subject, k.caller.Label(), callers[k.caller.Subject].Count + k.waiting}
		}
	}
	largest := func(a, b Share) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Name, b.Name)) }
	s.Tools, s.Callers = slices.SortedFunc(maps.Values(tools), largest), slices.SortedFunc(maps.Values(callers), largest)
}

// readPage takes from the front of the line. A page that has cost too much is returned short.
func (a *Approver) readPage(ctx context.Context, s *survey) error {
	const maxWeight = 4 << 20
	var reads, weight int
	for p := range s.line.inOrder() {
		in, cost, err := a.readAt(ctx, s, p)
		if err != nil {
			return err
		}
		if reads += cost; in != nil {
			s.Intents, weight = append(s.Intents, in), weight+in.Weight()
		}
		if len(s.line) > 0 && (len(s.Intents) >= s.Limit || reads >= maxSearched || weight >= maxWeight) {
			s.Next = p.cursor()
			break
		}
	}
	return nil
}

// behind returns the intents that a position stands for: a plan's candidates, or the one call.
func (s *survey) behind(p position) []*item {
	if place := p.item.Data.place; place != nil && p.item.Status() == intent.Pending {
		return s.Plans[place.Plan].candidates
	}
	return []*item{p.item}
}

// readAt returns the intent at a position, or nil unless it has the query's words, and how many reads that took.
func (a *Approver) readAt(ctx context.Context, s *survey, p position) (_ *intent.Intent, reads int, err error) {
	for _, seen := range s.behind(p) {
		reads++
		in, err := a.opts.Intents.GetAsOf(ctx, seen.Ref(), seen.Revision)
		if err != nil && !errors.Is(err, intent.ErrNotFound) {
			return nil, reads, err
		}
		if err == nil && in.VisibleTo(s.Viewer) && (len(s.Words) == 0 || intents.Find(in, s.Words) != search.NoMatch) {
			return in, reads, nil
		}
	}
	return nil, reads, nil
}
