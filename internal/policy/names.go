package policy

import (
	"fmt"
	"strings"
)

// Origin is the tool's first name. Its spending, business keys and identical calls stay under that, whatever it is called now.
func (t *Tool) Origin() string { return t.Names[0] }

// Names returns every name of the tool that has, or had, this one.
func (p *Policy) Names(tool string) []string { return p.names[tool] }

// Known returns the tool that has, or had, the name, or nil.
func (p *Policy) Known(name string) *Tool {
	if names := p.names[name]; names != nil {
		return p.tools[names[len(names)-1]]
	}
	return nil
}

// namesOf lists a tool's names, oldest first. own is an upstream's own name for it.
func namesOf(name string, was []string, own string) (names []string) {
	for _, earlier := range was {
		names = append(names, strings.Replace(earlier, "*", own, 1))
	}
	return append(names, name)
}

// claimNames keeps two tools from sharing a past, and so each other's intents.
func (p *Policy) claimNames(t *Tool) error {
	for _, name := range t.Names {
		if other := p.names[name]; other != nil {
			return fmt.Errorf("%s and %s both have, or had, the name %s; rename one, or remove it from was", other[len(other)-1], t.Name, name)
		}
	}
	for _, name := range t.Names {
		p.names[name] = t.Names
	}
	return nil
}
