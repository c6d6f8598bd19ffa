package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

func (h handlers) halts(r *http.Request, by intent.Principal) (api.HaltList, error) {
	if subject := r.URL.Query().Get("subject"); subject != "" {
		halts, err := h.approver.HaltsOn(r.Context(), by, subject)
		return api.HaltList{Halts: halts, On: subject}, err
	}
	halts, err := h.approver.Halts(r.Context(), by)
	return api.HaltList{Halts: halts}, err
}

func (h handlers) resume(r *http.Request, by intent.Principal) (api.HaltList, error) {
	if err := h.approver.Resume(r.Context(), by, r.PathValue("id")); err != nil {
		return api.HaltList{}, err
	}
	return h.halts(r, by)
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

func (h handlers) tools(r *http.Request, by intent.Principal) (api.Inventory, error) {
	return h.approver.Inventory(r.Context(), by)
}
