package config

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Budget caps a sum, or without one the number of calls, over a sliding window.
type Budget struct {
	// Name is empty for a tool's own budget. Otherwise the Cap is that of the named budget, once loaded.
	Name string `yaml:"budget" instead:"max per by was"`
	Sum  string `yaml:"sum" as:"prose"`
	Cap  `yaml:",inline"`
}

// A Cap is how much a budget holds, for how long and for whom.
type Cap struct {
	Max int           `yaml:"max" need:"give the most that the window may hold"`
	Per time.Duration `yaml:"per" max:"8784h" need:"give the length of the window, such as 24h"`
	// By is caller, tenant or a CEL expression.
	By string `yaml:"by" as:"prose" default:"caller"`
	// Was lists the budgets whose spending this one takes over. It goes on counting where the first did.
	Was []Counter `yaml:"was" empty:"no" single:"yes"`
}

// A Counter names where spending is counted: in a tool's own budget, by its sum and by, or in a named one, by its by.
type Counter struct {
	// With neither Tool nor Budget, it is the tool or named budget where it is written.
	Tool   string `yaml:"tool"`
	Budget string `yaml:"budget"`
	Sum    string `yaml:"sum" as:"prose"`
	By     string `yaml:"by" as:"prose" default:"caller"`
}

// Unique allows one effect for each value of a business key.
type Unique struct {
	Key string        `yaml:"key" as:"prose" need:"give a CEL expression, such as args.invoice_id"`
	For time.Duration `yaml:"for" max:"87840h" need:"give how long a key stays taken, such as 2160h"`
}

// SameHolders reports whether two values of by can divide spending in the same way.
func SameHolders(a, b string) bool {
	return a == b || !slices.ContainsFunc([]string{a, b}, func(by string) bool { return by == "caller" || by == "tenant" })
}

func (d *decoder) checkNamedBudgets(c *Config) {
	for name, limit := range c.Budgets {
		at := keyPath{"budgets", name}
		d.checkSpelling("budget", name, at)
		d.checkCounters(limit, true, at)
	}
}

// checkBudgets also gives each use of a named budget its Cap.
func (d *decoder) checkBudgets(c *Config, budgets []Budget, at keyPath) {
	for i, budget := range budgets {
		at := at.to(strconv.Itoa(i))
		if budget.Name == "" {
			d.checkCounters(budget.Cap, false, at)
			continue
		}
		checkReference(d, budget.Name, at.to("budget"), "budget", "budgets", c.Budgets)
		budgets[i].Cap = c.Budgets[budget.Name]
	}
}

func (d *decoder) checkCounters(limit Cap, named bool, at keyPath) {
	for _, was := range limit.Was {
		switch {
		case was.Tool != "" && was.Budget != "":
			d.fail(at.to("was"), "has both tool and budget; keep the one that the spending was counted under")
		case was.Sum != "" && was.Tool == "" && (named || was.Budget != ""):
			d.fail(at.to("was"), "has a sum, which only a tool's own budget is known by; remove it, or name the tool")
		case !SameHolders(was.By, limit.By):
			d.fail(at.to("was"), "counted by %s, and that spending cannot be divided by %s; give the by that it had, or remove it", was.By, limit.By)
		}
	}
}

// checkWas checks a tool's earlier names. In an upstream's rule, * stands for each tool's own name.
func (d *decoder) checkWas(was []string, match Pattern, at keyPath) {
	for _, name := range was {
		if match != "" {
			if strings.Contains(string(match), "*") && !strings.Contains(name, "*") {
				d.fail(at, "would give one name to every tool that matches; write * for each tool's own name, as in old_*")
			}
			name = strings.Replace(name, "*", "tool", 1)
		}
		d.ok(at, CheckToolName(name))
	}
}
