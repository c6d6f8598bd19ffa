package config

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Inbox is the approver service's web pages.
type Inbox struct {
	Enabled bool `yaml:"enabled" default:"true"`
	// SessionFor shortens a session whose token would last longer.
	SessionFor time.Duration `yaml:"session_for" default:"12h" max:"720h"`
	// LinkFor is how long a linked chat account keeps the roles that its owner signed in with.
	LinkFor time.Duration `yaml:"link_for" default:"168h" max:"2160h"`
}

// SignIn is nodgate's registration with an issuer, for the inbox and for nodgate login.
type SignIn struct {
	ClientID     string `yaml:"client_id" need:"give the ID of the client that you registered for the inbox"`
	ClientSecret Secret `yaml:"client_secret"`
	// CLIClientID is a public client that may use the device flow.
	CLIClientID string   `yaml:"cli_client_id"`
	Scopes      []string `yaml:"scopes"`
	// Token says which of the two tokens is verified as the API would, and gives the roles.
	Token string `yaml:"token" default:"access" oneof:"access id"`
	Label string `yaml:"label"`
}

// StepUp says which claims of an issuer's tokens prove a fresh sign-in.
type StepUp struct {
	MaxAge time.Duration `yaml:"max_age" default:"2m" max:"1h"`
	// ACR lists authentication contexts, of which a token must carry one.
	ACR []string `yaml:"acr" empty:"no"`
}

func (d *decoder) checkSignIn(issuers []Issuer) {
	for i, issuer := range issuers {
		s, at := issuer.SignIn, keyPath{"issuers", strconv.Itoa(i), "sign_in"}
		if s == nil {
			continue
		}
		if issuer.PublicKey != "" {
			d.fail(at, "needs discovery, which public_key replaces; remove it, and sign in with nodgate inbox")
		}
		for key, id := range map[string]string{"client_id": s.ClientID, "cli_client_id": s.CLIClientID} {
			if id != "" && !slices.ContainsFunc(issuer.ApproverClients, func(listed string) bool { return strings.EqualFold(listed, id) }) {
				d.fail(at.to(key), "could sign in but never decide; add it to this issuer's approver_clients")
			}
		}
	}
}
