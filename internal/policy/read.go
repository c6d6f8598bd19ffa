package policy

import (
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Readable is a kind of thing that upstreams offer besides tools, named as its list is in MCP.
type Readable string

// The kinds.
const (
	Resources Readable = "resources"
	Templates Readable = "resourceTemplates"
	Prompts   Readable = "prompts"
)

// A Read asks an upstream for one resource or prompt or, without a name, for a list.
type Read struct {
	Kind Readable `json:"kind"`
	// Name is a URI, a template, or a prompt's name.
	Name      string            `json:"name,omitempty"`
	Arguments map[string]string `json:"arguments,omitempty"`
	// Complete names an argument to suggest values for, instead of reading.
	Complete string    `json:"complete,omitempty"`
	Dialogue *Dialogue `json:"dialogue,omitzero"`
}

// A Dialogue is what a client adds to a request for an interactive upstream, in MCP's terms.
// No intent has one, since what runs has to be just what was approved.
type Dialogue struct {
	// Capabilities is nil for a client that cannot be asked for input.
	Capabilities jsontext.Value `json:"capabilities,omitzero"`
	Responses    jsontext.Value `json:"responses,omitzero"`
	State        jsontext.Value `json:"state,omitzero"`
	LogLevel     jsontext.Value `json:"log_level,omitzero"`
}

// ReadRules returns the upstream's rules for a kind.
func (b *Backend) ReadRules(kind Readable) []config.ReadRule {
	if kind == Prompts {
		return b.Prompts
	}
	return b.Resources
}

// Permit returns the read in the upstream's own terms, if the caller may make it there.
func (b *Backend) Permit(caller intent.Principal, read Read) (_ Read, ok bool) {
	if read.Name == "" {
		return read, slices.ContainsFunc(b.ReadRules(read.Kind), func(rule config.ReadRule) bool { return caller.Has(rule.Roles...) })
	}
	if read.Kind == Prompts {
		read.Name, ok = strings.CutPrefix(read.Name, b.Prefix)
		return read, ok && b.mayRead(caller, Prompts, read.Name)
	}
	// The upstream may decode a URI, or ignore its case, and no such spelling may reach a laxer rule.
	decoded, err := url.PathUnescape(read.Name)
	return read, err == nil && !climbs(decoded) && b.mayRead(caller, read.Kind, read.Name) && b.mayRead(caller, read.Kind, decoded) &&
		b.mayReadFolded(caller, decoded)
}

func (b *Backend) mayRead(caller intent.Principal, kind Readable, name string) bool {
	for _, rule := range b.ReadRules(kind) {
		if rule.Match.Matches(name) {
			return caller.Has(rule.Roles...)
		}
	}
	return false
}

func (b *Backend) mayReadFolded(caller intent.Principal, uri string) bool {
	for _, rule := range b.Resources {
		if config.Pattern(strings.ToLower(string(rule.Match))).Matches(strings.ToLower(uri)) {
			return caller.Has(rule.Roles...)
		}
	}
	return false
}

// climbs reports whether a URI could lead somewhere else than it begins.
func climbs(uri string) bool {
	_, path, _ := strings.Cut(uri, ":")
	return strings.ContainsAny(uri, "\\\x00\t\r\n") || strings.Contains(strings.TrimLeft(path, "/"), "//") ||
		slices.ContainsFunc(strings.FieldsFunc(path, func(r rune) bool { return strings.ContainsRune("/?#", r) }), func(segment string) bool {
			segment = strings.TrimSpace(segment)
			return segment == "." || segment == ".."
		})
}

// Visible returns the items of an upstream's list that the caller may read, under the names that the caller knows.
func (b *Backend) Visible(caller intent.Principal, kind Readable, items []jsontext.Value) (visible []jsontext.Value) {
	key := map[Readable]string{Resources: "uri", Templates: "uriTemplate", Prompts: "name"}[kind]
	for _, item := range items {
		var members map[string]jsontext.Value
		var name string
		if json.Unmarshal(item, &members) != nil || json.Unmarshal(members[key], &name) != nil || !b.mayRead(caller, kind, name) {
			continue
		}
		if kind == Prompts {
			members[key] = encode(b.Prefix + name)
			item = encode(members)
		}
		visible = append(visible, item)
	}
	return visible
}

// ReadBytes bounds a resource, a prompt, or one upstream's list of them.
func (p *Policy) ReadBytes() int { return max(int(p.Limits.ResultBytes), config.UpstreamResultBytes) }
