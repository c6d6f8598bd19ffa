package intent

import (
	"slices"
	"time"
)

// Built-in roles. Like all roles, they reach only the holder's tenant.
const (
	RoleAdmin = "Nodgate.Admin"
	RoleAudit = "Nodgate.Audit"
)

// Kind says who is behind a token.
type Kind string

const (
	// Person is a human, signed in through some client.
	Person Kind = "person"
	// Agent is software that acts for the person named by the subject.
	Agent Kind = "agent"
	// App is software that acts for nobody.
	App Kind = "app"
)

// A Principal is an authenticated party. Tenant and Subject identify it; the
// other fields describe the credential that it presented.
type Principal struct {
	Tenant  string `json:"tenant"`
	Subject string `json:"subject"`
	// Name is for display. It can be an email address, so it never reaches audit or logs.
	Name   string   `json:"name,omitempty"`
	Client string   `json:"client,omitempty"`
	Kind   Kind     `json:"kind"`
	Roles  []string `json:"roles,omitempty"`
	// IssuedAt is when the credential was issued, or zero if it does not say.
	IssuedAt time.Time `json:"issued_at,omitzero"`
	// ApproverClient is set if the credential was issued to a client that may carry decisions.
	ApproverClient bool `json:"approver_client,omitzero"`
}

// Is reports whether p and other are the same party, whatever credentials they used.
func (p Principal) Is(other Principal) bool {
	return p.Tenant == other.Tenant && p.Subject == other.Subject
}

// Has reports whether p holds every one of the roles.
func (p Principal) Has(roles ...string) bool {
	return !slices.ContainsFunc(roles, func(role string) bool { return !slices.Contains(p.Roles, role) })
}

// Label is what to call p in front of people.
func (p Principal) Label() string {
	if p.Name != "" {
		return p.Name
	}
	return p.Subject
}
