package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/nodgate/nodgate/services/mcp"

	"github.com/nodgate/nodgate/internal/api/guard"
	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

func (g *Gateway) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", cmp.Or(g.opts.Addresses.Listen, g.cfg.Listen))
	if err != nil {
		return nil, g.cfg.Problem(fmt.Errorf("%w; stop what is using the address, or choose another", err), "listen")
	}
	host, _, _ := net.SplitHostPort(g.cfg.Listen)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	g.addresses.Listen = net.JoinHostPort(host, port)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "localhost"
	}
	own := url.URL{Scheme: "http", Host: net.JoinHostPort(host, port)}
	if g.plan.tls != nil {
		own.Scheme = "https"
	}
	g.url = cmp.Or(g.cfg.PublicURL, own.String())
	return listener, nil
}

// route sets up what every process serves, whichever services it runs.
func (g *Gateway) route() {
	g.background(g.plan.verifier.Run)
	g.guard = &guard.Guard{
		PublicURL: g.url, Verifier: g.plan.verifier, Directives: g.state.Directives, Notes: g.notes, People: g.people,
		Policy: &g.plan.policy, RequestBytes: int64(g.cfg.Limits.RequestBytes),
	}
	g.router = web.Router{Mux: http.NewServeMux(), Log: g.opts.Log, Authenticate: g.guard.Authenticate}
	g.router.Mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	g.router.Mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if why := g.notReady(); why != "" {
			problem.Write(w, http.StatusServiceUnavailable, string(intent.CodeUnavailable), why)
			return
		}
		_, _ = io.WriteString(w, "ready\n")
	})
	g.router.Mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, http.StatusNotFound, string(intent.CodeNotFound), fmt.Sprintf("No such route and method in this process, which runs %v.", g.plan.services))
	})
}

// dispatch passes the API's routes for agents on to the mcp service, in this process or behind the same proxy.
func (g *Gateway) dispatch(w http.ResponseWriter, r *http.Request) {
	if mcp.Answers(r) {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/mcp"+r.URL.Path, ""
		if !g.plan.runs(MCP) {
			http.Redirect(w, r, web.Path(g.url)+r.URL.RequestURI(), http.StatusTemporaryRedirect)
			return
		}
	}
	g.router.Mux.ServeHTTP(w, r)
}

func (g *Gateway) notReady() string {
	select {
	case <-g.Ready():
	default:
		return "The issuers and upstreams have not all been tried yet."
	}
	if g.draining.Err() != nil {
		return "The gateway is shutting down."
	}
	if err := g.state.Store.Failure(); errors.Is(err, store.ErrDisconnected) || !g.relay.IsConnected() {
		return "NATS cannot be reached."
	} else if err != nil {
		return "The store cannot write, so calls are refused. The gateway's log says why."
	}
	return ""
}
