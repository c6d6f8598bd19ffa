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
	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	maxWait = 45 * time.Second
	// maxBatches bounds the reads of one request.
	maxBatches = 2000
)

func (a *Auditor) tail(r *http.Request, viewer intent.Principal, closing <-chan struct{}) (tail api.AuditTail, err error) {
	if err := a.admit(viewer); err != nil {
		return tail, err
	}
	limit, err := web.Limit(r, 100, 10_000)
	if err != nil {
		return tail, err
	}
	ctx, params := r.Context(), r.URL.Query()
	if params.Get("cursor") == "" {
		a.catchUp(ctx)
		return a.latest(ctx, viewer.Tenant, limit)
	}
	after, cursorErr := strconv.ParseUint(params.Get("cursor"), 10, 63)
	wait, waitErr := time.ParseDuration(cmp.Or(params.Get("wait"), "0s"))
	if cursorErr != nil || waitErr != nil {
		return tail, intent.Refuse(intent.CodeInvalid, "The cursor must be one that this route returned, and wait a duration such as 30s.")
	}
	for enough := time.After(min(wait, maxWait)); ; {
		_, advanced := a.progress()
		if tail.Entries, after, err = a.following(ctx, viewer.Tenant, after, limit); err != nil {
			return tail, err
		}
		if tail.Next = strconv.FormatUint(after, 10); len(tail.Entries) > 0 {
			return tail, nil
		}
		select {
		case <-advanced:
		case <-enough:
			return tail, nil
		case <-closing:
			return tail, nil
		case <-ctx.Done():
			return tail, nil
		}
	}
}

func (a *Auditor) latest(ctx context.Context, tenant string, limit int) (tail api.AuditTail, err error) {
	batch, err := a.opts.Audit.Head(ctx)
	if err != nil {
		return tail, err
	}
	tail.Next = strconv.FormatUint(batch.Seq, 10)
	for range max(maxBatches, limit) {
		entries, err := entriesOf(batch, tenant)
		if err != nil {
			return tail, err
		}
		slices.Reverse(entries)
		if tail.Entries = append(tail.Entries, entries...); len(tail.Entries) >= limit || batch.Seq <= 1 {
			break
		}
		if batch, err = a.opts.Audit.Batch(ctx, batch.Seq-1); err != nil {
			return tail, err
		}
	}
	tail.Entries = tail.Entries[:min(limit, len(tail.Entries))]
	slices.Reverse(tail.Entries)
	return tail, nil
}

// following reads whole batches, so it can return somewhat more than limit.
func (a *Auditor) following(ctx context.Context, tenant string, after uint64, limit int) (entries []entry.Entry, last uint64, err error) {
	for reads := 0; reads < maxBatches && len(entries) < limit; reads++ {
		batch, err := a.opts.Audit.Batch(ctx, after+1)
		if err != nil || batch.Seq == 0 {
			return entries, after, err
		}
		more, err := entriesOf(batch, tenant)
		if err != nil {
			return entries, after, err
		}
		entries, after = append(entries, more...), batch.Seq
	}
	return entries, after, nil
}

// entriesOf includes the counts of anonymous requests, which belong to no tenant.
func entriesOf(batch *auditlog.Batch, tenant string) ([]entry.Entry, error) {
	entries, err := batch.Entries()
	return slices.DeleteFunc(entries, func(e entry.Entry) bool { return e.Tenant != tenant && e.Tenant != "" }), err
}
