package view

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// Plan is what a person decides on, and what became of it: every step whole, like ones together. leaving names those about to be left out.
func Plan(p api.Plan, leaving []intent.ID) string {
	var s sheet
	m := p.Matter()
	s.heading("Plan", m.Intent)
	s.facts(Outline(p, leaving))
	for _, group := range p.Groups() {
		s.WriteString("\n" + inert.Text(GroupTitle(group)) + "\n")
		for _, step := range group {
			s.WriteString("\n")
			s.line(fmt.Sprint("Step ", step.Step.Number), "%s", StepStanding(step, leaving))
			s.decisions(step)
			s.facts(Circumstances(step))
			s.contents(step.Target)
			s.outcome(step)
		}
	}
	if len(p.Totals) > 0 {
		s.WriteString("\n")
		s.facts(Totals(p, leaving)) // The question comes next, and the first lines may be far above it.
	}
	return s.String()
}

// Outline is a plan in a few lines, with the warnings that would be lost among its steps.
func Outline(p api.Plan, leaving []intent.ID) []Fact {
	var f facts
	f.add("Title", "the agent says: %q", p.Title)
	for _, group := range p.Groups() {
		f.add("Steps", "%s", GroupTitle(group))
	}
	var repeats, left []string
	for _, step := range p.Steps {
		if number := fmt.Sprint(step.Step.Number); step.Step.LeftOut || slices.Contains(leaving, step.ID) {
			left = append(left, number)
		} else if step.Repeat != nil {
			repeats = append(repeats, number)
		}
	}
	if repeats != nil {
		f.alarm("REPEAT", "in "+english.PluralWord(len(repeats), "step", "")+" "+english.WordSeries(repeats, "and"))
	}
	if left != nil {
		f.alarm("Left out", english.PluralWord(len(left), "step", "")+" "+english.WordSeries(left, "and"))
	}
	return append(f, Totals(p, leaving)...)
}

// Totals is what the steps add up to.
func Totals(p api.Plan, leaving []intent.ID) []Fact {
	var f facts
	for _, t := range p.Totals {
		text := fmt.Sprintf("%s in %s, over %s of %s", t.Amount, t.Sum, english.Plural(t.Steps, "step", ""), t.Of)
		if t.For != "" {
			text += fmt.Sprintf(" for %q", t.For)
		}
		if len(leaving) > 0 {
			text += ", before you leave any out"
		}
		f.add("Total", "%s", text)
	}
	return f
}

// GroupTitle names neighbouring steps of one tool and rule. It is not inert yet.
func GroupTitle(group []api.Intent) string {
	first := group[0]
	title := fmt.Sprintf("%d: %s", first.Step.Number, first.Tool)
	if len(group) > 1 {
		title = fmt.Sprintf("%d to %d: %d calls of %s", first.Step.Number, group[len(group)-1].Step.Number, len(group), first.Tool)
	}
	if first.Approval.Rule != "" {
		title += ", under the rule " + first.Approval.Rule
	}
	return title
}

// StepStanding says how a step stands. It is not inert yet.
func StepStanding(step api.Intent, leaving []intent.ID) string {
	switch name := Title(step); {
	case step.Step.LeftOut:
		return name + " was LEFT OUT"
	case slices.Contains(leaving, step.ID):
		return name + " will be LEFT OUT"
	case step.Status == intent.Pending:
		return name + " needs " + step.StillNeeded()
	default:
		return name + ": " + status(step)
	}
}

func leftOut(p api.Plan) (count int) {
	for _, step := range p.Steps {
		if step.Step.LeftOut {
			count++
		}
	}
	return count
}

// Extent is a plan's size and title, for a list. It is not inert yet.
func Extent(p api.Plan) string {
	return fmt.Sprintf("%s: %q", english.Plural(len(p.Steps)-leftOut(p), "step", ""), p.Title)
}
