package config

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Inbox is the approver service's web pages.
type Inbox struct {
	Enabled bool `yaml:"enabled" default:"true"`
	// SessionFor shortens a session whose token would last longer.
	SessionFor time.Duration `yaml:"session_for" default:"12h" max:"720h"`
	// LinkFor is how long a linked chat account keeps the roles that its owner signed in with.
	LinkFor time.Duration `yaml:"link_for" default:"168h" max:"2160h"`
}

func (d *decoder) checkSignIn(issuers []endpoint.Issuer) {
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
