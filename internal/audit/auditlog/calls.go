package auditlog

import (
	"context"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/internal/intent"
)

// Calls returns up to limit of the calls that were asked for or refused in the filter's range, newest first, each as it stands now.
// Of the filter's other fields it heeds Tenant, Intent and Tool. Like Browse it checks no signature, and a short page can have a next.
func (l *Log) Calls(ctx context.Context, f entry.Filter, cursor string, limit int) (calls []*report.Call, next string, err error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, "", err
	}
	r := Reader{log: l, head: head}
	firsts, err := r.Search(ctx, entry.Filter{
		Tenant: f.Tenant, Intent: f.Intent, Tool: f.Tool, From: f.From, Until: f.Until,
		Events: []string{string(intent.EventRequested), string(entry.CallRefused)},
	}, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	open, oldest := map[string]*report.Call{}, uint64(0)
	for i := range firsts.Entries {
		if first := &firsts.Entries[i]; first.Tenant == f.Tenant {
			call := report.Begin(first)
			call.Cursor, calls = firsts.Places[i].Cursor(), append(calls, call)
			if first.OfIntent() {
				open[string(call.ID)], oldest = call, firsts.Places[i].Batch
			}
		}
	}
	return calls, firsts.Next, r.complete(ctx, f.Tenant, open, oldest)
}

// complete applies the entries from a batch on to the calls that they belong to, until no more can come.
func (r Reader) complete(ctx context.Context, tenant string, open map[string]*report.Call, from uint64) error {
	watched := entry.Watchlist{}
	for _, call := range open {
		watched.Watch(tenant, call.ID, 1)
	}
	batches := &sieve{Reader: r, screen: watched.Screen}
	for seq := from; len(open) > 0 && seq <= r.head.Seq; seq++ {
		batch, err := batches.read(ctx, seq)
		if err != nil {
			return err
		} else if batch == nil {
			continue
		}
		for _, line := range batch.Lines {
			call := open[string(entry.Peek(line, entry.IntentMember))]
			if call == nil || string(entry.Peek(line, entry.EventMember)) == string(intent.EventRequested) {
				continue
			}
			logged, err := batch.decode(line)
			if err != nil {
				return err
			}
			if logged.Tenant != tenant || logged.Intent != call.ID || !logged.OfIntent() {
				continue
			}
			if call.Apply(&logged); call.Closed() {
				delete(open, string(call.ID))
				watched.Watch(tenant, call.ID, -1)
			}
		}
	}
	return nil
}
