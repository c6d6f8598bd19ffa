package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

func (h handlers) halt(r *http.Request, by intent.Principal) (api.Halted, error) {
	body, err := web.Body[api.HaltRequest](r)
	if err != nil {
		return api.Halted{}, err
	}
	halt, running, err := h.approver.Halt(r.Context(), by, body.Tool, identity.CanonicalID(body.Subject), body.Reason)
	return api.Halted{Halt: halt, UnderWay: api.NewUnderWay(running)}, err
}

func (h handlers) halts(r *http.Request, by intent.Principal) (api.HaltList, error) {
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
	body.Subject = identity.CanonicalID(body.Subject)
	at, running, err := h.approver.Revoke(r.Context(), by, body)
	return api.Revoked{Revocation: body, At: at, UnderWay: api.NewUnderWay(running)}, err
}

func (h handlers) grant(r *http.Request, by intent.Principal) (api.Granted, error) {
	body, err := web.Body[api.GrantRequest](r)
	if err != nil {
		return api.Granted{}, err
	}
	body.Subject = identity.CanonicalID(body.Subject)
	return h.approver.Grant(r.Context(), by, body)
}
