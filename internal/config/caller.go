package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// common returns the keys that http and mcp both have, and where they are written.
func (b Backend) common(name string) (at keyPath, headers map[string]endpoint.Secret, as *endpoint.AsCaller) {
	switch {
	case b.MCP != nil:
		return keyPath{"backends", name, "mcp"}, b.MCP.Headers, b.MCP.AsCaller
	case b.HTTP != nil:
		return keyPath{"backends", name, "http"}, b.HTTP.Headers, b.HTTP.AsCaller
	}
	return nil, nil, nil
}

// AsCaller is nil unless the backend's calls run as their callers.
func (b Backend) AsCaller() *endpoint.AsCaller {
	_, _, as := b.common("")
	return as
}

// KeepsAccounts reports whether any backend's calls run as their callers.
func (c *Config) KeepsAccounts() bool {
	for _, backend := range c.Backends {
		if backend.AsCaller() != nil {
			return true
		}
	}
	return false
}

var (
	// accountParams are those on which the safety of a connection or an exchange rests.
	accountParams = strings.Fields("grant_type client_id client_secret redirect_uri response_type state code_challenge code_challenge_method scope subject_token assertion")
	// anyTenant matches Entra's endpoints that belong to no tenant.
	anyTenant = regexp.MustCompile(`(?i)/(common|organizations)/`)
)

func (d *decoder) checkAccounts(c *Config) {
	for name, backend := range c.Backends {
		at, headers, as := backend.common(name)
		if as == nil {
			continue
		}
		if server := backend.MCP; server != nil && server.URL != "" {
			address, _, _ := strings.Cut(server.URL, "?")
			d.checkSecureURL(address, at.to("url"))
		}
		at = at.to("as_caller")
		if api := backend.HTTP; api != nil && (api.OAuth != nil || api.Azure != nil) || slices.ContainsFunc(slices.Collect(maps.Keys(headers)), signsIn.MatchString) {
			d.fail(at, "cannot go with oauth, azure or a header that signs in, such as Authorization or PRIVATE-TOKEN, since no call may run under a shared credential; keep one")
		}
		for key, address := range map[string]string{"authorization_url": as.AuthorizationURL, "token_url": as.TokenURL, "user_url": as.UserURL} {
			if address, _, _ = strings.Cut(address, "?"); address != "" {
				d.checkSecureURL(address, at.to(key))
			}
		}
		d.forbid(at.to("params"), "is a parameter that nodgate sets itself; remove it", accountParams...)
		switch as.By {
		case endpoint.Connect:
			d.checkConnect(c, backend, at)
		case endpoint.Exchange, endpoint.OnBehalfOf:
			d.checkExchange(c, as, at)
		}
		if c.Directory != nil && c.Directory.Backend == name {
			d.fail(keyPath{"directory", "backend"}, "has as_caller, and the directory is asked about approvers too; name a backend with a credential of its own")
		}
	}
}

func (d *decoder) checkConnect(c *Config, backend Backend, at keyPath) {
	as := backend.AsCaller()
	switch {
	case !c.Inbox.Enabled:
		d.fail(at.to("by"), "needs the inbox, where people connect their accounts; set inbox.enabled to true")
	case (as.AuthorizationURL == "") != (as.TokenURL == ""):
		d.fail(at, "has only one of authorization_url and token_url; give both, or the issuer alone")
	case as.TokenURL != "" && as.ClientID == "", as.ClientSecret.Template() != "" && as.ClientID == "":
		d.fail(at.to("client_id"), "is missing; give the ID that nodgate is registered under")
	case as.Issuer != "":
		d.checkSecureURL(as.Issuer, at.to("issuer"))
	case as.TokenURL == "" && (backend.MCP == nil || as.ClientID != ""):
		// A server that could name the issuer could have the client's secret sent anywhere.
		d.fail(at.to("issuer"), "is missing; give the authorization server's address, or its authorization_url and token_url")
	}
}

func (d *decoder) checkExchange(c *Config, as *endpoint.AsCaller, at keyPath) {
	d.forbid(at, "applies only with by: connect; remove it", "authorization_url", "user_url")
	providers := slices.DeleteFunc(slices.Clone(c.Issuers), func(i endpoint.Issuer) bool { return i.PublicKey != "" })
	if as.Issuer == "" && len(providers) == 1 {
		as.Issuer = providers[0].Issuer
	}
	if !slices.ContainsFunc(providers, func(i endpoint.Issuer) bool { return i.Issuer == as.Issuer }) {
		d.fail(at.to("issuer"), "names none of the providers under issuers; give the one whose tokens are exchanged")
	}
	if as.TokenURL == "" {
		d.fail(at.to("token_url"), "is missing; give the URL of the provider's token endpoint")
	}
	if as.ClientID == "" {
		d.fail(at.to("client_id"), "is missing; give the ID that nodgate is registered under")
	}
	if as.By == endpoint.OnBehalfOf && anyTenant.MatchString(as.TokenURL) {
		d.fail(at.to("token_url"), "belongs to no tenant; write the tenant's ID there, or %s for each caller's own", endpoint.TenantInURL)
	}
	if as.By == endpoint.OnBehalfOf && len(as.Scopes) == 0 {
		d.fail(at.to("scopes"), "is missing; list the API's scopes, such as https://graph.microsoft.com/Mail.Send")
	}
}

// signsIn matches the headers that an API could prefer to the caller's token. A key that only names the application may stay.
var signsIn = regexp.MustCompile(`(?i)auth|token|cookie|session|password`)
