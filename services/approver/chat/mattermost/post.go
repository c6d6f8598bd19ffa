package mattermost

import (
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
		Text     string   `json:"text"`
		Actions  []action `json:"actions,omitempty"`
	}
	action struct {
		ID          intent.Verdict `json:"id"`
		Type        string         `json:"type"`
		Name        string         `json:"name"`
		Style       string         `json:"style"`
		Integration integration    `json:"integration"`
	}
	integration struct {
		URL     string `json:"url"`
		Context pass   `json:"context"`
	}
)

// layOut puts other people's text only into indented code blocks: nothing can
// close one, and Mattermost finds no mentions or links there.
func (b *Bot) layOut(card chat.Card) post {
	var text strings.Builder
	parts := append([]chat.Part{{Label: "Asked by", Text: card.Asker}}, card.Parts...)
	if card.Votes != nil {
		parts = append(parts, chat.Part{Label: "Votes", Text: strings.Join(card.Votes, "\n")})
	}
	for _, part := range parts {
		text.WriteString("**" + part.Label + "**\n\n    " + strings.ReplaceAll(part.Text, "\n", "\n    ") + "\n\n")
	}

	lines := []string{"**Needs** " + card.Needs}
	if card.Status == intent.Pending {
		lines = append(lines, "**Expires** "+chat.UTC(card.Deadline))
	}
	for _, warning := range card.Warnings() {
		lines = append(lines, ":warning: "+warning)
	}
	if card.URL != "" {
		lines = append(lines, "[Details in the inbox]("+card.URL+")")
	}
	footer := attachment{Fallback: card.Title(), Text: strings.Join(lines, "\n")}
	if card.Approvable() {
		footer.Actions = append(footer.Actions, b.button(card, intent.Approve, "Approve", "success"))
	}
	if card.Status == intent.Pending {
		footer.Actions = append(footer.Actions, b.button(card, intent.Deny, "Deny", "danger"))
	}
	call := attachment{Fallback: card.Title(), Text: text.String()}
	return post{Message: "#### " + card.Headline + ": `" + card.Tool + "`", Props: props{Attachments: []attachment{call, footer}}}
}

func (b *Bot) button(card chat.Card, verdict intent.Verdict, name, style string) action {
	return action{ID: verdict, Type: "button", Name: name, Style: style, Integration: integration{
		URL: b.desk.PublicURL + actionsPath, Context: b.seal(pass{Ticket: card.Ticket, Verdict: verdict}),
	}}
}
