// Package guard is what a request passes before a service sees it.
package guard

import (
	"cmp"
	"crypto/ed25519"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/api/web"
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
	// refusing gives turns to the requests that are refused for want of room.
	refusing quota.Slots
}

// Authenticate lets through a request with a good token that is not revoked, and a body within the limits.
func (g *Guard) Authenticate(next http.Handler) http.Handler {
	return g.authenticate(g.Verifier, "/mcp", next)
}

// AuthenticateMCP is Authenticate for the one resource at which the broker's tokens count too.
func (g *Guard) AuthenticateMCP(path string, next http.Handler) http.Handler {
	return g.Host(g.authenticate(g.Verifier.With(g.Broker()), path, next))
}

// Broker describes this gateway as an issuer.
func (g *Guard) Broker() identity.Broker {
	return identity.Broker{PublicURL: g.PublicURL, Keys: func(within time.Duration) []ed25519.PublicKey {
		return g.Directives.Keys().InForceSince(time.Now().Add(-within))
	}}
}

func (g *Guard) authenticate(verifier *identity.Verifier, resource string, next http.Handler) http.Handler {
	metadata, next := g.PublicURL+MetadataPath+resource, g.limitBodies(next)
	refused := func(*identity.Error) {
		g.Notes.Note(entry.Refusal(entry.AccessRefused, intent.Principal{}, intent.CodeUnauthenticated))
	}
	return g.origin(verifier.Require(metadata, refused, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := identity.CredentialFrom(r.Context())
		if state := g.Directives.Known(c.Tenant); state.Void(c.Principal, time.Now()) || state.Disconnected(c.Grant) {
			g.Notes.Note(entry.Refusal(entry.AccessRefused, c.Principal, intent.CodeRevoked))
			w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token", resource_metadata="`+metadata+`"`)
			problem.Write(w, http.StatusUnauthorized, string(intent.CodeRevoked),
				"This token was issued before its subject was revoked, or its client disconnected. Entra ID dates tokens five minutes back, so a new one of its works only that long after a revocation.")
			return
		}
		if g.People != nil {
			g.People.Saw(c.Principal, c.Names...)
		}
		next.ServeHTTP(w, r)
	})))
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

// origin turns away what another site's page has a browser send, whatever the method.
func (g *Guard) origin(next http.Handler) http.Handler {
	public := web.Origin(g.PublicURL)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, origin := range r.Header.Values("Origin") {
			// Beyond loopback the Host header proves nothing, since a page can have its own name point here.
			local := origin == "http://"+r.Host && endpoint.IsLoopback((&url.URL{Host: r.Host}).Hostname())
			if web.Origin(origin) != public && !local {
				problem.Write(w, http.StatusForbidden, "wrong_origin", "A page from another origin may not call this gateway.")
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// Mount serves routes both below the public URL's path and without it, since a proxy may strip it or not.
// It also finds the metadata where RFC 8414 and RFC 9728 put it, with that path after the well-known part.
func (g *Guard) Mount(routes http.Handler) http.Handler {
	base := web.Path(g.PublicURL)
	if base == "" {
		return routes
	}
	mounted := regexp.MustCompile(`^(/\.well-known/[\w-]+)?` + regexp.QuoteMeta(base) + `(/.*)?$`)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mounted.MatchString(r.URL.Path) {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = cmp.Or(mounted.ReplaceAllString(r.URL.Path, "$1$2"), "/"), mounted.ReplaceAllString(r.URL.RawPath, "$1$2")
		}
		routes.ServeHTTP(w, r)
	})
}
