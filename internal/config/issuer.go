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
		if len(issuer.Operators) > 0 && len(issuer.Tenants) > 1 && issuer.SubjectClaim != "" {
			d.fail(at.to("operators"), "would match in each of the tenants, which choose their own subject_claim values; remove one of the two keys")
		}
		local := d.written(at.to("public_key"))
		if issuer.Algorithms == nil {
			issuer.Algorithms = []string{"RS256"}
			if local {
				issuer.Algorithms = []string{"EdDSA"}
			}
		}
		if issuer.SignIn == nil && !d.written(at.to("audiences")) {
			d.fail(at.to("audiences"), "is missing; list the aud claims of tokens meant for nodgate")
		}
		if s := issuer.SignIn; s != nil && !d.written(at.to("approver_clients")) {
			issuer.ApproverClients = slices.DeleteFunc([]string{s.ClientID, s.CLIClientID}, func(id string) bool { return id == "" })
		}
		if d.written(at.to("tenants")) {
			d.forbid(at, "cannot be used with tenants, each of which is a tenant already; let the other issuers name one of those as their tenant", "tenant", "same_people_as")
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

// signInParams are those on which the safety of a sign-in rests.
var signInParams = []string{
	"client_id", "client_secret", "redirect_uri", "response_type", "response_mode", "scope", "state", "nonce", "code_challenge", "code_challenge_method",
}

func (d *decoder) checkSignIn(c *Config) {
	for i, issuer := range c.Issuers {
		s, at := issuer.SignIn, keyPath{"issuers", strconv.Itoa(i), "sign_in"}
		if s == nil {
			continue
		}
		if issuer.PublicKey != "" {
			d.fail(at, "needs discovery, which public_key replaces; remove it, and sign in with nodgate inbox")
		}
		switch {
		case s.Broker && !c.Inbox.Enabled:
			d.fail(at.to("broker"), "asks for consent in the inbox, which is off; switch that on")
		case s.Broker && c.NATS != nil && !d.written(keyPath{"public_url"}):
			d.fail(at.to("broker"), "needs one address for all processes; set public_url")
		}
		if s.Token == endpoint.AccessToken && len(issuer.Audiences) == 0 {
			d.fail(at.to("token"), "could accept no access token; list the issuer's audiences, or remove it")
		}
		if u, err := endpoint.ParseWebURL(s.CLIRedirectURI); err != nil || u.Scheme != "http" || !endpoint.IsLoopback(u.Hostname()) {
			d.fail(at.to("cli_redirect_uri"), "is not on loopback; write it as http://127.0.0.1:8765/callback")
		}
		d.forbid(at.to("params"), "is a parameter that nodgate sets itself; remove it", signInParams...)
		for key, id := range map[string]string{"client_id": s.ClientID, "cli_client_id": s.CLIClientID} {
			if id != "" && !slices.ContainsFunc(issuer.ApproverClients, func(listed string) bool { return strings.EqualFold(listed, id) }) {
				d.fail(at.to(key), "could sign in but never decide; add it to this issuer's approver_clients")
			}
		}
	}
}
