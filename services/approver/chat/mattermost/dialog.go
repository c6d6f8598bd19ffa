package mattermost

import (
	"context"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// The server's limits, in bytes.
const (
	maxLabel       = 24
	maxPlaceholder = 150
)

type (
	opening struct {
		TriggerID string `json:"trigger_id"`
		URL       string `json:"url"`
		Dialog    dialog `json:"dialog"`
	}
	dialog struct {
		Title        string    `json:"title"`
		Introduction string    `json:"introduction_text,omitempty"`
		SubmitLabel  string    `json:"submit_label"`
		State        string    `json:"state"`
		Elements     []element `json:"elements"`
	}
	element struct {
		Name        string `json:"name"`
		Label       string `json:"display_name"`
		Type        string `json:"type"`
		Default     string `json:"default,omitempty"`
		Placeholder string `json:"placeholder,omitempty"`
		Help        string `json:"help_text,omitempty"`
		Optional    bool   `json:"optional,omitzero"`
		MaxLength   int    `json:"max_length,omitzero"`
	}
)

// unlinked is for a dialog's error, which can quote a call. Some clients show it as text, and some as Markdown.
var unlinked = strings.NewReplacer("](", "] (", "]:", "] :")

func (b *Bot) openDialog(ctx context.Context, user chat.User, c callback) error {
	form, err := b.desk.Form(ctx, user, c.Context.Ticket, c.Context.Action)
	if err != nil {
		return err
	}
	state, err := json.Marshal(b.seal(pass{Ticket: c.Context.Ticket, Action: c.Context.Action, User: user.ID, Name: user.Name}))
	if err == nil {
		_, err = call(ctx, b, http.MethodPost, "/actions/dialogs/open", opening{TriggerID: c.TriggerID, URL: b.desk.PublicURL + dialogsPath, Dialog: newDialog(form, string(state))})
	}
	if err != nil {
		b.desk.Log.Warn("opening a form in Mattermost", "error", err)
		return intent.Refuse(intent.CodeUnavailable, "Mattermost did not open the form, so nothing was decided. Press the button again.")
	}
	return nil
}

// newDialog gives each choice a box to tick, since only recent servers have lists of several.
func newDialog(form chat.Form, state string) dialog {
	d := dialog{Title: form.Title, SubmitLabel: form.Submit, State: state}
	for _, f := range form.Fields {
		for _, choice := range f.Choices {
			d.Introduction = f.Label + ". " + f.Hint
			d.Elements = append(d.Elements, element{Name: choice.Name, Label: choice.Label, Type: "bool", Placeholder: clip(choice.Text, maxPlaceholder), Optional: true})
		}
		e := element{Name: f.Name, Label: clip(f.Label, maxLabel), Type: "text", Default: f.Value, Help: f.Hint, Optional: f.Optional, MaxLength: f.MaxLength}
		if f.Multiline {
			e.Type = "textarea"
		}
		if f.Choices == nil {
			d.Elements = append(d.Elements, e)
		}
	}
	return d
}

func clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes-len("…")], "") + "…"
}

func answersOf(c callback) chat.Answers {
	answers := chat.Answers{}
	for name, value := range c.Submission {
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		answers[name] = text
	}
	return answers
}
