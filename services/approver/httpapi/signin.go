package httpapi

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/services/approver/signin"
)

// RouteSignIn adds the routes by which the command line gets a token, and a link to the inbox if that is on.
func RouteSignIn(router web.Router, desk *signin.Desk, book *notes.Notebook, inbox bool) {
	web.Handle(router, "POST /v1/inbox/links", func(r *http.Request, _ intent.Principal) (api.InboxLink, error) {
		if !inbox {
			return api.InboxLink{}, intent.Refuse(intent.CodeNotFound, "This gateway's inbox is off. Set inbox.enabled to true.")
		}
		return desk.Link(r.Context(), identity.CredentialFrom(r.Context()))
	})
	// The provider signs a command line in and out, and the gateway hears of it here.
	announce := func(action entry.Action) func(*http.Request, intent.Principal) (api.Identity, error) {
		return func(r *http.Request, p intent.Principal) (api.Identity, error) {
			return api.NewIdentity(p), book.Record(r.Context(), entry.Access(action, p, channel))
		}
	}
	web.Handle(router, "POST /v1/logins", announce(entry.SignedIn))
	web.Handle(router, "DELETE /v1/logins/current", announce(entry.SignedOut))
	public := router
	public.Authenticate = func(next http.Handler) http.Handler { return next }
	web.Handle(public, "GET /v1/logins", func(*http.Request, intent.Principal) (api.Logins, error) { return desk.Logins(), nil })
}
