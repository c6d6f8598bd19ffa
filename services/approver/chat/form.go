package chat

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/edits"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
)

// An Action is what a button does. Each but Approve opens a form. Mattermost routes only names of letters and digits.
type Action string

// The actions.
const (
	Approve  Action = "approve"
	Deny     Action = "deny"
	Amend    Action = "amend"
	LeaveOut Action = "leaveout"
)

// Labels has each action's button.
var Labels = map[Action]string{Approve: "Approve", Deny: "Deny", Amend: "Amend", LeaveOut: "Leave steps out"}

const (
	// maxValue is the longest text of a field, which Slack counts in characters and Mattermost in bytes.
	maxValue = 3000
	// maxFields leaves one of a Slack modal's 100 blocks for the reason.
	maxFields   = 99
	reasonField = "reason"
)

// Actions returns the card's buttons.
func (c Card) Actions() []Action {
	switch {
	case c.Status != intent.Pending:
		return nil
	case !c.Approvable():
		return []Action{Deny}
	case c.Plan != nil && len(c.kept()) > 1:
		return []Action{Approve, LeaveOut, Deny}
	case c.Plan == nil && c.Calls[0].editable() != nil:
		return []Action{Approve, Amend, Deny}
	}
	return []Action{Approve, Deny}
}

// A Form asks for what an action needs.
type Form struct {
	Title, Submit string
	Fields        []Field
}

// A Field takes a text, or any number of its choices. Its label, value and choices can be other people's text.
type Field struct {
	Name, Label, Hint, Value string
	Optional, Multiline      bool
	MaxLength                int
	Choices                  []Choice
}

// A Choice is a step that can be left out.
type Choice struct{ Name, Label, Text string }

// Answers holds what was typed, by the name of its field, and [Chosen] by the name of each choice that was ticked.
type Answers map[string]string

// Chosen is the answer for a choice.
const Chosen = "true"

// Form returns the form that a button opens.
func (d *Desk) Form(ctx context.Context, u User, ticket Ticket, action Action) (Form, error) {
	reason := Field{Name: reasonField, Label: "Reason", Hint: "The agent that asked reads this.", Multiline: true, MaxLength: approver.MaxReason}
	by, err := d.Identify(u)
	if err != nil || action == Deny {
		return Form{Title: "Deny this request", Submit: "Deny", Fields: []Field{reason}}, err
	}
	card, err := d.offering(ctx, by, ticket, action)
	if err != nil {
		return Form{}, err
	}
	reason.Optional = true
	if action == LeaveOut {
		steps := Field{Name: "steps", Label: "Steps to leave out", Hint: "You approve all the others."}
		for _, call := range card.kept() {
			steps.Choices = append(steps.Choices, Choice{
				Name: string(call.ID), Label: fmt.Sprint("Step ", call.Place.Number), Text: cmp.Or(inert.Text(call.Summary), call.Tool+" "+inert.JSONLine(call.Arguments)),
			})
		}
		return Form{Title: "Leave steps out", Submit: "Approve the rest", Fields: []Field{steps, reason}}, nil
	}
	form := Form{Title: "Amend this call", Submit: "Amend and approve"}
	for _, argument := range card.Calls[0].editable() {
		form.Fields = append(form.Fields, argument.Field)
	}
	reason.Hint = "Other approvers read this."
	form.Fields = append(form.Fields, reason)
	return form, nil
}

// Submit records the verdict that a button, or its form, stands for.
func (d *Desk) Submit(ctx context.Context, u User, ticket Ticket, action Action, answers Answers) error {
	by, err := d.Identify(u)
	if err != nil {
		return err
	}
	v := Verdict{Ticket: ticket, Verdict: intent.Verdict(action), Reason: answers[reasonField]}
	if action == Amend || action == LeaveOut {
		card, err := d.offering(ctx, by, ticket, action)
		if err == nil && action == Amend {
			v.Arguments, err = card.Calls[0].amended(answers)
		} else if err == nil {
			v.Verdict = intent.Approve
			v.LeaveOut, err = card.chosen(answers)
		}
		if err != nil {
			return err
		}
	}
	_, err = d.decide(ctx, by, v)
	return err
}

