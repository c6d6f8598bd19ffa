// Package guard is what a request passes before a service sees it.
package guard

import (
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/quota"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/store/roster"
)

// MetadataPath is where a client learns how to get a token.
const MetadataPath = "/.well-known/oauth-protected-resource"

// A Guard serves all of one process's routes.
type Guard struct {
	PublicURL  string
	Verifier   *identity.Verifier
	Directives *directives.Book
	Notes      *notes.Notebook
	// People is nil in a process that may not add to the list.
	People       *roster.Roster
	Policy       *policy.Source
	RequestBytes int64

	bodies quota.Nested
}

// Authenticate lets through a request with a good token that is not revoked, and a body within the limits.
func (g *Guard) Authenticate(next http.Handler) http.Handler {
	metadata, next := g.PublicURL+MetadataPath+"/mcp", g.limitBodies(next)
	refused := func(*identity.Error) {
		g.Notes.Note(entry.Refusal(entry.AccessRefused, intent.Principal{}, intent.CodeUnauthenticated))
	}
	return g.Verifier.Require(metadata, refused, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := identity.CredentialFrom(r.Context())
		if g.Directives.Known(c.Tenant).Void(c.Principal, time.Now()) {
			g.Notes.Note(entry.Refusal(entry.AccessRefused, c.Principal, intent.CodeRevoked))
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token", resource_metadata="`+metadata+`"`)
			problem.Write(w, http.StatusUnauthorized, string(intent.CodeRevoked), "This token was issued before its subject was revoked.")
			return
		}
		if g.People != nil {
			g.People.Saw(c.Principal, c.Names...)
		}
		next.ServeHTTP(w, r)
	}))
}

// Host stops DNS rebinding: what arrives on loopback must be addressed to loopback or to the public URL.
func (g *Guard) Host(next http.Handler) http.Handler {
	public, _ := url.Parse(g.PublicURL) // The configuration checked it.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		host := (&url.URL{Host: r.Host}).Hostname()
		if local != nil && local.IP.IsLoopback() && !endpoint.IsLoopback(host) && !strings.EqualFold(host, public.Hostname()) {
			problem.Write(w, http.StatusForbidden, "wrong_host", "The Host header is not this gateway's; set public_url if it should be.")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Origin turns away what another site's page has a browser send.
func (g *Guard) Origin(next http.Handler) (http.Handler, error) {
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		problem.Write(w, http.StatusForbidden, "wrong_origin", "A page from another origin may not call this gateway.")
	}))
	return origins.Handler(next), origins.AddTrustedOrigin(g.PublicURL)
}
