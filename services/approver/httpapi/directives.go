package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

func (h handlers) halt(r *http.Request, by intent.Principal) (api.Halted, error) {
	body, err := web.Body[api.HaltRequest](r)
	if err != nil {
		return api.Halted{}, err
	}
	halt, effect, err := h.approver.Halt(r.Context(), by, body.Tool, body.Subject, body.Reason)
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

func (h handlers) revoke(r *http.Request, by intent.Principal) (api.Revoked, error) {
	body, err := web.Body[control.Revocation](r)
	if err != nil {
		return api.Revoked{}, err
	}
	at, effect, err := h.approver.Revoke(r.Context(), by, body.Subject, body.Reason)
	body.Subject, body.Alias = effect.Whom.Subject, effect.Whom.Alias
	return api.Revoked{Revocation: body, Tenant: by.Tenant, Whom: api.NewWhom(effect.Whom), At: at, UnderWay: api.NewUnderWay(effect.Running)}, err
}

func (h handlers) grant(r *http.Request, by intent.Principal) (api.Granted, error) {
	body, err := web.Body[api.GrantRequest](r)
	if err != nil {
		return api.Granted{}, err
	}
	return h.approver.Grant(r.Context(), by, body)
}
