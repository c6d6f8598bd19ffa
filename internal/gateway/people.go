package gateway

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/identity"
)

// seen is a guard that lets every request pass.
func (g *Gateway) seen(_ http.ResponseWriter, r *http.Request) bool {
	if c := identity.CredentialFrom(r.Context()); g.people != nil {
		g.people.Saw(c.Principal, c.Names...)
	}
	return true
}
