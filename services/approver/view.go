package approver

import (
	"cmp"
	"context"
	"iter"
	"reflect"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/roster"
)

// A View holds the intents that are not final, without their text.
type View = intents.View[summary]

type item = intents.Item[summary]

// A summary is enough of an intent to tell whom it waits for, and which directives and searches concern it.
type summary struct {
	// request is without what differs from call to call, so that a caller's intents share one.
	request *intent.Request
	askedAt time.Time
	words   intents.Sketch
	*particulars
}

// particulars are what few of the intents in a long queue have. The others share noParticulars.
type particulars struct {
	repeat    *intent.Repeat
	place     *intent.Place
	escalated int
	decisions []intent.Decision
	// findings has each person's last.
	findings []intent.Resolution
}

var noParticulars = &particulars{}

// own gives the summary particulars that it can change.
func (s *summary) own() *particulars {
	s.particulars = new(*s.particulars)
	return s.particulars
}

type indexer struct {
	store  *intents.Store
	people *roster.Roster
	// requests holds the last one of each kind.
	requests *lru.Cache[requestKind, *intent.Request]
}

type requestKind struct {
	intents.Call
	client, rule string
}

// OpenView returns one that has caught up.
func OpenView(ctx context.Context, s *intents.Store, people *roster.Roster) (*View, error) {
	x := indexer{store: s, people: people, requests: log.NewCache[requestKind, *intent.Request](4096)}
	return intents.OpenView(ctx, s, intents.Index[summary]{Name: "approver", Keep: x.keep})
}

func (x indexer) keep(ctx context.Context, seen *item, r intents.Record) bool {
	d := &seen.Data
	d.particulars = cmp.Or(d.particulars, noParticulars)
	if r.Event.Actor() != nil {
		var err error
		if r, err = x.store.Open(ctx, r); err != nil {
			d.words = intents.AnyWords
		}
		d.words.Add(r.Event)
	}
	switch e := r.Event; {
	case e.Request != nil:
		x.people.Saw(e.Request.Caller)
		d.request, d.askedAt, d.particulars = x.shared(seen.Call(), e.Request), e.At, particularsOf(e.Request)
	case e.Type == intent.EventEscalated:
		d.own().escalated++
	case e.Decision != nil:
		x.sawVoter(*e.Decision)
		bare, _ := e.Split()
		d.own().decisions = append(slices.Clip(d.decisions), *bare.Decision)
	case e.Resolution != nil:
		bare, _ := e.Split()
		earlier := func(r intent.Resolution) bool { return r.By.Is(e.Resolution.By) }
		d.own().findings = append(slices.DeleteFunc(slices.Clone(d.findings), earlier), *bare.Resolution)
	case e.Type == intent.EventVotesVoided:
		d.own().decisions = nil
	}
	return d.request != nil
}

func particularsOf(r *intent.Request) *particulars {
	escalated := r.Terms.After(0).Escalated
	if r.Repeat == nil && r.Place == nil && escalated == 0 {
		return noParticulars
	}
	p := &particulars{repeat: r.Repeat, escalated: escalated}
	if r.Place != nil {
		p.place = new(*r.Place)
		p.place.Title = ""
	}
	return p
}

func (x indexer) shared(call intents.Call, whole *intent.Request) *intent.Request {
	request := &intent.Request{
		Call: intent.Call{Caller: whole.Caller, Tool: whole.Tool, Definition: whole.Definition}, Terms: whole.Terms, KeyGeneration: whole.KeyGeneration,
	}
	kind := requestKind{call, whole.Caller.Client, whole.Terms.Rule}
	if last, _ := x.requests.Get(kind); reflect.DeepEqual(last, request) {
		return last
	}
	x.requests.Add(kind, request)
	return request
}

// sawVoter covers chat users, who come without a token.
func (x indexer) sawVoter(d intent.Decision) {
	if d.By.Client == d.Channel {
		d.By.Name = "" // It may be a chat profile's, which anybody can set to another's address.
	}
	x.people.Saw(d.By)
}

func deadline(seen *item) time.Time {
	if seen.Status() == intent.Pending {
		return seen.Data.askedAt.Add(seen.Data.request.Terms.DecideWithin)
	}
	return seen.Since().Add(seen.Data.request.Terms.RunWithin)
}

// nextChange returns when a waiting intent expires, or is escalated if that is sooner.
func nextChange(seen *item) time.Time {
	if d := &seen.Data; seen.Status() == intent.Pending && d.escalated < len(d.request.Terms.Escalations) {
		return d.askedAt.Add(d.request.Terms.Escalations[d.escalated].After)
	}
	return deadline(seen)
}

// outline returns the intent as far as the view knows it. That tells when to look at the real one, and authorizes nothing.
func outline(seen *item) *intent.Intent {
	d := &seen.Data
	in := &intent.Intent{
		ID: seen.ID, Request: *d.request, AskedAt: d.askedAt, Status: seen.Status(), Deadline: deadline(seen),
		Decisions: d.decisions, Resolutions: d.findings, History: []intent.Step{{Seq: seen.Origin}},
	}
	in.Repeat, in.Place, in.Terms.Escalated = d.repeat, d.place, d.escalated
	return in
}

// outlines yields a tenant's intents that have one of the statuses, newest first.
func (a *Approver) outlines(tenant string, statuses ...intent.Status) iter.Seq[*intent.Intent] {
	return func(yield func(*intent.Intent) bool) {
		for seen := range a.opts.View.All() {
			if slices.Contains(statuses, seen.Status()) && seen.Call().Tenant == tenant && !yield(outline(seen)) {
				return
			}
		}
	}
}

// Pending returns the IDs of a tenant's intents that wait for people, oldest first.
func (a *Approver) Pending(ctx context.Context, tenant string) (ids []intent.ID, err error) {
	err = a.opts.View.CatchUp(ctx)
	for in := range a.outlines(tenant, intent.Pending) {
		ids = append(ids, in.ID)
	}
	slices.Reverse(ids)
	return ids, err
}

// List returns a page of the intents that the query's viewer may see.
func (a *Approver) List(ctx context.Context, q intents.Query) (*intents.Page, error) {
	q.Directory = a.opts.Directory
	wanted := intents.SketchOf(q.Words...)
	return a.opts.View.List(ctx, q, func(seen *item) bool { return seen.Data.words.MayHave(&wanted) && outline(seen).VisibleTo(q.Viewer) })
}
