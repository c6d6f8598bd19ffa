package doctor

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/config"
)

// observed warns of the tools that look gated and are not.
func (e *exam) observed(context.Context) {
	var names []string
	note := func(name string, approval *config.Approval) {
		if approval != nil && approval.Observe {
			names = append(names, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Tools)) {
		note(name, e.cfg.Tools[name].Approval)
	}
	for _, name := range slices.Sorted(maps.Keys(e.cfg.Backends)) {
		for _, rule := range e.cfg.Backends[name].Expose {
			note(name+"/"+string(rule.Match), rule.Approval)
		}
	}
	if names != nil {
		e.report("observe", Warning, "see what enforcing would ask of people with nodgate replay, and then remove observe",
			"NOT ENFORCED: calls of %s run without anybody's approval", strings.Join(names, ", "))
	}
}
