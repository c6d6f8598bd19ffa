package reports

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/search"
)

const (
	// chunk is how many calls are held at a time, and maxChunks how many of those one page looks through.
	chunk, maxChunks = 2500, 8
	// maxSummary is in characters.
	maxSummary = 300
	// partly begins the cursors of a search for words that has shown all of its exact matches.
	partly = "p"
)

// A Query selects calls by when they were asked for, and by what they are now.
type Query struct {
	entry.Filter
	// Words must each occur in a call's summary, arguments, audited fields, tool or IDs.
	Words []string
}

// ParseQuery is [entry.ParseFilter] with the words of the parameter q.
func ParseQuery(tenant string, parameter func(name string) string) (Query, error) {
	filter, err := entry.ParseFilter(tenant, parameter)
	if err != nil {
		return Query{Filter: filter}, err
	}
	words, err := search.Words(parameter("q"))
	return Query{Filter: filter, Words: words}, err
}

// Calls returns a page of the calls that a query selects, newest first. Exact matches of its words come before all others.
func (r *Reporter) Calls(ctx context.Context, viewer intent.Principal, q Query, cursor string, limit int) (page api.CallReport, err error) {
	err = r.pages(ctx, viewer, q, cursor, limit, func(first api.CallReport) bool {
		page = first
		return false
	})
	return page, err
}

// AllCalls shows every page, as one report. It refuses while the log is behind, since a file cannot say that it is incomplete.
func (r *Reporter) AllCalls(ctx context.Context, viewer intent.Principal, q Query, show func([]*report.Call)) error {
	var behind error
	err := r.pages(ctx, viewer, q, "", chunk, func(page api.CallReport) bool {
		if page.Behind {
			behind = intent.Refuse(intent.CodeAuditBehind, "%s", api.AuditBehind)
			return false
		}
		show(page.Calls)
		return true
	})
	return errors.Join(err, behind)
}

func (r *Reporter) pages(ctx context.Context, viewer intent.Principal, q Query, cursor string, limit int, more func(api.CallReport) bool) error {
	end, err := r.begin(viewer)
	if err != nil {
		return err
	}
	defer end()
	page := api.CallReport{Behind: cursor == "" && r.Behind(ctx)}
	names, err := r.Directory(ctx, viewer)
	if err != nil {
		return err
	}
	q.Tenant = viewer.Tenant
	if page.Meant, err = names.Resolve(&q.Filter); err != nil {
		return err
	}
	if err := r.record(ctx, viewer, entry.Activity{Action: entry.ReportRead}); err != nil {
		return err
	}
	for {
		if page.Calls, page.Next, err = r.page(ctx, names, q, cursor, limit); err != nil || !more(page) || page.Next == "" {
			return err
		}
		cursor = page.Next
	}
}

// page goes through the range twice if there are words to find: for the exact matches, and then for the others.
func (r *Reporter) page(ctx context.Context, names *Directory, q Query, cursor string, limit int) (found []*report.Call, next string, err error) {
	pass, wanted := "", search.Exact
	if rest, second := strings.CutPrefix(cursor, partly); second {
		pass, wanted, cursor = partly, search.Partial, rest
	}
	for size, chunks := min(limit, chunk), 0; chunks < maxChunks; size, chunks = min(8*size, chunk), chunks+1 {
		var calls []*report.Call
		if calls, cursor, err = r.opts.Audit.Calls(ctx, q.Filter, cursor, size); err != nil {
			return nil, "", err
		}
		calls = slices.DeleteFunc(calls, func(c *report.Call) bool { return !c.Matches(q.Filter) })
		matches, err := r.join(ctx, names, calls, q.Words)
		if err != nil {
			return nil, "", err
		}
		for _, c := range calls {
			if matches[c] != wanted {
				continue
			} else if len(found) == limit {
				return found, pass + found[limit-1].Cursor, nil
			}
			found = append(found, c)
		}
		if cursor == "" {
			if pass == partly || len(q.Words) == 0 {
				return found, "", nil
			}
			pass, wanted = partly, search.Partial
		}
		if len(found) == limit {
			break
		}
	}
	return found, pass + cursor, nil
}

// join gives the calls their summaries, and their people the names that they had then. Where those are erased, people get the
// names that they were last seen with. It returns how each call matches the words, since no arguments are kept.
func (r *Reporter) join(ctx context.Context, names *Directory, calls []*report.Call, words []string) (map[*report.Call]search.Match, error) {
	type part struct {
		call *report.Call
		act  *report.Act
	}
	matches, parts := make(map[*report.Call]search.Match, len(calls)), map[uint64]part{}
	match := func(c *report.Call, texts ...string) {
		if matches[c] = search.Exact; len(words) > 0 {
			matches[c] = search.Find(words, append(texts, string(c.ID), c.ID.Short(), string(c.Plan), c.Plan.Short(), c.Tool, c.Rule, string(c.Code), string(c.Fields))...)
		}
	}
	for _, c := range calls {
		c.Erased = c.ID != ""
		match(c)
		for _, act := range c.Acts() {
			if name := names.Name(act.Subject); name != act.Subject {
				act.Name = name
			}
			if c.ID != "" {
				parts[act.Record] = part{c, act}
			}
		}
	}
	return matches, r.opts.Intents.EventsAt(ctx, slices.Collect(maps.Keys(parts)), func(e *intent.Event) {
		// After a restore, another event can have the place of one that was lost.
		p := parts[e.Seq]
		if e.About.Tenant != names.tenant || e.About.Intent != p.call.ID || e.Actor() == nil {
			return
		}
		p.act.Name = cmp.Or(e.Actor().Name, p.act.Name)
		if request := e.Request; request != nil && len(request.Arguments) > 0 {
			p.call.Erased, p.call.Summary = false, summary(request)
			match(p.call, request.Summary, string(request.Arguments))
		}
	})
}

// summary is the start of the arguments for a tool that has no template.
func summary(request *intent.Request) string {
	whole := request.Summary
	if whole == "" {
		whole = string(request.Arguments)
	}
	start := fmt.Sprintf("%.*s", maxSummary, whole)
	if len(start) < len(whole) {
		start += "…"
	}
	return start
}
