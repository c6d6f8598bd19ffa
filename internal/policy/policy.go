// Package policy compiles the configured tools into the checks that every
// service makes for itself: who may call, with what, and on whose approval. It does no I/O.
package policy

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Policy is the tools of one configuration. It never changes.
type Policy struct {
	Limits    config.Limits
	Retention *Retention
	// Directory is nil unless roles are to be confirmed before a call runs.
	Directory *Directory
	// Version changes with any tool's.
	Version string
	// Fingerprint identifies the whole configuration. Its first call reads all of that.
	Fingerprint func() string
	// Catalog and Unusable are set by With.
	Catalog  catalog.Catalog
	Unusable []Unusable

	cfg       *config.Config
	upstreams []*Backend
	backends  map[string]*Backend
	tools     map[string]*Tool
	sorted    []*Tool
	// names holds each tool's Names under every one of them.
	names map[string][]string
}

// A Source holds the policy in force, which a reload replaces.
type Source struct{ current atomic.Pointer[Policy] }

// Current returns the policy in force. Ask once for each decision.
func (s *Source) Current() *Policy { return s.current.Load() }

// Set puts a policy in force.
func (s *Source) Set(p *Policy) { s.current.Store(p) }

// Compile reports every problem, each with its place in the file.
func Compile(cfg *config.Config) (*Policy, error) {
	p := &Policy{cfg: cfg, Limits: cfg.Limits, Retention: newRetention(cfg), backends: map[string]*Backend{}, tools: map[string]*Tool{}, names: map[string][]string{}}
	p.Fingerprint = sync.OnceValue(cfg.Fingerprint)
	for name, backend := range cfg.Backends {
		p.backends[name] = newBackend(name, backend)
	}
	c := compiler{cfg: cfg, problems: new([]error)}
	versions := []string{settings(cfg.Directory)}
	for _, name := range slices.Sorted(maps.Keys(cfg.Tools)) {
		spec := cfg.Tools[name]
		tool := c.at("tools", name).tool(name, spec, p.backends[spec.Backend])
		c.at("tools", name, "was").ok(p.claimNames(tool))
		p.tools[name], p.sorted, versions = tool, append(p.sorted, tool), append(versions, tool.Version)
	}
	versions = append(versions, c.checkUpstreams(p)...)
	if cfg.Directory != nil {
		p.Directory = c.at("directory").directory(*cfg.Directory, p.backends[cfg.Directory.Backend])
	}
	if err := errors.Join(*c.problems...); err != nil {
		return nil, err
	}
	p.Version = intent.Hash(versions...)[:16]
	return p, nil
}

// Load is [config.Load] with an error that also has what compiling finds in the rest of the file.
func Load(path string) (*config.Config, error) {
	cfg, err := config.Load(path)
	if unsound, ok := errors.AsType[*config.Unsound](err); ok {
		err = unsound.With(func(rest *config.Config) error {
			_, err := Compile(rest)
			return err
		})
	}
	return cfg, err
}

// Tools returns every tool, sorted by name.
func (p *Policy) Tools() []*Tool { return p.sorted }

// Tool returns the tool with the name, or nil.
func (p *Policy) Tool(name string) *Tool { return p.tools[name] }

// Review returns the tool of an intent that was made earlier, and the terms on
// which it could run now. Any error is a Refusal.
func (p *Policy) Review(in *intent.Intent, now time.Time) (*Tool, intent.Terms, error) {
	tool := p.Tool(in.Tool)
	if tool == nil || tool.Definition != in.Definition || tool.Summarize(in.Call) != in.Summary {
		return nil, intent.Terms{}, intent.Refuse(intent.CodeToolChanged, "The tool's definition has changed since this call was made.")
	}
	// If the tool has been ungated since, people were still asked, and their answer counts.
	terms := in.Terms
	_, err := tool.Check(in.Call)
	if err == nil && tool.Gated() {
		terms, err = tool.Terms(&in.Request, in.AskedAt, now)
	}
	if err == nil && tool.Gated() && tool.Spec.Approval.RequireReason && in.Why == "" {
		err = intent.Refuse(intent.CodePolicyChanged, "The tool now asks for a reason.")
	}
	if err == nil && tool.Gated() && tool.MaxAllow() == 0 && slices.ContainsFunc(in.Decisions, func(d intent.Decision) bool { return d.Allowance != "" }) {
		err = intent.Refuse(intent.CodePolicyChanged, "The tool no longer permits allowances.")
	}
	if err == nil && in.Format1 && tool.restyles(in) {
		return nil, terms, intent.Refuse(intent.CodeToolChanged, "Lists in a query are written differently since this call was made. Send it again.")
	}
	if err != nil {
		return nil, terms, intent.Refuse(intent.CodePolicyChanged, "The current policy does not allow this call. %v", err)
	}
	return tool, terms, nil
}
