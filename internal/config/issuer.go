package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

func (d *decoder) checkIssuers(issuers []endpoint.Issuer) {
	lines := map[string]int{}
	for i := range issuers {
		issuer, at := &issuers[i], keyPath{"issuers", strconv.Itoa(i)}
		local := d.written(at.to("public_key"))
		if issuer.Algorithms == nil {
			issuer.Algorithms = []string{"RS256"}
			if local {
				issuer.Algorithms = []string{"EdDSA"}
			}
		}
		at = at.to("issuer")
		if !local {
			d.checkSecureURL(issuer.Issuer, at)
		}
		if first, repeated := lines[issuer.Issuer]; repeated {
			d.fail(at, "repeats the issuer on line %d; join their audiences in one entry", first)
		} else {
			lines[issuer.Issuer] = d.problem(at, nil).Line
		}
	}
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
