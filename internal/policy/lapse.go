package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
)

// A lapse is a change that would free spending, a business key or a halt, and does not say so.
type lapse struct {
	// name is what accept_lapses knows it by. No other change has it.
	name       string
	cause, fix string
}

func lapseName(about string, change ...string) string {
	return about + "-" + intent.Hash(change...)[:8]
}

// refuse returns an error for each lapse that the file does not accept.
func (p *Policy) refuse(lapses []lapse) error {
	var problems []error
	settled := map[string]bool{}
	for _, name := range p.cfg.AcceptLapses {
		settled[name] = true
	}
	for _, l := range lapses {
		if !settled[l.name] {
			settled[l.name] = true
			problems = append(problems, fmt.Errorf("%s; %s. To do it on purpose, add accept_lapses: [%s] at the top level", l.cause, l.fix, l.name))
		}
	}
	return errors.Join(problems...)
}

// Stakes are what the store holds that a change of policy could free.
type Stakes struct {
	// Reserved is set if anything at all counts against a budget or business key.
	Reserved bool
	// InUse holds the tool names that are halted, or have a call that may be having an effect.
	InUse map[string]bool
	// Directed holds the tenants that have ever given a directive, such as a halt or a revocation.
	Directed map[string]bool
}

// A change is the step from one Baseline to the next.
type change struct {
	Stakes
	before, after Baseline
	// served holds every name of the new policy's tools, and fresh the tools that the old one did not have.
	served map[string]bool
	fresh  []controls
	now    time.Time
	lapses []lapse
}

// Follow returns the Baseline for when this policy is in force. The error says which controls would lapse, and what to write.
func (p *Policy) Follow(before Baseline, stakes Stakes, now time.Time) (Baseline, error) {
	c := change{Stakes: stakes, before: before, after: p.controls(before), served: map[string]bool{}, now: now}
	for _, origin := range slices.Sorted(maps.Keys(c.after)) {
		for _, name := range c.after[origin].Names {
			c.served[name] = true
		}
		for i, l := range c.after[origin].Limits {
			if l.Merged {
				c.after[origin].Limits[i] = l.retired(now)
			}
		}
		if old, known := before[origin]; !known || old.Gone {
			c.fresh = append(c.fresh, c.after[origin])
		}
	}
	next := maps.Clone(c.after)
	for _, origin := range slices.Sorted(maps.Keys(before)) {
		old := before[origin]
		if tool, stays := c.after[origin]; stays {
			next[origin] = c.kept(old, tool)
		} else if gone, matters := c.removed(old.live(now)); matters {
			next[origin] = gone
		}
	}
	c.checkWindows()
	c.checkFirst()
	return next, p.refuse(c.lapses)
}

// checkFirst is for a store that has no Baseline yet, in which only the names in use show that a tool was renamed.
func (c *change) checkFirst() {
	if len(c.before) > 0 || len(c.after) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(c.InUse)) {
		if name != "" && !c.served[name] {
			c.lapses = append(c.lapses, lapse{
				name:  lapseName(name, "unknown"),
				cause: fmt.Sprintf("%s is halted or has an unsettled call, and no tool has that name", name),
				fix:   "if it was renamed, give the tool " + wasNames([]string{name}, ""),
			})
		}
	}
}

// stranded returns those of a tool's names that are in use, and that no tool answers to any more.
func (c *change) stranded(old controls) []string {
	return slices.DeleteFunc(slices.Clone(old.Names), func(name string) bool { return !c.InUse[name] || c.served[name] })
}

// removed checks a tool that has left the file, and returns what has to be remembered of it.
// Removing a tool frees nothing, but it may be back under another name, now or later.
func (c *change) removed(old controls) (_ controls, matters bool) {
	if len(old.Limits) == 0 && len(c.stranded(old)) == 0 {
		return old, false
	}
	if successor, found := c.successor(old); found {
		c.checkRename(old, successor, len(c.stranded(old)) > 0)
		return old, false
	}
	old.Gone = true
	for i, l := range old.Limits {
		old.Limits[i] = l.retired(c.now)
	}
	return old, true
}

// successor returns the tool that is likeliest to be a removed one under another name.
func (c *change) successor(old controls) (controls, bool) {
	for _, tool := range c.after {
		if slices.Contains(tool.Names, old.Names[0]) {
			return tool, true
		}
	}
	for _, likely := range []func(controls) bool{
		func(tool controls) bool { return slices.Contains(tool.Names, old.name()) },
		old.isTwin,
		old.doesSame,
		// An upstream's tools keep their own names. Any other may have been reworked as it was renamed.
		func(tool controls) bool { return !old.Gone && (old.Own == "" || tool.Own == "") },
	} {
		if i := slices.IndexFunc(c.fresh, likely); i >= 0 {
			return c.fresh[i], true
		}
	}
	// The new name may have come first, and stood beside the old one for a while.
	for _, origin := range slices.Sorted(maps.Keys(c.after)) {
		if !old.Gone && old.isTwin(c.after[origin]) {
			return c.after[origin], true
		}
	}
	return controls{}, false
}

func (c *change) checkRename(old, successor controls, halted bool) {
	forgets := c.Reserved && slices.ContainsFunc(old.Limits, func(l limit) bool { return !successor.counts(l.counter) })
	if !halted && !forgets {
		return
	}
	c.lapses = append(c.lapses, lapse{
		name:  lapseName(old.name(), "renamed", successor.name()),
		cause: fmt.Sprintf("%s seems to take the place of %s, without its spending, business keys, halts and unsettled calls", successor.name(), old.name()),
		fix:   fmt.Sprintf("if it is the same tool, give it %s", wasNames(old.Names, successor.Own)),
	})
}

