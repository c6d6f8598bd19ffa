package gateway

import (
	"net/http"

	"github.com/nodgate/nodgate/internal/identity"
)

// openPeople starts the list of the principals seen, which only mcp and the approver service may write.
func (g *Gateway) openPeople() {
	if g.plan.runs(MCP, Approver) {
		g.people = g.store.NewPeople()
		g.background(g.people.Run)
	}
}

// seen is a guard that lets every request pass.
func (g *Gateway) seen(_ http.ResponseWriter, r *http.Request) bool {
	if c := identity.CredentialFrom(r.Context()); g.people != nil {
		g.people.Saw(c.Principal, c.Names...)
	}
	return true
}
