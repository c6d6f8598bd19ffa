package gateway

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// stallTimeout is how long a client may leave a response unread.
const stallTimeout = 15 * time.Second

func (g *Gateway) listen() (net.Listener, error) {
	listener, err := net.Listen("tcp", g.cfg.Listen)
	if err != nil {
		return nil, g.cfg.Problem(fmt.Errorf("%w; stop what is using the address, or choose another", err), "listen")
	}
	host, _, _ := net.SplitHostPort(g.cfg.Listen)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	g.address = net.JoinHostPort(host, port)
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
	g.router = web.Router{Mux: http.NewServeMux(), Log: g.opts.Log, Authenticate: func(next http.Handler) http.Handler {
		return g.plan.verifier.Require(g.url+metadataPath+"/mcp", func(*identity.Error) {
			g.notes.Note(entry.Refusal(entry.AccessRefused, intent.Principal{}, intent.CodeUnauthenticated))
		}, guarded(g.limitBodies(next), g.unrevoked, g.seen))
	}}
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

// A guard reports whether a request may go on, and answers one that may not.
type guard func(http.ResponseWriter, *http.Request) bool

func guarded(next http.Handler, guards ...guard) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, passes := range guards {
			if !passes(w, r) {
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// unrevoked turns away a token that was issued before its subject was revoked.
func (g *Gateway) unrevoked(w http.ResponseWriter, r *http.Request) bool {
	if p := identity.From(r.Context()); g.state.Orders.Known(p.Tenant).Void(p, time.Now()) {
		g.notes.Note(entry.Refusal(entry.AccessRefused, p, intent.CodeRevoked))
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token", resource_metadata="`+g.url+metadataPath+`/mcp"`)
		problem.Write(w, http.StatusUnauthorized, string(intent.CodeRevoked), "This token was issued before its subject was revoked.")
		return false
	}
	return true
}

// guardHost stops DNS rebinding: what arrives on loopback must be addressed to loopback or to the public URL.
func (g *Gateway) guardHost(next http.Handler) http.Handler {
	public, _ := url.Parse(g.url) // The configuration checked it.
	return guarded(next, func(w http.ResponseWriter, r *http.Request) bool {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		host := (&url.URL{Host: r.Host}).Hostname()
		if local != nil && local.IP.IsLoopback() && !config.IsLoopback(host) && !strings.EqualFold(host, public.Hostname()) {
			problem.Write(w, http.StatusForbidden, "wrong_host", "The Host header is not this gateway's; set public_url if it should be.")
			return false
		}
		return true
	})
}

func (g *Gateway) serve(listener net.Listener) {
	g.server = &http.Server{
		Handler:           web.CutOffStalled(g.router.Mux, stallTimeout),
		HTTP2:             &http.HTTP2Config{WriteByteTimeout: stallTimeout},
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(g.opts.Log.Handler(), slog.LevelWarn),
	}
	serve := g.server.Serve
	if g.plan.tls != nil {
		g.server.TLSConfig = &tls.Config{GetCertificate: g.plan.tls.get}
		serve = func(l net.Listener) error { return g.server.ServeTLS(l, "", "") }
	}
	go func() {
		if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
			g.fail(err)
		}
	}()
}

// A certificate is read again now and then, so that renewing it needs no restart.
type certificate struct {
	files  config.TLS
	mu     sync.Mutex
	loaded tls.Certificate
	at     time.Time
}

func loadCertificate(files config.TLS) (*certificate, error) {
	loaded, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	return &certificate{files: files, loaded: loaded, at: time.Now()}, err
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) > time.Minute {
		// Half way through a renewal the two files do not match, and the old pair stays.
		if renewed, err := tls.LoadX509KeyPair(c.files.Cert, c.files.Key); err == nil {
			c.loaded = renewed
		}
		c.at = time.Now()
	}
	return new(c.loaded), nil
}
