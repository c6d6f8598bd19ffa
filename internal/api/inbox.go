package api

import (
	"time"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// InboxLink answers POST /v1/inbox/links.
type InboxLink struct {
	URL string `json:"url"`
	// ExpiresAt is set if the link signs its holder in, which it does once.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// Logins answers GET /v1/logins, which takes no token.
type Logins struct {
	Logins []Login `json:"logins"`
}

// A Login says how a command line gets a token from one issuer.
type Login struct {
	identity.Registration
	// RedirectURI is on loopback. Without a port, any will do.
	RedirectURI string `json:"redirect_uri"`
}

// Identity answers POST /v1/logins with whom the token stands for.
type Identity struct {
	Party
	Roles []string `json:"roles"`
}

// NewIdentity describes p to themselves.
func NewIdentity(p intent.Principal) Identity { return Identity{Party: party(p), Roles: p.Roles} }
