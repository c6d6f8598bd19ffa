package mattermost

import (
	"cmp"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

type (
	post struct {
		ChannelID string `json:"channel_id,omitempty"`
		RootID    string `json:"root_id,omitempty"`
		// PendingID lets the server drop a post that is sent again soon after a lost answer.
		PendingID string `json:"pending_post_id,omitempty"`
		Message   string `json:"message"`
		Props     props  `json:"props,omitzero"`
	}
	props struct {
		Attachments []attachment `json:"attachments"`
	}
	attachment struct {
		Fallback string   `json:"fallback"`
		Fields   []field  `json:"fields"`
		Actions  []action `json:"actions,omitempty"`
	}
	field struct {
		Value string `json:"value"`
	}
	action struct {
		ID          chat.Action `json:"id"`
		Type        string      `json:"type"`
		Name        string      `json:"name"`
		Style       string      `json:"style"`
		Integration integration `json:"integration"`
	}
	integration struct {
		URL     string `json:"url"`
		Context pass   `json:"context"`
	}
)

// verbatim puts other people's text into an indented code block: nothing can close one, and Mattermost finds no mentions or links there.
func verbatim(text string) string { return "\n\n    " + strings.ReplaceAll(text, "\n", "\n    ") }

var styles = map[chat.Action]string{chat.Approve: "success", chat.Deny: "danger"}

// layOut uses only fields. Mattermost folds a long message and an attachment's text away, and would leave Approve in sight.
func (b *Bot) layOut(card chat.Card) post {
	laid := attachment{Fallback: card.Title()}
	add := func(markdown string) { laid.Fields = append(laid.Fields, field{Value: markdown}) }
	parts := append([]chat.Part{{Label: "Asked by", Text: card.Asker}}, card.Parts...)
	for _, part := range append(parts, chat.Part{Label: "Votes", Text: strings.Join(card.Votes, "\n")}, chat.Part{Label: "Still needs", Text: card.Needs}) {
		if part.Text != "" {
			add("**" + part.Label + "**" + verbatim(part.Text))
		}
	}
	if card.Status == intent.Pending {
		add("**Expires** " + chat.UTC(card.Deadline))
	}
	for _, warning := range card.Warnings() {
		add(":warning: " + warning)
	}
	if next := card.Successor; next.URL != "" {
		add("[Go to the changed call, " + next.ID.Short() + "](" + next.URL + ")")
	} else if next.ID != "" {
		add("The changed call is " + next.ID.Short() + ".")
	}
	if card.URL != "" {
		add("[Details in the inbox](" + card.URL + ")")
	}
	for _, does := range card.Actions() {
		laid.Actions = append(laid.Actions, action{
			ID: does, Type: "button", Name: chat.Labels[does], Style: cmp.Or(styles[does], "default"),
			Integration: integration{URL: b.desk.PublicURL + actionsPath, Context: b.seal(pass{Ticket: card.Ticket, Action: does})},
		})
	}
	return post{Message: "#### " + card.Headline + ": `" + card.Name + "`", Props: props{Attachments: []attachment{laid}}}
}
