// Package people finds whom somebody means by a name, among the principals that
// the gateway has seen. That helps to fill in a directive, and is never authority. It does no I/O.
package people

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	maxSubject = 512
	maxName    = 256
	maxNames   = 6
)

// CheckSubject refuses what cannot be a subject, or a name for one.
func CheckSubject(subject string) error {
	switch {
	case subject == "":
		return intent.Refuse(intent.CodeInvalid, "Name the subject: a token's subject, or the name or email address in it.")
	case len(subject) > maxSubject || subject != strings.TrimSpace(subject):
		return intent.Refuse(intent.CodeInvalid, "The subject must have at most %d bytes, and no spaces around it.", maxSubject)
	}
	return nil
}

// A Person is a principal that has been seen. It can be an app.
type Person struct {
	Tenant  string `json:"tenant"`
	Subject string `json:"subject"`
	// Alias is what their access tokens give as sub, if that is not Subject.
	Alias string `json:"alias,omitempty"`
	// Names are their display names and email addresses, those seen last first.
	Names []string `json:"names,omitempty"`
}

// Of returns what a principal, and the other names in its token, say of a person.
func Of(p intent.Principal, names ...string) Person {
	person := Person{Tenant: p.Tenant, Subject: p.Subject}
	if p.ByAlias {
		person.Alias = p.Alias
	}
	return person.named(append([]string{p.Name}, names...))
}

// named puts the names that are new before the others.
func (p Person) named(names []string) Person {
	var added []string
	for _, name := range names {
		if name != "" && len(name) <= maxName && !slices.Contains(p.Names, name) && !slices.Contains(added, name) {
			added = append(added, name)
		}
	}
	p.Names = append(added, p.Names...)
	p.Names = p.Names[:min(len(p.Names), maxNames)]
	return p
}

// With returns p as a later sighting leaves them, and whether that showed anything new.
func (p Person) With(seen Person) (Person, bool) {
	if p.Subject == "" || seen.Alias != "" && p.Alias != "" && p.Subject != seen.Subject {
		return seen, true // Nobody had the subject, or the login has passed to somebody else.
	}
	next := p.named(seen.Names)
	if seen.Alias != "" {
		next.Subject, next.Alias = seen.Subject, seen.Alias
	}
	return next, next.Subject != p.Subject || next.Alias != p.Alias || !slices.Equal(next.Names, p.Names)
}

// Principal returns the person as their agent's token would identify them.
func (p Person) Principal() intent.Principal {
	return intent.Principal{Tenant: p.Tenant, Subject: p.Subject, Alias: p.Alias, ByAlias: p.Alias != ""}
}

// Name is what to call the person besides their subject. It can be empty.
func (p Person) Name() string {
	if len(p.Names) == 0 {
		return p.Alias
	}
	return p.Names[0]
}

func (p Person) String() string {
	if name := p.Name(); name != "" {
		return p.Subject + " (" + name + ")"
	}
	return p.Subject
}

func bySubject(a, b Person) int { return cmp.Compare(a.Subject, b.Subject) }
