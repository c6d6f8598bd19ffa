package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// AsCaller is nil unless the backend's calls run as their callers.
func (b Backend) AsCaller() *endpoint.AsCaller {
	switch {
	case b.MCP != nil:
		return b.MCP.AsCaller
	case b.HTTP != nil:
		return b.HTTP.AsCaller
	}
	return nil
}

func (b Backend) asCallerPath(name string) keyPath {
	if b.MCP != nil {
		return keyPath{"backends", name, "mcp", "as_caller"}
	}
	return keyPath{"backends", name, "http", "as_caller"}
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
	ownParam = regexp.MustCompile(`^(grant_type|client_id|client_secret|redirect_uri|response_type|state|code_challenge(_method)?|scope|subject_token|assertion)$`)
	// anyTenant matches Entra's endpoints that belong to no tenant.
	anyTenant = regexp.MustCompile(`(?i)/(common|organizations)/`)
)

func (d *decoder) checkAccounts(c *Config) {
	for name, backend := range c.Backends {
		as, at := backend.AsCaller(), backend.asCallerPath(name)
		if as == nil {
			continue
		}
		d.checkNothingShared(backend, at)
		for key, address := range map[string]string{"authorization_url": as.AuthorizationURL, "token_url": as.TokenURL, "user_url": as.UserURL} {
			if address, _, _ = strings.Cut(address, "?"); address != "" {
				d.checkSecureURL(address, at.to(key))
			}
		}
		for param := range as.Params {
			if ownParam.MatchString(param) {
				d.fail(at.to("params", param), "is a parameter that nodgate sets itself; remove it")
			}
		}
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

// checkNothingShared leaves no credential that a call could fall back on.
func (d *decoder) checkNothingShared(backend Backend, at keyPath) {
	api := backend.HTTP
	if server := backend.MCP; server != nil {
		api = &endpoint.HTTPBackend{Headers: server.Headers}
		if address, _, _ := strings.Cut(server.URL, "?"); address != "" {
			d.checkSecureURL(address, slices.Clone(at[:3]).to("url"))
		}
	}
	if api.OAuth != nil || api.Azure != nil || slices.ContainsFunc(slices.Collect(maps.Keys(api.Headers)), signsIn.MatchString) {
		d.fail(at, "cannot go with oauth, azure or a header that signs in, such as Authorization or PRIVATE-TOKEN, since no call may run under a shared credential; keep one")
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
