package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
)

func (h handlers) halt(r *http.Request, by intent.Principal, body api.HaltRequest) (_ api.Halted, err error) {
	var halt control.Halt
	var effect approver.Effect
	switch {
	case !body.Gateway:
		halt, effect, err = h.approver.Halt(r.Context(), by, body.Tool, body.Subject, body.Reason)
	case body.Tool != "" || body.Subject != "":
		err = intent.Refuse(intent.CodeInvalid, "A halt of the whole gateway takes no tool and no subject.")
	default:
		halt, effect, err = h.approver.HaltGateway(r.Context(), by, body.Reason)
	}
	return api.Halted{Halt: halt, Tenant: by.Tenant, Whom: api.NewWhom(effect.Whom), UnderWay: api.NewUnderWay(effect.Running)}, err
}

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

func (h handlers) revoke(r *http.Request, by intent.Principal, body control.Revocation) (api.Revoked, error) {
	at, effect, err := h.approver.Revoke(r.Context(), by, body.Subject, body.Reason)
	body.Subject, body.Alias = effect.Whom.Subject, effect.Whom.Alias
	return api.Revoked{Revocation: body, Tenant: by.Tenant, Whom: api.NewWhom(effect.Whom), At: at, UnderWay: api.NewUnderWay(effect.Running)}, err
}

func (h handlers) grant(r *http.Request, by intent.Principal, body api.GrantRequest) (api.Granted, error) {
	return h.approver.Grant(r.Context(), by, body)
}

func (h handlers) allow(r *http.Request, by intent.Principal, body api.AllowRequest) (api.Allowance, error) {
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

func (h handlers) tools(r *http.Request, by intent.Principal) (api.Inventory, error) {
	return h.approver.Inventory(r.Context(), by)
}

func (h handlers) acceptTool(r *http.Request, by intent.Principal, body api.Acceptance) (api.Acceptance, error) {
	return body, h.approver.Accept(r.Context(), by, body)
}
