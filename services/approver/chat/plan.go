package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// maxSteps is the room for a plan's steps, in UTF-16 units. Slack refuses a message at about 12,000, counted with its markup.
	maxSteps = 7000
	// partCost is about what that markup adds to each part.
	partCost = 200
)

// TotalsLabel is that of the part with a plan's totals.
const TotalsLabel = "Totals"

// A Plan is what a card has of one besides its steps. It is empty if any step is withheld, since it could quote that.
type Plan struct {
	Title  string      `json:"title,omitempty"`
	Totals []api.Total `json:"totals,omitempty"`
}

// PlanCard returns what chat may show of a plan that is whole.
func (d *Desk) PlanCard(plan intent.Plan) Card {
	var calls []Call
	for _, step := range plan {
		calls = append(calls, d.call(step))
	}
	c := newCard(calls...)
	c.Ticket, c.Name, c.URL = Ticket{ID: plan.ID(), Digest: plan.Digest()}, "a plan of "+english.Plural(len(plan), "step", ""), d.inbox("/plans/"+string(plan.ID()))
	c.Status, c.Headline, c.Plan = plan.Status(), headlines[plan.Status()], &Plan{}

	var withheld string
	apart := len(c.channels()) > 1
	for i := range c.Calls {
		call := &c.Calls[i]
		if apart {
			call.withhold(nil, "Its steps belong in different channels, so they are not shown in chat.")
		}
		withheld = cmp.Or(withheld, call.withheld)
		c.addVotes(call.in)
	}
	if withheld == "" {
		c.Plan = &Plan{Title: plan[0].Place.Title, Totals: d.Approver.Totals(plan)}
	}
	whole := c.addOrigin(plan[0].Caller)
	whole = c.add("The agent's title", inert.Text(c.Plan.Title), maxSummary, false) && whole
	whole = c.add(TotalsLabel, totals(c.Plan.Totals), maxShown, true) && whole
	whole = c.addSteps() && whole
	c.Caution = cmp.Or(withheld, caution(whole, slices.ContainsFunc(plan.Kept(), func(in *intent.Intent) bool { return in.Terms.StepUp })))
	c.Repeat = Clip(c.bySteps(" ", false, repeatIn), maxShown)
	if c.Status == intent.Pending {
		c.Needs = Clip(c.bySteps("; ", true, func(call Call) string { return call.Needs }), maxShown)
	} else if !c.Status.Open() {
		// While it runs, a card for each step's end would use up a workspace's updates.
		c.add("What came of it", c.bySteps("\n", false, ending), maxShown, true)
	}
	if stopper := plan.Stopper(); stopper != nil && withheld == "" {
		c.addOutcome(c.Calls[stopper.Place.Index])
	}
	return c
}

func totals(all []api.Total) string {
	var lines []string
	for _, t := range all {
		if t.For != "" {
			t.Of += " for " + t.For
		}
		lines = append(lines, inert.Text(fmt.Sprintf("%s: %s = %s over %s", t.Of, t.Sum, t.Amount, english.Plural(t.Steps, "step", ""))))
	}
	return strings.Join(lines, "\n")
}

func repeatIn(call Call) string {
	if call.Repeat == nil || call.Place.LeftOut {
		return ""
	}
	return strings.TrimSpace("an identical call has been asked for before. " + call.Repeat.Warning())
}

func ending(call Call) string {
	switch {
	case call.Place.LeftOut:
		return "left out"
	case call.in.Waiting() || call.in.Outcome != nil && call.in.Outcome.Code == intent.CodePlanStopped:
		return "not run"
	}
	return string(call.Status)
}

// bySteps puts together the steps of which the same is said. With brief, what is said of all that are kept goes without their numbers.
func (c *Card) bySteps(separator string, brief bool, say func(Call) string) string {
	var said, lines []string
	numbers := map[string][]int{}
	for _, call := range c.Calls {
		if text := say(call); text != "" {
			if numbers[text] = append(numbers[text], call.Place.Number); len(numbers[text]) == 1 {
				said = append(said, text)
			}
		}
	}
	for _, text := range said {
		if brief && len(numbers[text]) == len(c.kept()) {
			return text
		}
		lines = append(lines, stepsAt(numbers[text])+": "+text)
	}
	return strings.Join(lines, separator)
}

func (c Card) kept() []Call {
	return slices.DeleteFunc(slices.Clone(c.Calls), func(call Call) bool { return call.in.LeftOut() })
}

// addSteps lists the steps in order, with neighbours of one tool and one rule in one part. It reports whether all had room.
func (c *Card) addSteps() bool {
	var numbers []int
	room := maxSteps
	for i, call := range c.Calls {
		text, last := step(call), len(c.Parts)-1
		joins := i > 0 && call.Tool == c.Calls[i-1].Tool && call.Approval.Rule == c.Calls[i-1].Approval.Rule && length(c.Parts[last].Text)+length(text) < maxJSON
		if room -= length(text) + 1; !joins {
			room -= partCost
		}
		if room < 0 || length(text) > maxJSON {
			c.add("Not shown", english.Plural(len(c.Calls)-i, "step", "")+", from step "+fmt.Sprint(i+1)+" on", maxName, false)
			return false
		}
		if joins {
			text, c.Parts = c.Parts[last].Text+"\n"+text, c.Parts[:last]
		} else {
			numbers = nil
		}
		numbers = append(numbers, i+1)
		c.Parts = append(c.Parts, Part{Label: stepsAt(numbers) + ": " + call.Tool, Text: text, Code: true})
	}
	return true
}

// step has all that the call's digest binds. Nobody's text can start a line, and so pass for another step.
func step(call Call) string {
	if call.Place.LeftOut {
		return fmt.Sprint(call.Place.Number, ". (left out)")
	}
	lines := []string{fmt.Sprint(call.Place.Number, ". ", cmp.Or(inert.JSONLine(call.Arguments), "(not shown)"))}
	for _, line := range [][2]string{
		{"Runs as", call.account()}, {"Summary", inert.Text(call.Summary)}, {"The agent's claim of why", inert.Text(call.Why)}, {"Preview", inert.JSONLine(call.Preview)},
	} {
		if line[1] != "" {
			lines = append(lines, line[0]+": "+line[1])
		}
	}
	return strings.Join(lines, "\n   ")
}
