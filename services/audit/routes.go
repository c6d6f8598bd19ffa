package audit

import (
	"context"
	"io"
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// Route adds the audit routes. A request that is waiting for entries returns when closing ends.
func (a *Auditor) Route(closing context.Context, router web.Router) {
	router.Mux.HandleFunc("GET /v1/audit/key", a.serveKeys)
	authenticate := router.Authenticate
	router.Authenticate = func(next http.Handler) http.Handler { return authenticate(a.auditorsOnly(next)) }
	web.Handle(router, "GET /v1/audit/tail", func(r *http.Request, viewer intent.Principal) (api.AuditTail, error) {
		return a.tail(closing, r, viewer)
	})
	web.Handle(router, "GET /v1/audit/entries", a.search)
	web.Handle(router, "GET /v1/audit/checkpoint", a.checkpoint)
	web.Handle(router, "GET /v1/audit/receipts/{id}", a.receipt)
	web.Handle(router, "GET /v1/audit/evidence/{id}", a.evidence)
	router.Mux.Handle("GET /v1/audit/export", router.Authenticate(router.Handler(a.serveExport)))
}

// serveKeys reads the head again, so that a list fetched just after a rotation marks what that revoked.
// It takes no token, so all requests share one read.
func (a *Auditor) serveKeys(w http.ResponseWriter, r *http.Request) {
	_, _, _ = a.keyReads.Do("", func() (any, error) { // While the store is away, the last head that was seen will do.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), keyCheck)
		defer cancel()
		return a.refresh(ctx)
	})
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	h := a.head.Load()
	_, _ = io.WriteString(w, h.KeyList(h.Seq))
}

func (a *Auditor) auditorsOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if viewer := identity.From(r.Context()); !viewer.Has(intent.RoleAudit) {
			a.opts.Notes.Note(entry.Refusal(entry.AccessRefused, viewer, intent.CodeMissingRole))
			web.Refuse(w, r, intent.Refuse(intent.CodeMissingRole, "Reading the audit log takes the role %s.", intent.RoleAudit))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// currentHead returns one that covers what has happened so far.
func (a *Auditor) currentHead(ctx context.Context) (*head, error) {
	a.catchUp(ctx)
	return a.refresh(ctx)
}

func (a *Auditor) checkpoint(r *http.Request, _ intent.Principal) (api.AuditCheckpoint, error) {
	h, err := a.currentHead(r.Context())
	if err != nil {
		return api.AuditCheckpoint{}, err
	}
	return api.AuditCheckpoint{Checkpoint: h.Checkpoint}, nil
}

func (a *Auditor) search(r *http.Request, viewer intent.Principal) (found api.AuditEntries, err error) {
	params := r.URL.Query()
	filter, err := entry.ParseFilter(viewer.Tenant, params.Get)
	if err != nil {
		return found, err
	}
	limit, err := web.Limit(r, 100, 10_000)
	if err != nil {
		return found, err
	}
	if params.Get("cursor") == "" {
		a.catchUp(r.Context())
	}
	page, err := a.opts.Audit.Browse(r.Context(), filter, params.Get("cursor"), limit)
	return api.AuditEntries{Entries: page.Entries, Next: page.Next}, err
}
