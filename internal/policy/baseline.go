package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

// A Baseline is what earlier policies said about each tool, by its first name, for as long as
// that can matter. The next policy is compared with it, so that no control lapses unasked.
type Baseline map[string]controls

// controls is what a Baseline holds of one tool.
type controls struct {
	Names   []string `json:"names"`
	Backend string   `json:"backend"`
	// Own is an upstream's name for the tool, and Request a hash of any other tool's request.
	Own     string  `json:"own,omitempty"`
	Request string  `json:"request,omitempty"`
	Limits  []limit `json:"limits,omitempty"`
	// Gone is set once the tool has left the file.
	Gone bool `json:"gone,omitzero"`
}

// A limit is one window over one counter.
type limit struct {
	counter
	Per time.Duration `json:"per"`
	// Merged is set if the counter is only added in, through was.
	Merged bool `json:"merged,omitzero"`
	// Until is when the last spending leaves the window. It is zero while more can come.
	Until time.Time `json:"until,omitzero"`
}

// A counter is a budget's, or with Key that of a tool's business keys.
type counter struct {
	Tool   string `json:"tool,omitempty"`
	Budget string `json:"budget,omitempty"`
	Sum    string `json:"sum,omitempty"`
	By     string `json:"by,omitempty"`
	Key    string `json:"key,omitempty"`
}

// Encode returns the same bytes for the same Baseline.
func (b Baseline) Encode() ([]byte, error) {
	return json.Marshal(b, json.Deterministic(true), jsonv1.FormatDurationAsNano(true))
}

// DecodeBaseline reads what Encode wrote at a revision of the store, or nothing at revision zero.
// To go on without one that cannot be read is a lapse like any other.
func (p *Policy) DecodeBaseline(data []byte, revision uint64) (Baseline, error) {
	b := Baseline{}
	if revision == 0 || json.Unmarshal(data, &b, jsonv1.FormatDurationAsNano(true)) == nil && b != nil &&
		!slices.ContainsFunc(slices.Collect(maps.Values(b)), func(c controls) bool { return len(c.Names) == 0 }) {
		// The first release noted tools under names that it could not serve. Nothing was ever spent under those.
		maps.DeleteFunc(b, func(_ string, c controls) bool { return c.Own != "" && catalog.SafeName("", c.name()) != c.name() })
		return b, nil
	}
	return Baseline{}, p.refuse([]lapse{{
		name:  lapseName("baseline", settings(revision)),
		cause: "the record of earlier policies cannot be read, so a change that frees spending, keys or halts would go unnoticed",
		fix:   "check that no tool or budget has been renamed or reworked since the last start",
	}})
}

// WithListed adds the tools that the Baseline does not know, for those that an upstream lists after a start.
func (b Baseline) WithListed(p *Policy) Baseline {
	wider := p.controls(b)
	maps.Copy(wider, b)
	return wider
}

// controls describes the policy's tools. It goes by the file and by every tool that an upstream
// has been seen to have, so that a tool does not seem to leave while its upstream is down.
func (p *Policy) controls(before Baseline) Baseline {
	now := Baseline{}
	for _, backend := range p.upstreams {
		safeName := p.Catalog[backend.Name].SafeNames(backend.Prefix)
		for _, own := range p.knownTools(backend, before) {
			if i := backend.Exposes(own); i >= 0 {
				now.add(controls{Backend: backend.Name, Own: own}, backend.Prefix, safeName(own), backend.Expose[i].ToolPolicy)
			}
		}
	}
	for name, spec := range p.cfg.Tools {
		now.add(controls{Backend: spec.Backend, Request: intent.Hash(spec.Request, string(spec.Body))[:12]}, "", name, spec.ToolPolicy)
	}
	return now
}

func (p *Policy) knownTools(backend *Backend, before Baseline) []string {
	entry := p.Catalog[backend.Name]
	known := slices.AppendSeq(slices.Collect(maps.Keys(entry.Tools)), maps.Keys(entry.First))
	for _, c := range before {
		// A backend that has never been listed may be one that has left the file, under a new name.
		if c.Own != "" && (c.Backend == backend.Name || entry.First == nil && !c.Gone && p.backends[c.Backend] == nil) {
			known = append(known, c.Own)
		}
	}
	served, safeName := map[string]bool{}, entry.SafeNames(backend.Prefix)
	for _, own := range known {
		served[safeName(own)] = true
	}
	for _, rule := range backend.Expose {
		// A rule can name a known tool as agents see it.
		name := string(rule.Match)
		if !strings.Contains(name, "*") && !served[name] {
			known = append(known, name)
		}
	}
	slices.Sort(known)
	return slices.Compact(known)
}

func (b Baseline) add(c controls, prefix, name string, spec config.ToolPolicy) {
	c.Names = namesOf(prefix+name, spec.Was, name)
	origin := c.Names[0]
	if spec.Unique != nil {
		c.Limits = append(c.Limits, limit{counter: counter{Tool: origin, Key: spec.Unique.Key}, Per: spec.Unique.For})
	}
	for _, budget := range spec.Budgets {
		for i, at := range countersOf(budget, origin) {
			c.Limits = append(c.Limits, limit{counter: counter{Tool: at.Tool, Budget: at.Budget, Sum: at.Sum, By: at.By}, Per: budget.Per, Merged: i > 0})
		}
	}
	b[origin] = c
}

func (c controls) name() string { return c.Names[len(c.Names)-1] }

// doesSame reports whether two tools make the same request.
func (c controls) doesSame(other controls) bool {
	return c.Own == other.Own && c.Request == other.Request
}

// isTwin reports whether they make it to the same backend too.
func (c controls) isTwin(other controls) bool { return c.doesSame(other) && c.Backend == other.Backend }

func (c controls) counts(at counter) bool {
	return slices.ContainsFunc(c.Limits, func(l limit) bool { return l.counter == at })
}

func (c controls) find(like limit) int {
	return slices.IndexFunc(c.Limits, func(l limit) bool { return l.counter == like.counter && l.Per == like.Per })
}

// live returns the tool without the limits under which nothing can count any more.
func (c controls) live(now time.Time) controls {
	c.Limits = slices.DeleteFunc(slices.Clone(c.Limits), func(l limit) bool { return l.over(now) })
	return c
}

func (l limit) over(now time.Time) bool { return !l.Until.IsZero() && l.Until.Before(now) }

// retired returns a limit to which nothing is added from now on.
func (l limit) retired(now time.Time) limit {
	l.Until = cmp.Or(l.Until, now.Add(l.Per).UTC())
	return l
}
