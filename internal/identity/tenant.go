package identity

import (
	"errors"
	"slices"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Tenants returns those that the issuers admit, in order.
func Tenants(issuers []endpoint.Issuer) (tenants []string) {
	for _, issuer := range issuers {
		if len(issuer.Tenants) == 0 {
			tenants = append(tenants, issuer.Issuer)
		}
		for _, tenant := range issuer.Tenants {
			tenants = append(tenants, CanonicalID(tenant))
		}
	}
	slices.Sort(tenants)
	return slices.Compact(tenants)
}

// Tenant returns the one that a setting names, or the only one that there is.
func Tenant(issuers []endpoint.Issuer, named string) (string, error) {
	tenants := Tenants(issuers)
	switch named = CanonicalID(named); {
	case slices.Contains(tenants, named):
		return named, nil
	case named != "":
		return "", errors.New("is not a tenant of any issuer; give one of an issuer's tenants, or the issuer itself if it lists none")
	case len(tenants) != 1:
		return "", errors.New("is missing, and the issuers have several tenants; name the one whose requests go here")
	}
	return tenants[0], nil
}
