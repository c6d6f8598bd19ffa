package intent

import (
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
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
	// Alias is another subject under which the party can be on record, such as an Okta login.
	// ByAlias is set if the credential gives that as its sub.
	Alias   string `json:"alias,omitempty"`
	ByAlias bool   `json:"by_alias,omitzero"`
	// Name, Email, OtherNames and Claims are text: they are stored only sealed, and never reach audit or logs.
	// Name is for display, and can be an email address.
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
	// OtherNames are what else a person is called, such as their login. People can choose these, so they serve only to exclude.
	OtherNames []string `json:"other_names,omitempty"`
	// Claims is an object of the claims that the issuer's configuration passes to expressions.
	Claims jsontext.Value `json:"claims,omitzero"`

	// Agent and Project are text too: the program that a caller says it is, and the directory that it says it works in.
	Agent   string `json:"agent,omitempty"`
	Project string `json:"project,omitempty"`

	Client string   `json:"client,omitempty"`
	Kind   Kind     `json:"kind"`
	Roles  []string `json:"roles,omitempty"`
	// IssuedAt is when the credential was issued, or zero if it does not say.
	IssuedAt time.Time `json:"issued_at,omitzero"`
	// ApproverClient is set if the credential was issued to a client that may carry decisions.
	ApproverClient bool `json:"approver_client,omitzero"`
}

// Bare returns p without its text, as a clear record may hold it.
func (p Principal) Bare() Principal {
	p.Name, p.Email, p.OtherNames, p.Claims, p.Agent, p.Project = "", "", nil, nil, "", ""
	return p
}

// AlsoCalled returns p with those of the names that it lacks.
func (p Principal) AlsoCalled(names ...string) Principal {
	for _, name := range names {
		if name != p.Name && name != p.Email && !slices.Contains(p.OtherNames, name) {
			p.OtherNames = append(slices.Clip(p.OtherNames), name)
		}
	}
	return p
}

// Is reports whether p and other are the same party, whatever credentials they used.
func (p Principal) Is(other Principal) bool {
	// Sharing an alias is not enough, since a login can pass to somebody else.
	return p.Tenant == other.Tenant && (p.Subject == other.Subject || p.Named(other.Subject) || other.Named(p.Subject))
}

// Named reports whether subject is p's subject or alias.
func (p Principal) Named(subject string) bool {
	return subject != "" && (subject == p.Subject || subject == p.Alias)
}

// Subjects returns p's subject, and its alias if it has one.
func (p Principal) Subjects() []string {
	if p.Alias == "" {
		return []string{p.Subject}
	}
	return []string{p.Subject, p.Alias}
}

// TokenSubject is the subject as the credential spells it. Call keys and expressions
// use it, because stored keys were made from it and configurations compare with it.
func (p Principal) TokenSubject() string {
	if p.ByAlias {
		return p.Alias
	}
	return p.Subject
}

// bound returns the parts to hash or sign, with p's alias. Without one they are as in format 1.
func (p Principal) bound(parts ...string) []string {
	if p.Alias == "" && !p.ByAlias {
		return parts
	}
	return append(parts, p.Alias, strconv.FormatBool(p.ByAlias))
}

// A Party is what identifies a Principal, as the key of a map.
type Party struct{ Tenant, Subject string }

// Party leaves out what describes p's credential.
func (p Principal) Party() Party { return Party{p.Tenant, p.Subject} }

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
