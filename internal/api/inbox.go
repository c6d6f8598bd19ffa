package api

import "time"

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

// A Login says how a command line gets a token from one issuer, by the device flow.
type Login struct {
	Issuer   string   `json:"issuer"`
	ClientID string   `json:"client_id"`
	Scopes   []string `json:"scopes"`
	// Token is which of the issuer's tokens to present: "access" or "id".
	Token string `json:"token"`
	// ACR is what to ask for when stepping up.
	ACR []string `json:"acr,omitempty"`
}
