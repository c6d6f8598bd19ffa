package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
)

func (h handlers) allow(r *http.Request, by intent.Principal) (api.Allowance, error) {
	body, err := web.Body[api.AllowRequest](r)
	if err != nil {
		return api.Allowance{}, err
	}
	allowance, whom, err := h.approver.Allow(r.Context(), by, body)
	given := api.NewAllowance(allowance)
	given.Whom = api.NewWhom(whom)
	return given, err
}

func (h handlers) allowances(r *http.Request, by intent.Principal) (list api.AllowanceList, err error) {
	allowances, err := h.approver.Allowances(r.Context(), by)
	for _, allowance := range allowances {
		list.Allowances = append(list.Allowances, api.NewAllowance(allowance))
	}
	return list, err
}

func (h handlers) disallow(r *http.Request, by intent.Principal) (api.AllowanceList, error) {
	if err := h.approver.Disallow(r.Context(), by, r.PathValue("id")); err != nil {
		return api.AllowanceList{}, err
	}
	return h.allowances(r, by)
}
