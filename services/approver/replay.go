package approver

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/intents"
)

// StoredCalls returns a page of a tenant's calls, for a replay. The candidate configuration never comes here,
// where its variables would be filled from the gateway's environment.
func (a *Approver) StoredCalls(ctx context.Context, by intent.Principal, from, until time.Time, cursor uint64) (api.StoredCalls, error) {
	if err := cmp.Or(requireOverseer(by), by.InPerson()); err != nil {
		return api.StoredCalls{}, a.Audited(by, err)
	}
	read, err := a.opts.Intents.ReadPeriod(ctx, intents.Period{Tenant: by.Tenant, From: from, Until: until}, cursor)
	if err != nil {
		return api.StoredCalls{}, err
	}
	page, shown := storedCalls(a.opts.Policy.Current(), read)
	// Each page is on record before it is shown, since a client can begin at any.
	activity := entry.Activity{Action: entry.CallsReplayed, Tenant: by.Tenant, Subject: by.Subject, Client: by.Client, Count: shown}
	if err := a.opts.Notes.Record(ctx, activity); err != nil {
		return api.StoredCalls{}, err
	}
	return page, nil
}

func storedCalls(p *policy.Policy, read intents.PeriodPage) (page api.StoredCalls, shown int) {
	upstream := func(name string) string {
		if tool := p.Known(name); tool != nil && tool.Call.Remote != nil {
			return tool.Call.Backend.Name + "/" + tool.Call.Remote.Tool
		}
		return ""
	}
	textless := map[api.Textless]int{}
	called := func(at time.Time) {
		if page.First.IsZero() || at.Before(page.First) {
			page.First = at.UTC()
		}
	}
	for _, e := range read.Events {
		event := api.StoredEvent{ID: e.About.Intent, At: e.At.UTC(), Status: e.Status}
		if e.Request != nil {
			called(e.At)
		}
		if r := e.Request; r != nil && len(r.Arguments) == 0 {
			textless[api.Textless{Tool: r.Tool, Because: api.WasErased}]++
			continue
		} else if r != nil {
			event.Call = &api.StoredCall{Call: r.Call, Upstream: upstream(r.Tool), Shown: r.Shown, Repeat: r.Repeat, Plan: e.About.Plan, Approval: api.NewApproval(r.Terms)}
			if shown++; r.Amends != nil {
				event.Call.Amends = r.Amends.Of
			}
		}
		page.Events = append(page.Events, event)
	}
	causes := map[entry.Action]string{entry.Called: api.WasUngated, entry.CallRefused: api.WasRefused}
	for _, activity := range read.Activities {
		if because := causes[activity.Action]; because != "" {
			called(activity.At)
			textless[api.Textless{Tool: activity.Tool, Because: because}] += max(activity.Count, 1)
		}
	}
	for _, group := range slices.SortedFunc(maps.Keys(textless), func(a, b api.Textless) int {
		return cmp.Or(cmp.Compare(a.Tool, b.Tool), cmp.Compare(a.Because, b.Because))
	}) {
		group.Calls, group.Upstream = textless[group], upstream(group.Tool)
		page.Textless = append(page.Textless, group)
	}
	if page.WholeSince = time.Now().UTC().Add(-p.Retention.AllAges()[0]); read.Next > 0 {
		page.Next = strconv.FormatUint(read.Next, 10)
	}
	return page, shown
}
