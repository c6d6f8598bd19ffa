package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/arguments"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// upstreamRetry is how long an approved call waits for an upstream that is down.
const upstreamRetry = 2 * time.Minute

// A Remote is a call of an upstream's tool.
type Remote struct {
	*catalog.Offer
	// ErrorMeans is the status of a call that the tool answers with an error.
	ErrorMeans intent.Status
	// Previewed is set for a call that has to run in the session in which its preview was checked.
	Previewed bool
	// arguments is nil for a call that passes on the agent's.
	arguments map[string]*expr.Value
}

// Arguments returns what the tool is to be sent.
func (r *Remote) Arguments(scope expr.Scope) (jsontext.Value, error) {
	if r.arguments == nil {
		return scope["args"], nil
	}
	values := map[string]jsontext.Value{}
	for name, argument := range r.arguments {
		value, err := argument.JSON(scope)
		if err != nil {
			return nil, err
		} else if value != nil {
			values[name] = value
		}
	}
	return json.Marshal(values, json.Deterministic(true))
}

// An Unusable is an exposed tool that cannot be served.
type Unusable struct {
	Name, Backend, Why string
}

// Upstreams returns the MCP backends, sorted by name.
func (p *Policy) Upstreams() []*Backend { return p.upstreams }

// Upstream returns the MCP backend with the name, or nil.
func (p *Policy) Upstream(name string) *Backend {
	if backend := p.backends[name]; backend != nil && backend.MCP != nil {
		return backend
	}
	return nil
}

// checkUpstreams compiles each rule for a tool that takes anything, so that a mistake shows before an upstream is asked.
func (c compiler) checkUpstreams(p *Policy) (versions []string) {
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(p.backends)) {
		backend := p.backends[name]
		if backend.MCP == nil {
			continue
		}
		p.upstreams, versions = append(p.upstreams, backend), append(versions, backend.Version)
		for i, rule := range backend.Expose {
			c, own := c.at("backends", name, "expose", strconv.Itoa(i)), string(rule.Match)
			c.offered = takesAnything
			safe := catalog.SafeName(backend.Prefix, own)
			c.exposed(backend, rule, own, safe)
			if exposed := backend.Prefix + safe; !strings.Contains(own, "*") {
				c.at("match").ok(config.CheckToolName(exposed))
				if p.tools[exposed] != nil {
					c.at("match").ok(errClash(exposed, "a tool under tools"))
				} else if owner := cmp.Or(owners[exposed], name); owner != name {
					c.at("match").ok(errClash(exposed, "a tool of backend "+owner))
				}
				owners[exposed] = name
			}
		}
	}
	return versions
}

// takesAnything stands in for a tool that no upstream has been asked about.
func takesAnything(tool string) *catalog.Offer {
	return &catalog.Offer{Pin: catalog.Pin{Tool: tool, Definition: jsontext.Value(`{"inputSchema":{"type":"object"}}`)}}
}

func errClash(name, owner string) error {
	return fmt.Errorf("the name %q is taken by %s; give this backend a prefix, or narrow its expose", name, owner)
}

// With returns the policy of the configuration together with the tools that its
// upstreams list. A tool that cannot be served is left out, and spoils no other.
// The error names the clashes between tools that were there from the first listing: the policy is usable despite it.
func (p *Policy) With(entries catalog.Catalog) (*Policy, error) {
	if len(p.upstreams) == 0 {
		return p, nil
	}
	wider := *p
	wider.Catalog, wider.tools, wider.names = entries, maps.Clone(p.tools), maps.Clone(p.names)
	var clashes []error
	// A tool that appears later cannot take the name of one that was there before, nor a respelled name one that is a tool's own.
	for _, turn := range []struct{ late, respelled bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		for _, backend := range p.upstreams {
			entry := entries[backend.Name]
			spellings, safeName := backend.spellings(entry), entry.SafeNames(backend.Prefix)
			for _, own := range slices.Sorted(maps.Keys(entry.Tools)) {
				safe := safeName(own)
				if entry.Identity != backend.Identity || turn.late != (entry.First[own] == nil) || turn.respelled != (safe != own) {
					continue
				}
				if clash := wider.expose(backend, entry, own, safe, spellings); clash != nil && !turn.late && !turn.respelled {
					clashes = append(clashes, p.cfg.Problem(clash, "backends", backend.Name, "expose"))
				}
			}
		}
	}
	wider.sorted = slices.SortedFunc(maps.Values(wider.tools), func(a, b *Tool) int { return strings.Compare(a.Name, b.Name) })
	return &wider, errors.Join(clashes...)
}

// Exposes returns the index of the rule for a tool of this upstream, or -1 if it stays hidden.
// A rule may spell the name as the upstream does, or as agents see it.
func (b *Backend) Exposes(tool string) int {
	spellings := []string{tool}
	if safe := catalog.SafeName(b.Prefix, tool); safe != tool {
		spellings = append(spellings, safe, catalog.MarkedName(b.Prefix, tool))
	}
	return slices.IndexFunc(b.Expose, func(rule config.ExposeRule) bool { return slices.ContainsFunc(spellings, rule.Match.Matches) })
}

