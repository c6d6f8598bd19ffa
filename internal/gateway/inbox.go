package gateway

import (
	"net/http"

	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/httpapi"
	"github.com/nodgate/nodgate/services/approver/inbox"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

func (g *Gateway) startInbox(a *approver.Approver) error {
	origin := inbox.Origin(g.url, g.cfg.PublicURL != "")
	desk, err := signin.New(signin.Options{
		Origin: origin, Issuers: g.cfg.Issuers, SessionFor: g.cfg.Inbox.SessionFor, Verifier: g.plan.verifier, Directives: g.state.Directives, Tickets: a.Tickets(), Saw: a.Saw,
	})
	if err != nil {
		return err
	}
	if httpapi.RouteSignIn(g.router, desk, g.cfg.Inbox.Enabled); !g.cfg.Inbox.Enabled {
		return nil
	}
	checker, err := stepup.New(stepup.Options{Origin: origin, Approver: a, Verifier: g.plan.verifier, Directives: g.state.Directives})
	if err != nil {
		return err
	}
	pages := inbox.New(inbox.Options{Approver: a, Desk: desk, StepUp: checker, Directives: g.state.Directives, Audit: g.state.Audit, Policy: &g.plan.policy, Log: g.opts.Log})
	guarded := g.guard.Host(inbox.AtOrigin(pages, g.url, origin))
	g.router.Mux.Handle("/inbox", guarded)
	g.router.Mux.Handle("/inbox/", guarded)
	g.router.Mux.Handle("GET /{$}", http.RedirectHandler("/inbox", http.StatusFound))
	return nil
}