// wasNames writes the was that gives a tool these names.
func wasNames(names []string, own string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		if prefix, found := strings.CutSuffix(name, own); found && own != "" {
			name = prefix + "*"
		}
		quoted[i] = strconv.Quote(name)
	}
	return "was: [" + strings.Join(quoted, ", ") + "]"
}

// kept checks a tool that is in both policies, and returns it with the old limits that have to be remembered.
func (c *change) kept(old, tool controls) controls {
	if stranded := c.stranded(old); len(stranded) > 0 {
		c.lapses = append(c.lapses, lapse{
			name:  lapseName(tool.name(), append(stranded, "unnamed")...),
			cause: fmt.Sprintf("%s would escape the halts or unsettled calls of %s", tool.name(), strings.Join(stranded, " and ")),
			fix:   "give it " + wasNames(old.Names, tool.Own) + ", or resume and resolve those first",
		})
	}
	// Another tool may have taken the name, while the one that had it goes on under a new one.
	if !old.isTwin(tool) {
		if i := slices.IndexFunc(c.fresh, old.isTwin); i >= 0 {
			c.checkRename(old.live(c.now), c.fresh[i], c.InUse[old.name()])
		}
	}
	next := tool
	next.Limits = slices.Clone(tool.Limits)
	for _, l := range old.Limits {
		if i := tool.find(l); i >= 0 {
			if tool.Limits[i].Merged {
				next.Limits[i].Until = l.retired(c.now).Until
			}
		} else if c.Reserved && !l.over(c.now) && c.dropped(l, old, tool) {
			next.Limits = append(next.Limits, l.retired(c.now))
		}
	}
	return next
}

// dropped checks a limit that a tool no longer has, and reports whether it has to be remembered.
// Deleting a limit asks for it to stop. Putting another in its place, now or later, does not ask for a fresh start.
func (c *change) dropped(l limit, old, tool controls) (remember bool) {
	if slices.ContainsFunc(tool.Limits, func(other limit) bool { return other.counter == l.counter && old.find(other) < 0 }) {
		return false // Only its window has changed.
	}
	i := slices.IndexFunc(tool.Limits, func(other limit) bool {
		return (other.Key == "") == (l.Key == "") && !other.Merged && !old.counts(other.counter)
	})
	if i < 0 && l.Merged {
		// Its budget stays, and has only lost this part of was.
		i = slices.IndexFunc(tool.Limits, func(other limit) bool { return other.Key == "" && other.Per == l.Per })
	}
	if i < 0 {
		return true
	}
	replacement := tool.Limits[i]
	lapse := lapse{
		name:  lapseName(tool.name(), "replaced", settings(l.counter), settings(replacement.counter)),
		cause: fmt.Sprintf("%s would forget what was spent in %s", tool.name(), l.counter),
		fix:   "give the budget that takes its place was: " + l.asWas(),
	}
	if l.Key != "" {
		lapse.cause = fmt.Sprintf("the unique.key of %s was %s, and a key stays taken only where %s has the same value", tool.name(), l.Key, replacement.Key)
		lapse.fix = "put it back, unless it always has"
	} else if !config.SameHolders(l.By, replacement.By) {
		lapse.fix = fmt.Sprintf("keep that budget beside the new one for %s", Span(l.Per))
	}
	c.lapses = append(c.lapses, lapse)
	return false
}

// checkWindows finds the windows that have grown. The store keeps an entry only for the longest window that its counter had.
func (c *change) checkWindows() {
	if !c.Reserved {
		return
	}
	inForce, retired, kept := map[counter]time.Duration{}, map[counter]time.Duration{}, map[limit]bool{}
	for _, tool := range c.before {
		for _, l := range tool.Limits {
			if l.Until.IsZero() {
				inForce[l.counter] = max(inForce[l.counter], l.Per)
			} else if !l.over(c.now) {
				retired[l.counter] = max(retired[l.counter], l.Per)
			}
		}
	}
	for _, tool := range c.after {
		for _, l := range tool.Limits {
			kept[limit{counter: l.counter, Per: l.Per}] = true
		}
	}
	for _, origin := range slices.Sorted(maps.Keys(c.after)) {
		for _, l := range c.after[origin].Limits {
			// A longer window beside the old one is a new budget, and takes nothing from that.
			if old := cmp.Or(inForce[l.counter], retired[l.counter]); old > 0 && l.Per > old && !kept[limit{counter: l.counter, Per: old}] {
				c.lapses = append(c.lapses, lapse{
					name:  lapseName(l.Tool+l.Budget, "lengthened", settings(l.counter), Span(old), Span(l.Per)),
					cause: fmt.Sprintf("the window of %s grows to %s, but what it has counted so far is stored only for %s", l.counter, Span(l.Per), Span(old)),
					fix:   "put it back, unless it is enough that the longer window holds for calls from now on",
				})
			}
		}
	}
}

// String describes the counter in a sentence.
func (c counter) String() string {
	switch {
	case c.Key != "":
		return "the business keys of " + c.Tool
	case c.Budget != "":
		return fmt.Sprintf("the budget %s by %s", c.Budget, c.By)
	case c.Sum == "":
		return fmt.Sprintf("%s's budget of calls by %s", c.Tool, c.By)
	}
	return fmt.Sprintf("%s's budget of %s by %s", c.Tool, c.Sum, c.By)
}

// asWas writes a budget's counter as YAML.
func (c counter) asWas() string {
	var keys []string
	for _, key := range [][2]string{{"tool", c.Tool}, {"budget", c.Budget}, {"sum", c.Sum}, {"by", c.By}} {
		if key[1] != "" {
			keys = append(keys, key[0]+": "+strconv.Quote(key[1]))
		}
	}
	return "{" + strings.Join(keys, ", ") + "}"
}
