// Package chat is what the chat channels have in common: the card that shows an
// intent, the desk that turns a chat user's click into a decision, and the
// notifier that loses nothing.
package chat

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// The longest texts on a card, in UTF-16 units. Together they fit in one message of any channel.
const (
	maxName    = 80
	maxSummary = 500
	maxJSON    = 2800
	maxShown   = 1000
)

// A Card is an intent as chat may show it. Channels see nothing else, so they cannot leak anything else.
type Card struct {
	Ticket
	Tool string
	// URL is the intent's page, or empty if the inbox is off.
	URL    string
	Status intent.Status
	// Deadline is when the time to decide runs out.
	Deadline time.Time
	// Headline, Needs, Repeat and Caution are nodgate's own words.
	Headline, Needs, Repeat string
	// Caution says why the call cannot be approved in chat, and is empty if it can.
	Caution string

	// The rest is other people's text. Its invisible characters are visible, but markup is not escaped.
	Asker string
	Parts []Part
	Votes []string

	// Target is the call, uncut, without whatever is sensitive.
	Target api.Target
	// Channels are the tool's own, if it names any.
	SlackChannel, MattermostChannel string
}

// A Part is a text under a label of nodgate's.
type Part struct {
	Label, Text string
	// Code is set for JSON. Any other text is one line.
	Code bool
}

// A Ticket names the exact call that a button decides on.
type Ticket struct {
	ID     intent.ID     `json:"intent"`
	Digest intent.Digest `json:"digest"`
}

var headlines = map[intent.Status]string{
	intent.Pending: "Approval needed", intent.Approved: "Approved", intent.Running: "Approved, running",
	intent.Succeeded: "Succeeded", intent.Failed: "Failed", intent.Errored: "Errored, and may have had an effect", intent.Unknown: "Outcome unknown",
	intent.Denied: "Denied", intent.Expired: "Expired", intent.Withdrawn: "Withdrawn", intent.Refused: "Refused",
}

// newCard takes the intent's tool, or nil if there is no such tool any more.
func newCard(in *intent.Intent, tool *policy.Tool, url string) Card {
	c := Card{
		Ticket: Ticket{ID: in.ID, Digest: in.Digest}, Tool: in.Tool, URL: url, Status: in.Status,
		Deadline: in.AskedAt.Add(in.Terms.DecideWithin), Headline: headlines[in.Status],
		Needs: api.NewApproval(in.Terms).Who(), Asker: asker(in.Caller),
		Target: api.Target{Tool: in.Tool, Arguments: in.Arguments, Summary: in.Summary, Preview: in.Preview, Shown: in.Shown},
	}
	if tool != nil {
		c.SlackChannel, c.MattermostChannel = tool.Spec.SlackChannel, tool.Spec.MattermostChannel
	}
	// A summary, a preview, a reason and a refusal can each quote an argument.
	withheld := tool == nil || tool.Spec.Sensitive != nil
	if withheld {
		c.Target = api.Target{Tool: in.Tool, Arguments: harmless(in.Arguments, tool)}
	}
	// The digest binds these three, so an approver has to see all of them.
	whole := c.add("Summary", inert.Text(c.Target.Summary), maxSummary, false)
	whole = c.addJSON("Arguments", c.Target.Arguments, maxJSON) && whole
	whole = c.addJSON("Preview", c.Target.Preview, maxJSON) && whole
	c.addJSON("Also shown, not bound to the decision", c.Target.Shown, maxShown)
	if in.Outcome != nil && !withheld {
		label := "Outcome"
		if in.Status == intent.Denied {
			label = "Reason"
		}
		c.add(label, inert.Text(in.Outcome.Message), maxShown, false)
	}
	switch {
	case tool == nil:
		c.Caution = "The tool is not in the current configuration, so its arguments are not shown in chat."
	case withheld:
		c.Caution = "Some arguments are sensitive, and are not shown in chat."
	case !whole:
		c.Caution = "This request is too long to show whole in chat."
	case in.Terms.StepUp:
		c.Caution = "Approving this call takes a passkey or a fresh sign-in."
	}
	for _, d := range in.Decisions {
		verb := "Approved"
		if d.Verdict == intent.Deny {
			verb = "Denied"
		}
		c.Votes = append(c.Votes, fmt.Sprintf("%s by %s (%s)", verb, name(d.By.Label()), d.Channel))
	}
	if r := in.Repeat; r != nil && r.ID == "" {
		c.Repeat = "This may be a repeat. " + r.Warning()
	} else if r != nil {
		c.Repeat = strings.TrimSpace(fmt.Sprintf("This repeats an identical call, %s, which ended as %s on %s. %s", r.ID.Short(), r.Status, UTC(r.EndedAt), r.Warning()))
	}
	return c
}

// harmless returns the arguments that are not sensitive. A name that is not
// among them may be misspelt, and then none can be told to be harmless.
func harmless(arguments jsontext.Value, tool *policy.Tool) jsontext.Value {
	var members map[string]jsontext.Value
	if tool == nil || json.Unmarshal(arguments, &members) != nil ||
		slices.ContainsFunc(tool.Spec.Sensitive, func(name string) bool { return members[name] == nil }) {
		return nil
	}
	for _, name := range tool.Spec.Sensitive {
		members[name] = jsontext.Value(`"[sensitive]"`)
	}
	rest, _ := json.Marshal(members, json.Deterministic(true)) // It was just read as JSON.
	return rest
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

// Title is the headline and the tool.
func (c Card) Title() string { return c.Headline + ": " + c.Tool }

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

// look changes whenever the card would look different. It is stored, and the intent's salt keeps the text from being guessed.
func (c Card) look(salt string) string {
	return intent.Hash(salt, string(c.Status), c.Caution, fmt.Sprint(c.Parts), strings.Join(c.Votes, "\n"))[:16]
}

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

func name(label string) string { return Clip(inert.Text(label), maxName) }

// UTC writes a time for readers whose zone is not known.
func UTC(t time.Time) string { return t.UTC().Format("2 Jan 15:04 UTC") }

// Clip returns text if it has at most limit UTF-16 units, or else its start and an ellipsis.
func Clip(text string, limit int) string {
	units, end := 0, 0
	for i, r := range text {
		if units < limit {
			end = i
		}
		if units += utf16.RuneLen(r); units > limit {
			return text[:end] + "…"
		}
	}
	return text
}
