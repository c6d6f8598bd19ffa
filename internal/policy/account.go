package policy

import (
	"maps"
	"net/url"
	"slices"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
)

// realm leaves out the path of an API, and the client's secret, so that changing those disconnects nobody.
func realm(spec config.Backend) string {
	as := spec.AsCaller()
	if as == nil {
		return ""
	}
	target := or(spec.MCP, endpoint.MCPBackend{}).URL
	if base, err := url.Parse(or(spec.HTTP, endpoint.HTTPBackend{}).BaseURL); target == "" && err == nil {
		target = base.Scheme + "://" + base.Host
	}
	return intent.Hash(target, string(as.By), as.Issuer, as.AuthorizationURL, as.TokenURL, as.ClientID, settings(as.Scopes), settings(as.Params))[:32]
}

func (b *Backend) inRealm(parts []string) []string {
	if b.Realm == "" {
		return parts
	}
	return append(parts, "as the caller in "+b.Realm)
}

// Backend returns the one with the name, or nil.
func (p *Policy) Backend(name string) *Backend { return p.backends[name] }

// Connects reports whether people connect their own accounts to the backend.
func (b *Backend) Connects() bool { return b.Realm != "" && b.AsCaller().By == endpoint.Connect }

// Connectable returns the backends at which people connect accounts, sorted by name.
func (p *Policy) Connectable() (found []*Backend) {
	for _, name := range slices.Sorted(maps.Keys(p.backends)) {
		if p.backends[name].Connects() {
			found = append(found, p.backends[name])
		}
	}
	return found
}

// MayUse reports whether the caller holds the roles for anything at the backend.
func (p *Policy) MayUse(b *Backend, caller intent.Principal) bool {
	if b.MCP == nil {
		return slices.ContainsFunc(p.sorted, func(t *Tool) bool { return t.Call.Backend == b && t.Allows(caller) })
	}
	return slices.ContainsFunc(b.Expose, func(rule config.ExposeRule) bool { return caller.Has(rule.Roles...) }) ||
		slices.ContainsFunc(slices.Concat(b.Resources, b.Prompts), func(rule config.ReadRule) bool { return caller.Has(rule.Roles...) })
}
