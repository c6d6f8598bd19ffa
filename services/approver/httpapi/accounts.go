package httpapi

import (
	"net/http"
	"path"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/signin"
)

// RouteAccounts adds the routes for a person's own accounts at backends.
func RouteAccounts(router web.Router, a *approver.Approver, desk *signin.Desk) {
	list := func(r *http.Request, p intent.Principal) (api.AccountList, error) {
		reply, err := a.Backends(r.Context(), relay.AccountRequest{Person: p, Channel: channel, Backend: r.PathValue("backend"), Remove: r.Method == http.MethodDelete})
		return api.AccountList{Accounts: reply.Accounts}, err
	}
	web.Handle(router, "GET /v1/accounts", list)
	web.Handle(router, "DELETE /v1/accounts/{backend}", list)
	// Where the issuer has no sign-in page, the link signs its person in, as one to the inbox does.
	web.Handle(router, "POST /v1/accounts/{backend}/links", func(r *http.Request, p intent.Principal) (link api.InboxLink, err error) {
		if _, err = list(r, p); err == nil {
			link, err = desk.Link(r.Context(), identity.CredentialFrom(r.Context()))
		}
		if err != nil {
			return link, err
		}
		if link.ExpiresAt.IsZero() {
			link.URL = relay.ConnectPage(desk.Address(), r.PathValue("backend"), p)
		} else {
			link.URL = desk.Address() + api.AccountsPath + "/" + r.PathValue("backend") + "/enter/" + path.Base(link.URL)
		}
		return link, nil
	})
}
