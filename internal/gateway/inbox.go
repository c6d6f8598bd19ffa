package gateway

import (
	"net/http"
	"net/url"

	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/httpapi"
	"github.com/nodgate/nodgate/services/approver/inbox"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

func (g *Gateway) startInbox(a *approver.Approver) error {
	origin := g.inboxOrigin()
	desk, err := signin.New(signin.Options{
		Origin: origin, Issuers: g.cfg.Issuers, SessionFor: g.cfg.Inbox.SessionFor, Verifier: g.plan.verifier, Orders: g.state.Orders, Tickets: a.Tickets(), Saw: a.Saw,
	})
	if err != nil {
		return err
	}
	if httpapi.RouteSignIn(g.router, desk, g.cfg.Inbox.Enabled); !g.cfg.Inbox.Enabled {
		return nil
	}
	checker, err := stepup.New(stepup.Options{Origin: origin, Approver: a, Verifier: g.plan.verifier, Orders: g.state.Orders})
	if err != nil {
		return err
	}
	pages := inbox.New(inbox.Options{Approver: a, Desk: desk, StepUp: checker, Orders: g.state.Orders, Audit: g.state.Audit, Policy: &g.plan.policy, Log: g.opts.Log})
	guarded := g.guardHost(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if origin != g.url && "http://"+r.Host == g.url && r.Method == http.MethodGet {
			http.Redirect(w, r, origin+r.URL.RequestURI(), http.StatusFound)
			return
		}
		pages.ServeHTTP(w, r)
	}))
	g.router.Mux.Handle("/inbox", guarded)
	g.router.Mux.Handle("/inbox/", guarded)
	g.router.Mux.Handle("GET /{$}", http.RedirectHandler("/inbox", http.StatusFound))
	return nil
}

// inboxOrigin is where browsers reach the inbox. Passkeys belong to a host
// name, so a gateway that has only its loopback address goes by localhost.
func (g *Gateway) inboxOrigin() string {
	own, _ := url.Parse(g.url) // The configuration checked it.
	if host := own.Hostname(); g.cfg.PublicURL == "" && own.Scheme == "http" && (host == "127.0.0.1" || host == "::1") {
		return "http://localhost:" + own.Port()
	}
	// Browsers leave a default port out of an origin.
	if own.Scheme == "https" && own.Port() == "443" {
		return g.url[:len(g.url)-len(":443")]
	}
	return g.url
}