// offering returns the card behind a ticket, if that still has the button.
func (d *Desk) offering(ctx context.Context, by intent.Principal, ticket Ticket, action Action) (Card, error) {
	card, err := d.cardOf(ctx, by, ticket)
	switch {
	case err != nil:
	case !slices.ContainsFunc(card.Calls, func(call Call) bool { return call.in.VisibleTo(by) }):
		err = d.refuse(by, card.ID, errNoRole)
	case card.Status != intent.Pending:
		err = intent.Refuse(intent.CodeWrongStatus, "This can no longer be decided: its status is %s.", card.Status)
	case card.Digest != ticket.Digest:
		err = intent.Refuse(intent.CodeWrongDigest, "The card has changed meanwhile. Read it again.")
	case !slices.Contains(card.Actions(), action):
		err = intent.Refuse(intent.CodeWrongClient, "That cannot be done in chat. %s", card.Elsewhere())
	}
	return card, err
}

func (c Card) chosen(answers Answers) (steps []intent.ID, err error) {
	for _, call := range c.kept() {
		if answers[string(call.ID)] == Chosen {
			steps = append(steps, call.ID)
		}
	}
	if len(steps) == 0 || len(steps) == len(c.kept()) {
		return nil, intent.Refuse(intent.CodeInvalid, "Choose at least one step, and keep at least one. Otherwise approve or deny the plan.")
	}
	return steps, nil
}

// An argument is one that can be amended, with its field.
type argument struct {
	Field
	member string
	// plain is set if it is typed as text, and not as JSON.
	plain bool
}

// editable returns nil if nothing can be amended, or no form could hold it.
func (c Call) editable() (all []argument) {
	members := edits.Members(c.Arguments)
	var names []string
	for _, path := range c.Approval.Amendable {
		top, _, _ := strings.Cut(path, ".")
		names = append(names, top)
	}
	if slices.Contains(names, "*") {
		names = slices.Collect(maps.Keys(members))
	}
	slices.Sort(names)
	for i, member := range slices.Compact(names) {
		a := argument{member: member, Field: Field{
			Name: fmt.Sprint("argument", i), Label: cmp.Or(name(member), `""`), Hint: "As JSON.", Value: inert.JSONLine(members[member]), MaxLength: maxValue,
		}}
		// A text stays JSON if a form would hide or trim some of it.
		if text := edits.Text(members[member]); members[member] == nil {
			a.Optional, a.Hint = true, "The call does not have it. To add it, write it as JSON, with a text in quotes."
		} else if text != "" && text == strings.TrimSpace(inert.Lines(text)) {
			a.plain, a.Value, a.Hint = true, text, ""
		}
		if a.Multiline = len(a.Value) > maxName || strings.Contains(a.Value, "\n"); len(a.Value) > maxValue || i == maxFields {
			return nil
		}
		all = append(all, a)
	}
	return all
}

// amended returns the whole new arguments. A field that comes back empty changes nothing, so that no client's quirk removes an argument.
func (c Call) amended(answers Answers) (jsontext.Value, error) {
	members := edits.Members(c.Arguments)
	for _, a := range c.editable() {
		switch typed := strings.TrimSpace(strings.ReplaceAll(answers[a.Name], "\r\n", "\n")); {
		case typed == "" || typed == a.Value:
		case a.plain:
			members[a.member], _ = json.Marshal(typed) // It was read from JSON.
		case jsontext.Value(typed).IsValid():
			members[a.member] = jsontext.Value(typed)
		default:
			return nil, intent.Refuse(intent.CodeInvalid, `The value of %s is not JSON. Write a number such as 12.5, true, false, or a text in straight quotes.`, a.Label)
		}
	}
	return json.Marshal(members)
}
