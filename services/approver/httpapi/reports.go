package httpapi

import (
	"net/http"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
	"github.com/nodgate/nodgate/services/approver/reports"
)

func (h handlers) reportCalls(r *http.Request, viewer intent.Principal) (page api.CallReport, err error) {
	params := r.URL.Query()
	q, err := reports.ParseQuery(viewer.Tenant, params.Get)
	if err != nil {
		return page, err
	}
	limit, err := web.Limit(r, 100, 2500)
	if err != nil {
		return page, err
	}
	return h.approver.Reports().Calls(r.Context(), viewer, q, params.Get("cursor"), limit)
}

func (h handlers) reportOverview(r *http.Request, viewer intent.Principal) (api.Overview, error) {
	filter, err := entry.ParseFilter(viewer.Tenant, r.URL.Query().Get)
	if err != nil {
		return api.Overview{}, err
	}
	return h.approver.Reports().Overview(r.Context(), viewer, filter)
}

func (h handlers) reportPeople(r *http.Request, viewer intent.Principal) (*api.Meant, error) {
	names, err := h.approver.Reports().Directory(r.Context(), viewer)
	if err != nil {
		return nil, err
	}
	filter := entry.Filter{Principal: strings.TrimSpace(r.URL.Query().Get("name"))}
	if err := people.CheckSubject(filter.Principal); err != nil {
		return nil, err
	}
	return names.Resolve(&filter)
}
