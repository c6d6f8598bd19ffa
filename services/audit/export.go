package audit

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/quota"
)

// Each export holds a batch and its buffers, and keeps the store reading.
const (
	exportsPerCaller = 2
	exportsPerTenant = 4
	exportsInAll     = 16
)

// beginExport returns nil if there is no room for another export.
func (a *Auditor) beginExport(viewer intent.Principal) (end func()) {
	own := a.exports.Take(viewer, 1, exportsPerCaller, exportsPerTenant)
	if own == nil {
		return nil
	}
	return quota.Both(own, a.allExports.Take(struct{}{}, 1, exportsInAll))
}

func (a *Auditor) serveExport(w http.ResponseWriter, r *http.Request) error {
	ctx, viewer := r.Context(), identity.From(r.Context())
	release := a.beginExport(viewer)
	if release == nil {
		web.TooMany(w, fmt.Sprintf("A caller may have %d exports under way, a tenant %d, and all together %d. Retry when one has ended.",
			exportsPerCaller, exportsPerTenant, exportsInAll))
		return nil
	}
	defer release()
	h, err := a.currentHead(ctx)
	if err != nil {
		return err
	}
	origin := r.URL.Query().Get("origin")
	last, err := a.chain.lastBatch(ctx, h, func(b *auditlog.Batch) bool { return origin == "" || b.Origin == origin })
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", api.AuditExportType)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := a.chain.export(ctx, w, h, last, viewer.Tenant); err != nil && ctx.Err() == nil {
		a.abortExport(w, err)
	}
	return nil
}

// abortExport comes after the status has gone. It says why, and breaks the connection for the clients that read no further.
func (a *Auditor) abortExport(w http.ResponseWriter, err error) {
	a.opts.Log.Error("exporting the audit log", "error", err)
	failure := api.AuditExportFailure{Error: "The audit log could not be read."}
	if refusal := intent.AsRefusal(err); refusal != nil {
		failure.Error = refusal.Message
	}
	line, _ := json.Marshal(failure) // The text is nodgate's own.
	_, _ = w.Write(append(line, '\n'))
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// lastBatch returns the last batch of the newest origin that is wanted.
func (c chain) lastBatch(ctx context.Context, h *head, wanted func(*auditlog.Batch) bool) (last *auditlog.Batch, err error) {
	for last = h.Batch; err == nil && !wanted(last); last, err = c.reader(h).Batch(ctx, last.Start-1) {
		if last.Start == 1 {
			return nil, intent.Refuse(intent.CodeNotFound, "The audit log has no such origin.")
		}
	}
	return last, err
}

func (c chain) export(ctx context.Context, out io.Writer, h *head, last *auditlog.Batch, tenant string) error {
	exporter, err := proof.NewExporter(out, h.signer, h.keys, tenant, last.Checkpoint)
	if err != nil {
		return err
	}
	for seq := last.Start; seq <= last.Seq; seq++ {
		batch, err := c.reader(h).Batch(ctx, seq)
		if err != nil {
			return err
		}
		for _, line := range batch.Lines {
			owner, err := tenantOf(line)
			if err == nil {
				err = exporter.Add(owner, line)
			}
			if err != nil {
				return err
			}
		}
	}
	return exporter.Close()
}
