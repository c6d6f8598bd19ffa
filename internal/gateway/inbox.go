package gateway

import (
	"context"
	"net/http"
	"slices"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/httpapi"
	"github.com/nodgate/nodgate/services/approver/inbox"
	"github.com/nodgate/nodgate/services/approver/oauth"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

func (g *Gateway) browserAddress() string { return inbox.Address(g.url, g.cfg.PublicURL != "") }

func (g *Gateway) startInbox(a *approver.Approver) error {
	address := g.browserAddress()
	desk, err := signin.New(signin.Options{
		Address: address, Issuers: g.cfg.Issuers, SessionFor: g.cfg.Inbox.SessionFor, Verifier: g.plan.verifier, Directives: g.state.Directives, Tickets: a.Tickets(), People: g.people, Notes: g.notes,
	})
	if err != nil {
		return err
	}
	httpapi.RouteAccounts(g.router, a, desk)
	if httpapi.RouteSignIn(g.router, desk, g.notes, g.cfg.Inbox.Enabled); !g.cfg.Inbox.Enabled {
		return nil
	}
	checker, err := stepup.New(stepup.Options{Origin: web.Origin(address), Approver: a, Verifier: g.plan.verifier, Directives: g.state.Directives})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(g.cfg.Issuers, endpoint.Issuer.Brokers) {
		g.broker = oauth.New(oauth.Options{
			Broker: g.guard.Broker(), ConsentPage: address + inbox.ConsentPath, Approver: a, Desk: desk, Verifier: g.plan.verifier,
			Directives: g.state.Directives, Chain: g.state.Keys.Chain, Notes: g.notes, Log: g.opts.Log,
		})
		g.broker.Route(g.router.Mux, g.guard.Host)
		stop, err := g.broker.Lend(g.link, g.state.Keys.Account)
		if err != nil {
			return err
		}
		g.onShutdown(func(context.Context) { stop() })
	}
	pages := inbox.New(inbox.Options{
		Address: address, Approver: a, Desk: desk, Broker: g.broker, StepUp: checker, Directives: g.state.Directives, Audit: g.state.Audit,
		Policy: &g.plan.policy, Log: g.opts.Log,
	})
	guarded := g.guard.Host(inbox.AtAddress(pages, g.url, address))
	g.router.Mux.Handle("/inbox", guarded)
	g.router.Mux.Handle("/inbox/", guarded)
	g.router.Mux.Handle("GET /{$}", http.RedirectHandler(web.Path(g.url)+"/inbox", http.StatusFound))
	return nil
}

// Broker is nil unless MCP clients sign in through this process.
func (g *Gateway) Broker() *oauth.Broker { return g.broker }
