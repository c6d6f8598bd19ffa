// Package chat is what the chat channels have in common: the card that shows an
// intent or a plan, the desk that turns a chat user's click into a decision, and the
// notifier that loses nothing.
package chat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// The longest texts on a card, in UTF-16 units. Together they fit in one message of any channel.
const (
	maxName    = 80
	maxSummary = 500
	maxJSON    = 2800
	maxShown   = 1000
)

// A Card is an intent or a plan as chat may show it. Channels see nothing else, so they cannot leak anything else.
type Card struct {
	Ticket
	// Name is the tool, or the size of the plan.
	Name string
	// URL is its page, or empty if the inbox is off.
	URL    string
	Status intent.Status
	// Deadline is when the time to decide runs out.
	Deadline time.Time
	// Headline, Repeat and Caution are nodgate's own words.
	Headline, Repeat string
	// Caution says why it cannot be approved in chat, and is empty if it can.
	Caution string
	// Successor is set for a call that was amended.
	Successor Successor

	// The rest is other people's text, as roles can be too. Its invisible characters are visible, but markup is not escaped.
	Asker string
	// Needs says who has yet to approve, and is empty unless the card is pending.
	Needs string
	Parts []Part
	Votes []string

	// Calls are the one call, or the plan's steps. They are uncut.
	Calls []Call
	// Plan is nil for a single call.
	Plan *Plan
}

// A Part is a text under a label of nodgate's.
type Part struct {
	Label, Text string
	// Code is set for JSON and lists. Any other text is one line.
	Code bool
}

// A Ticket names the exact call, or list of steps, that a button decides on.
type Ticket struct {
	ID     intent.ID     `json:"intent"`
	Digest intent.Digest `json:"digest"`
}

// A Successor is the call that an amendment has made.
type Successor struct {
	ID intent.ID
	// URL is that of its card if there is one to link to, or else of its page, or empty.
	URL string
}

var headlines = map[intent.Status]string{
	intent.Pending: "Approval needed", intent.Approved: "Approved", intent.Running: "Approved, running",
	intent.Succeeded: "Succeeded", intent.Permitted: "Permitted", intent.Failed: "Failed",
	intent.Errored: "Errored, and may have had an effect", intent.Unknown: "Outcome unknown",
	intent.Denied: "Denied", intent.Amended: "Amended, and not run", intent.Expired: "Expired", intent.Withdrawn: "Withdrawn", intent.Refused: "Refused",
}

// Card returns what chat may show of an intent.
func (d *Desk) Card(in *intent.Intent) Card {
	call := d.call(in)
	c := newCard(call)
	c.Ticket, c.Name, c.URL = Ticket{ID: in.ID, Digest: in.Digest}, in.Tool, d.Page(in.ID)
	c.Status, c.Headline, c.Needs, c.Repeat = in.Status, headlines[in.Status], Clip(call.Needs, maxSummary), repeatOf(in.Repeat)
	if in.Status == intent.Running && in.Job != nil {
		c.Headline = "Accepted, and running as a job"
	}
	if amendment := in.Amendment(); amendment != nil {
		c.Successor = Successor{ID: amendment.Successor, URL: d.Page(amendment.Successor)}
	}
	// The digest binds these, so an approver has to see all of them.
	whole := c.addOrigin(in.Caller)
	whole = c.add("Runs as", call.account(), maxSummary, false) && whole
	whole = c.add("Summary", inert.Text(call.Summary), maxSummary, false) && whole
	whole = c.add("The agent's claim of why", inert.Text(call.Why), maxShown, false) && whole
	whole = c.addJSON("Arguments", call.Arguments, maxJSON) && whole
	whole = c.addJSON("Preview", call.Preview, maxJSON) && whole
	c.addJSON("Also shown, not bound to the decision", call.Shown, maxShown)
	if in.Amends != nil {
		c.add("An approver made this of "+in.Amends.Of.Short(), inert.Text(describe(call.Changes)), maxSummary, false)
	}
	c.addOutcome(call)
	if in.Report != nil {
		c.add("Exit code, as its caller reports it", fmt.Sprint(in.Report.ExitCode), maxName, false)
	}
	c.Caution = cmp.Or(call.withheld, caution(whole, in.Terms.StepUp))
	c.addVotes(in)
	return c
}

// newCard sets what a call's card and a plan's have in common.
func newCard(calls ...Call) Card {
	first := calls[0].in
	return Card{Calls: calls, Asker: asker(first.Caller), Deadline: first.AskedAt.Add(first.Terms.DecideWithin)}
}

