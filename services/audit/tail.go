package audit

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	maxWait = 45 * time.Second
	// maxBatches bounds the reads of one request.
	maxBatches = 2000
)

func (a *Auditor) tail(closing context.Context, r *http.Request, viewer intent.Principal) (tail api.AuditTail, err error) {
	limit, err := web.Limit(r, 100, 10_000)
	if err != nil {
		return tail, err
	}
	ctx, params, filter := r.Context(), r.URL.Query(), entry.Filter{Tenant: viewer.Tenant}
	if params.Get("cursor") == "" {
		a.catchUp(ctx)
		page, err := a.opts.Audit.Browse(ctx, filter, "", limit)
		slices.Reverse(page.Entries)
		return api.AuditTail{Entries: page.Entries, Next: strconv.FormatUint(page.Head, 10)}, err
	}
	after, cursorErr := strconv.ParseUint(params.Get("cursor"), 10, 63)
	wait, waitErr := time.ParseDuration(cmp.Or(params.Get("wait"), "0s"))
	if cursorErr != nil || waitErr != nil {
		return tail, intent.Refuse(intent.CodeInvalid, "The cursor must be one that this route returned, and wait a duration such as 30s.")
	}
	waiting, cancel := context.WithTimeout(ctx, min(wait, maxWait))
	defer cancel()
	defer context.AfterFunc(closing, cancel)()
	for {
		audited := a.audited.Seq()
		if tail.Entries, after, err = a.following(ctx, filter, after, limit); err != nil {
			return tail, err
		}
		if tail.Next = strconv.FormatUint(after, 10); len(tail.Entries) > 0 || waiting.Err() != nil {
			return tail, nil
		}
		_ = a.audited.Reach(waiting, audited+1) // Whatever ends the wait, the log is read once more.
	}
}

// following reads whole batches, so it can return somewhat more than limit.
func (a *Auditor) following(ctx context.Context, filter entry.Filter, after uint64, limit int) (entries []entry.Entry, last uint64, err error) {
	for reads := 0; reads < maxBatches && len(entries) < limit; reads++ {
		batch, err := a.opts.Audit.Batch(ctx, after+1)
		if err != nil || batch.Seq == 0 {
			return entries, after, err
		}
		more, err := batch.Entries()
		if err != nil {
			return entries, after, err
		}
		more = slices.DeleteFunc(more, func(e entry.Entry) bool { return !filter.Selects(&e) })
		entries, after = append(entries, more...), batch.Seq
	}
	return entries, after, nil
}