// spellings gathers, for each rule, the arguments of the tools that it covers. One rule can
// cover many tools, and may well ask about an argument that only some of them have.
func (b *Backend) spellings(entry catalog.Entry) (byRule []func() arguments.Spelling) {
	for i := range b.Expose {
		byRule = append(byRule, sync.OnceValue(func() (spelling arguments.Spelling) {
			for own, definition := range entry.Tools {
				if t := new(Tool); b.Exposes(own) == i && t.adopt(definition) == nil {
					spelling = spelling.With(t.Schema)
				}
			}
			return spelling
		}))
	}
	return byRule
}

func (p *Policy) expose(backend *Backend, entry catalog.Entry, own, safe string, spellings []func() arguments.Spelling) (clash error) {
	i, name := backend.Exposes(own), backend.Prefix+safe
	if i < 0 {
		return nil
	}
	c := compiler{cfg: p.cfg, problems: new([]error), spelling: spellings[i], offered: func(tool string) *catalog.Offer { return entry.Offer(backend.Name, tool) }}
	c = c.at("backends", backend.Name, "expose", strconv.Itoa(i))
	if other := p.tools[name]; other != nil {
		clash = errClash(name, "a tool of backend "+other.Call.Backend.Name)
	} else if config.IsBuiltIn(name) {
		clash = errClash(name, "a built-in tool")
	}
	if c.ok(cmp.Or(clash, config.CheckToolName(name))) {
		if tool := c.exposed(backend, backend.Expose[i], own, safe); len(*c.problems) == 0 {
			if clash = p.claimNames(tool); c.at("was").ok(clash) {
				p.tools[name] = tool
				return nil
			}
		}
	}
	p.Unusable = append(p.Unusable, Unusable{Name: fmt.Sprintf("%.128s", name), Backend: backend.Name, Why: fmt.Sprintf("%.500s", (*c.problems)[0].Error())})
	return clash
}

func (c compiler) exposed(backend *Backend, rule config.ExposeRule, own, safe string) *Tool {
	offer := c.offered(own)
	t := &Tool{Name: backend.Prefix + safe, Names: namesOf(backend.Prefix+safe, rule.Was, safe), Spec: rule.ToolPolicy, Offers: []*catalog.Offer{offer}}
	if !c.ok(t.adopt(offer.Definition)) {
		return nil
	}
	t.args = arguments.Shape{Type: "object", Spelling: c.spelling}
	t.Call = &Operation{Backend: backend, AnswerBytes: rule.ResultBytes(), Remote: &Remote{Offer: offer, ErrorMeans: intent.Status(rule.ErrorMeans)}}
	t.Call.Remote.Previewed = rule.Preview != nil
	does := []string{offer.Hash}
	if rule.Preview != nil {
		if previewer := c.offered(rule.Preview.Tool); previewer != nil {
			does = append(does, previewer.Hash)
		}
	}
	c.govern(t, intent.Hash(does...))
	return t
}

// ask compiles a preview or look-up of t, whatever kind of backend it has.
func (c compiler) ask(t *Tool, request config.Operation, call config.ToolCall, env *expr.Env) *Operation {
	backend := t.Call.Backend
	if backend.MCP == nil {
		return c.lookup(request, backend, env, t.Schema)
	}
	remote := &Remote{Offer: c.offered(call.Tool), ErrorMeans: intent.Failed, arguments: map[string]*expr.Value{}}
	if remote.Offer == nil {
		c.at("tool").ok(fmt.Errorf("the upstream has no tool %q; give its own name, without the prefix", call.Tool))
	} else if remote.Tool == t.Call.Remote.Tool {
		c.at("tool").ok(errors.New("is the gated tool itself, which would run unapproved; name one that changes nothing"))
	}
	for name, source := range call.Arguments {
		var err error
		remote.arguments[name], err = env.Value(source, expr.Any)
		c.at("arguments", name).ok(err)
	}
	t.Offers = append(t.Offers, remote.Offer)
	return &Operation{Backend: backend, Remote: remote, AnswerBytes: lookupBytes, ReadOnly: true}
}

// Withheld refuses a tool that rests on a definition which the tenant has yet to accept.
func (t *Tool) Withheld(accepted catalog.Accepted) *intent.Refusal {
	if slices.ContainsFunc(t.Offers, accepted.Withholds) {
		return intent.Refuse(intent.CodeToolChanged, "The upstream's definition of %s is new or has changed. It is withheld until an administrator accepts it with nodgate tools accept.", t.Name)
	}
	return nil
}

// Introduction returns what an upstream says about itself, or nil if it has not been listed.
func (p *Policy) Introduction(backend *Backend) *catalog.Offer {
	if entry := p.Catalog[backend.Name]; entry.Identity == backend.Identity {
		return entry.Offer(backend.Name, catalog.Instructions)
	}
	return nil
}
