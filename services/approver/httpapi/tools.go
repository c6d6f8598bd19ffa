package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
)

func (h handlers) tools(r *http.Request, by intent.Principal) (api.Inventory, error) {
	return h.approver.Inventory(r.Context(), by)
}

func (h handlers) acceptTool(r *http.Request, by intent.Principal) (api.Acceptance, error) {
	body, err := web.Body[api.Acceptance](r)
	if err != nil {
		return body, err
	}
	return body, h.approver.Accept(r.Context(), by, body)
}
