package reports

import (
	"cmp"
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/internal/intent"
)

// An overview stops at either bound, and says how far back it came.
const (
	maxOverviewCalls = 1_000_000
	maxOverviewTime  = 30 * time.Second
)

// Overview adds up the calls in a filter's range, of its tool if it has one. It opens no text.
func (r *Reporter) Overview(ctx context.Context, viewer intent.Principal, f entry.Filter) (o api.Overview, err error) {
	end, err := r.begin(viewer)
	if err != nil {
		return o, err
	}
	defer end()
	f.Tenant, o.From, o.Until, o.Behind = viewer.Tenant, f.From, f.Until, r.Behind(ctx)
	var tally report.Tally
	reached := cmp.Or(f.Until, time.Now().UTC())
	for cursor, counted, start := "", 0, time.Now(); ; {
		var calls []*report.Call
		if calls, cursor, err = r.opts.Audit.Calls(ctx, f, cursor, chunk); err != nil {
			return o, err
		}
		for _, c := range calls {
			tally.Add(c)
			reached = c.Asked.At
		}
		if counted += len(calls); cursor == "" {
			break
		} else if counted >= maxOverviewCalls || time.Since(start) > maxOverviewTime {
			o.From, o.Cut = reached, true
			break
		}
	}
	o.Tools, o.Routine = tally.Figures()
	return o, nil
}
