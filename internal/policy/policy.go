// Package policy compiles the configured tools into the checks that every
// service makes for itself: who may call, with what, and on whose approval.
package policy

import (
	"errors"
	"maps"
	"slices"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Policy is the tools of one configuration. It never changes.
type Policy struct {
	Limits config.Limits
	tools  map[string]*Tool
	sorted []*Tool
}

// Compile reports every tool's problems, each with its place in the file.
func Compile(cfg *config.Config) (*Policy, error) {
	p := &Policy{Limits: cfg.Limits, tools: map[string]*Tool{}}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(cfg.Tools)) {
		tool, err := compileTool(cfg, name)
		problems = append(problems, err)
		p.tools[name], p.sorted = tool, append(p.sorted, tool)
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return p, nil
}

// Tools returns every tool, sorted by name.
func (p *Policy) Tools() []*Tool { return p.sorted }

// Tool returns the tool with the name, or nil.
func (p *Policy) Tool(name string) *Tool { return p.tools[name] }

// Review returns the tool of a call that was made earlier, and the terms on
// which that call could run today.
func (p *Policy) Review(request *intent.Request, repeated bool) (*Tool, intent.Terms, error) {
	tool := p.Tool(request.Tool)
	if tool == nil || tool.Definition != request.Definition {
		return nil, intent.Terms{}, intent.Refuse(intent.CodeToolChanged, "The tool's definition has changed since this call was made.")
	}
	if _, err := tool.Admit(request.Caller, request.Arguments); err != nil {
		return nil, intent.Terms{}, intent.Refuse(intent.CodePolicyChanged, "The current policy does not allow this call. %v", err)
	}
	if !tool.Gated() {
		// People were asked, so their answer still counts.
		return tool, request.Terms, nil
	}
	return tool, tool.Terms(repeated), nil
}
