package identity

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/golang-jwt/jwt/v5"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

const (
	maxEmailBytes  = 320
	maxClaimsBytes = 4 << 10
)

var (
	claimsEnv = expr.NewEnv(expr.Shapes{"claims": {Type: "object"}})

	errOverage = invalid("groups", "the person is in too many groups for the provider to list them (group overage); "+
		"have it send only the groups that are assigned to the application, or use app roles")
)

// principal reads a verified token, which the verifier has no other use for.
func (i *issuer) principal(c claims) (p intent.Principal, refusal *Error) {
	if c["email_verified"] == false || c["email_verified"] == "false" {
		delete(c, "email") // Anybody can type somebody else's address into their profile.
	}
	p = intent.Principal{Name: c.text(nameClaims...), Client: c.client(), Kind: c.kind(false), Roles: list(c.lookup(i.RolesClaim)), IssuedAt: c.issuedAt()}
	if cli := i.cliClient(); cli != "" && p.Client == "" && !c.has("scope") && !c.has("scp") && slices.Equal(list(c["aud"]), []string{cli}) {
		p.Client, p.Kind = cli, c.kind(true) // The ID token of nodgate login names its client only as its audience.
	}
	p.ApproverClient = listed(i.ApproverClients, p.Client)
	if email := c.text("email"); len(email) <= maxEmailBytes {
		p.Email = email
	}
	if refusal = i.seat(&p, c); refusal != nil {
		return intent.Principal{}, refusal
	}
	if i.readsGroups() && !c.has("groups") && (c.lookup("_claim_names.groups") != nil || c.has("hasgroups")) {
		return intent.Principal{}, errOverage
	}
	if p.Claims = c.chosen(i.Claims); len(p.Claims) > maxClaimsBytes {
		return intent.Principal{}, invalid("", "the claims that its issuer lists under claims are larger than 4 KiB together")
	}
	p.Roles = union(p.Roles, i.grantedRoles(c))
	return p.AlsoCalled(slices.DeleteFunc(c.names(), func(name string) bool { return len(name) > maxEmailBytes })...), nil
}

// seat gives p its tenant and subject.
func (i *issuer) seat(p *intent.Principal, c claims) *Error {
	// An issuer that is trusted with no tenants must not be able to speak for another's.
	at := slices.IndexFunc(i.seats, func(s Seat) bool {
		return s.Issuer == i.Issuer.Issuer && (s.TID == "" || s.TID == CanonicalID(c.text("tid")))
	})
	if at < 0 {
		return invalid("tid", "the token's tenant is not among its issuer's tenants")
	}
	seat := i.seats[at]
	p.Tenant = seat.Tenant
	if i.SubjectClaim == "" {
		p.Subject, p.Alias, p.ByAlias = c.subject()
	} else if p.Subject = i.spell(scalar(c.lookup(i.SubjectClaim))); p.Subject == "" {
		return invalid(i.SubjectClaim, "the token lacks its issuer's subject_claim, or says that it is not verified")
	}
	posing := func(other Seat) bool {
		return other.Tenant == seat.Tenant && other.Prefix != "" && (strings.HasPrefix(p.Subject, other.Prefix) || strings.HasPrefix(p.Alias, other.Prefix))
	}
	switch {
	case p.Subject == "":
		return invalid("sub", "the token names no subject")
	case seat.Prefix != "":
		// Only the file can make another directory's caller an administrator.
		p.Subject, p.Alias, p.ByAlias, p.Kind, p.Roles = seat.Prefix+p.Subject, "", false, intent.App, withoutBuiltIn(p.Roles)
	case slices.ContainsFunc(i.seats, posing):
		return invalid("sub", "the token's subject is one of another issuer")
	}
	return nil
}

// spell returns a subject as the issuer's principals have it.
func (i *issuer) spell(subject string) string {
	if i.SubjectClaim != "" && strings.Contains(subject, "@") {
		return strings.ToLower(subject) // Otherwise one address could be two approvers.
	}
	return CanonicalID(subject)
}

func withoutBuiltIn(roles []string) []string {
	return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return role == intent.RoleAdmin || role == intent.RoleAudit })
}

func (i *issuer) readsGroups() bool {
	return i.RolesClaim == "groups" || slices.Contains(i.Claims, "groups") ||
		slices.ContainsFunc(i.GrantRoles, func(g endpoint.RoleGrant) bool { return strings.Contains(g.When, "groups") })
}

// grantedRoles leaves out those whose condition fails, as it does on a claim that is missing.
func (i *issuer) grantedRoles(c claims) (roles []string) {
	if len(i.conditions) == 0 {
		return nil
	}
	scope := expr.Scope{"claims": c.encode()}
	for n, condition := range i.conditions {
		if met, err := condition.Bool(scope); met && err == nil {
			roles = append(roles, i.GrantRoles[n].Roles...)
		}
	}
	return roles
}

// chosen returns the named claims as an object, or nothing if the token has none of them.
func (c claims) chosen(names []string) jsontext.Value {
	some := claims{}
	for _, name := range names {
		if value := c.lookup(name); value != nil {
			some[name] = value
		}
	}
	if len(some) == 0 {
		return nil
	}
	return some.encode()
}

func (c claims) encode() jsontext.Value {
	data, _ := json.Marshal(c) // That package decoded them, and knows its own numbers.
	return data
}

// issuedAt is the earliest that the token can have been issued, or zero if it does not say.
// Entra dates tokens back, but any guess at how far could let one outlive a revocation.
func (c claims) issuedAt() time.Time {
	issued, err := jwt.MapClaims(c).GetIssuedAt()
	if err != nil || issued == nil {
		return time.Time{}
	}
	return issued.UTC()
}