func caution(whole, stepUp bool) string {
	switch {
	case !whole:
		return "This request is too long to show whole in chat."
	case stepUp:
		return "Approving this takes a passkey or a fresh sign-in."
	}
	return ""
}

func repeatOf(r *intent.Repeat) string {
	switch {
	case r == nil:
		return ""
	case r.ID == "":
		return "This may be a repeat. " + r.Warning()
	}
	return strings.TrimSpace(fmt.Sprintf("This repeats an identical call, %s, which ended as %s on %s. %s", r.ID.Short(), r.Status, UTC(r.EndedAt), r.Warning()))
}

func describe(changes []intent.Change) string {
	var each []string
	for _, change := range changes {
		each = append(each, change.String())
	}
	return cmp.Or(strings.Join(each, "; "), "No change is shown.")
}

// add reports whether the text is shown whole.
func (c *Card) add(label, text string, limit int, code bool) bool {
	shown := Clip(text, limit)
	if shown != text {
		label += " (cut short)"
	}
	if text != "" {
		c.Parts = append(c.Parts, Part{Label: label, Text: shown, Code: code})
	}
	return shown == text
}

func (c *Card) addJSON(label string, value jsontext.Value, limit int) bool {
	if len(value) == 0 {
		return true
	}
	text := inert.JSONLine(value)
	if Clip(text, limit) == text {
		if indented := inert.JSON(value); Clip(indented, limit) == indented {
			text = indented
		}
	}
	return c.add(label, text, limit, true)
}

func (c *Card) addOrigin(caller intent.Principal) bool {
	whole := c.add("The agent says that it is", inert.Text(caller.Agent), maxSummary, false)
	return c.add("The agent says that it works in", inert.Text(caller.Project), maxSummary, false) && whole
}

// addOutcome leaves out a reason or a refusal that could quote what is withheld.
func (c *Card) addOutcome(call Call) {
	if call.in.Outcome == nil || call.withheld != "" {
		return
	}
	label := "Outcome"
	if call.Status == intent.Denied || call.Status == intent.Amended {
		label = "Reason"
	}
	c.add(label, inert.Text(call.in.Outcome.Message), maxShown, false)
}

var verbs = map[intent.Verdict]string{intent.Approve: "Approved", intent.Deny: "Denied", intent.Amend: "Amended"}

// addVotes lists a vote on a plan once, however many steps carry it.
func (c *Card) addVotes(in *intent.Intent) {
	for _, d := range in.Decisions {
		verb := verbs[d.Verdict]
		if d.LeaveOut {
			verb = "Steps left out"
		}
		if vote := fmt.Sprintf("%s by %s (%s)", verb, name(d.By.Label()), d.Channel); !slices.Contains(c.Votes, vote) {
			c.Votes = append(c.Votes, vote)
		}
	}
}

// Title is the headline and the name.
func (c Card) Title() string { return c.Headline + ": " + c.Name }

// Approvable reports whether the card offers Approve.
func (c Card) Approvable() bool { return c.Status == intent.Pending && c.Caution == "" }

// Elsewhere says how to reach the intent outside chat.
func (c Card) Elsewhere() string {
	if c.URL == "" {
		return "Review it with: nodgate show " + c.ID.Short()
	}
	return "Review it in the inbox."
}

// Warnings are what an approver has to read before deciding.
func (c Card) Warnings() (lines []string) {
	if c.Repeat != "" {
		lines = append(lines, c.Repeat)
	}
	if c.Caution != "" && c.Status == intent.Pending {
		lines = append(lines, c.Caution+" "+c.Elsewhere())
	}
	return lines
}

// Bare returns the card without the call, for a channel that refuses the whole of it.
func (c Card) Bare() Card {
	c.Parts, c.Caution = nil, "This request could not be shown whole in chat."
	return c
}

// Look changes whenever the card would look different. It is stored, and the intent's salt keeps the text from being guessed.
func (c Card) Look() string {
	return intent.Hash(c.Calls[0].in.Salt, string(c.Digest), c.Headline, c.Caution, c.Needs, fmt.Sprint(c.Parts), strings.Join(c.Votes, "\n"))[:16]
}

// Caller is who asks, as the API shows them.
func (c Card) Caller() api.Party { return api.NewIntent(c.Calls[0].in, intent.Principal{}, "").Caller }

func asker(p intent.Principal) string {
	who := name(p.Label())
	switch p.Kind {
	case intent.Agent:
		who = "an agent of " + who
	case intent.App:
		who = "the app " + who
	}
	if p.Client != "" {
		who += ", through " + name(p.Client)
	}
	return who
}
