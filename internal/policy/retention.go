package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

// Retention says how long ended intents stay. It follows the configuration
// alone, so it also knows the tools of an upstream that has not been listed.
type Retention struct {
	general keep
	tools   map[string]keep
	// upstreams holds the backends that expose tools.
	upstreams []config.Exposure
}

// A keep is one tool's times.
type keep struct {
	// Always applies to every intent. The others may outlast it.
	Always time.Duration
	// Unique applies after an effect, and Charged after a claim without one: budgets count a purged intent as spent.
	Unique, Charged time.Duration
	// Unattended is set if a call can run without a person, which a repeat may not.
	Unattended bool
}

func newRetention(cfg *config.Config) *Retention {
	r := &Retention{general: keep{Always: cfg.Retention}, tools: map[string]keep{}}
	for name, tool := range cfg.Tools {
		for _, name := range namesOf(name, tool.Was, "") {
			r.tools[name] = r.keepOf(tool.ToolPolicy)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Backends)) {
		if exposure := cfg.Backends[name].Exposure; len(exposure.Expose) > 0 {
			r.upstreams = append(r.upstreams, exposure)
		}
	}
	return r
}

func (r *Retention) keepOf(spec config.ToolPolicy) keep {
	k := keep{Always: cmp.Or(spec.Retention, r.general.Always)}
	if spec.Unique != nil {
		k.Unique = spec.Unique.For
	}
	for _, budget := range spec.Budgets {
		k.Charged = max(k.Charged, budget.Per)
	}
	if a := spec.Approval; a != nil {
		k.Unattended = a.Quorum == 0 || slices.ContainsFunc(a.Rules, func(rule config.Rule) bool { return rule.Quorum != nil && *rule.Quorum == 0 })
	}
	return k
}

// of takes the longer times where a name could be that of several upstreams' tools.
func (r *Retention) of(tool string) keep {
	k, defined := r.tools[tool]
	if defined {
		return k
	}
	for _, upstream := range r.upstreams {
		name, prefixed := strings.CutPrefix(tool, upstream.Prefix)
		first := slices.IndexFunc(upstream.Expose, func(rule config.ExposeRule) bool { return rule.Match.Matches(name) })
		for i, rule := range upstream.Expose {
			if prefixed && (i == first || mayBeRespelled(rule.Match, name)) || slices.ContainsFunc(rule.Was, func(was string) bool { return config.Pattern(was).Matches(tool) }) {
				other := r.keepOf(rule.ToolPolicy)
				k = keep{max(k.Always, other.Always), max(k.Unique, other.Unique), max(k.Charged, other.Charged), k.Unattended || other.Unattended}
			}
		}
	}
	return cmp.Or(k, r.general)
}

// mayBeRespelled reports whether a pattern could cover a tool that is served under another name than its own.
func mayBeRespelled(pattern config.Pattern, name string) bool {
	literals := strings.Split(string(pattern), "*")
	for i, literal := range literals {
		literals[i] = catalog.Respell(literal)
	}
	respelled := config.Pattern(strings.Join(literals, "*"))
	unmarked, marked := catalog.CutMark(name)
	return respelled != pattern && respelled.Matches(name) || marked && respelled.Matches(unmarked)
}

// Keep returns how long a final intent stays after its last event. unread says that its caller has not had the outcome.
func (r *Retention) Keep(in *intent.Intent, unread bool) time.Duration {
	k := r.of(in.Tool)
	longest := k.Always
	if in.Status.MayHaveHadEffect() {
		longest = max(longest, k.Unique)
	}
	// An errored intent has to be there for a resolution to free its budgets.
	if in.Status != intent.Succeeded && len(in.Claims) > 0 {
		longest = max(longest, k.Charged)
	}
	if unread || k.Unattended || in.Status == intent.Errored {
		longest = max(longest, intent.RepeatWindow)
	}
	return longest
}

// Ages returns every value that Keep can have for a tool, shortest first.
func (r *Retention) Ages(tool string) []time.Duration { return distinct(r.of(tool).ages()) }

// AllAges returns Ages for all tools together, and Notes.
func (r *Retention) AllAges() []time.Duration {
	ages := r.general.ages()
	for _, k := range r.tools {
		ages = append(ages, k.ages()...)
	}
	for _, upstream := range r.upstreams {
		for _, rule := range upstream.Expose {
			ages = append(ages, r.keepOf(rule.ToolPolicy).ages()...)
		}
	}
	return distinct(ages)
}

// Notes is how long the records of ungated calls, refusals and outcomes that were read stay.
func (r *Retention) Notes() time.Duration { return max(r.general.Always, intent.RepeatWindow) }

// Version changes whenever an intent could come due at another age than before.
func (r *Retention) Version() string {
	special := maps.Clone(r.tools)
	maps.DeleteFunc(special, func(_ string, k keep) bool { return k == r.general })
	return intent.Hash(settings(r.general), settings(special), settings(r.upstreams))[:16]
}

func (k keep) ages() []time.Duration {
	return []time.Duration{k.Always, max(k.Always, k.Unique), max(k.Always, k.Charged), max(k.Always, intent.RepeatWindow)}
}

func distinct(ages []time.Duration) []time.Duration {
	slices.Sort(ages)
	return slices.Compact(ages)
}
