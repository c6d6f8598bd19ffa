package slack

import (
	"cmp"
	"strings"

	"github.com/slack-go/slack"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/chat"
)

const (
	maxHeader   = 150
	reasonField = "reason"
)

// blocks lays out a card. Other people's text goes only into the text elements
// of rich text, which Slack shows as they are: mentions and links are other elements.
func blocks(card chat.Card) []slack.Block {
	facts := []slack.RichTextSectionElement{bold("Asked by "), literal(card.Asker), bold("\nNeeds "), literal(card.Needs)}
	if card.Status == intent.Pending {
		facts = append(facts, bold("\nExpires "), deadline(card))
	}
	var call []slack.RichTextElement
	for _, part := range card.Parts {
		call = append(call, slack.NewRichTextSection(bold(part.Label)), framed(part))
	}
	laid := []slack.Block{
		slack.NewHeaderBlock(plain(chat.Clip(card.Title(), maxHeader))),
		slack.NewRichTextBlock("facts", slack.NewRichTextSection(facts...)),
	}
	if call != nil {
		laid = append(laid, slack.NewRichTextBlock("call", call...))
	}
	if card.Votes != nil {
		laid = append(laid, slack.NewRichTextBlock("votes", slack.NewRichTextSection(bold("Votes\n"), literal(strings.Join(card.Votes, "\n")))))
	}
	for _, warning := range card.Warnings() {
		laid = append(laid, slack.NewSectionBlock(plain("⚠️ "+warning), nil, nil))
	}
	if card.Status == intent.Pending {
		laid = append(laid, slack.NewActionBlock("decide", buttons(card)...))
	}
	footer := "Intent " + card.ID.Short()
	if card.URL != "" {
		footer += " · <" + card.URL + "|Details in the inbox>"
	}
	return append(laid, slack.NewContextBlock("footer", slack.NewTextBlockObject(slack.MarkdownType, footer, false, true)))
}

// framed sets a text apart, so that it cannot pass for one of nodgate's fields.
func framed(part chat.Part) slack.RichTextElement {
	text := []slack.RichTextSectionElement{literal(part.Text)}
	if part.Code {
		return &slack.RichTextPreformatted{Type: slack.RTEPreformatted, Elements: text}
	}
	return &slack.RichTextQuote{Type: slack.RTEQuote, Elements: text}
}

func buttons(card chat.Card) (row []slack.BlockElement) {
	value := ticketValue(card.Ticket)
	if card.Approvable() {
		row = append(row, slack.NewButtonBlockElement(string(intent.Approve), value, plain("Approve")).WithStyle(slack.StylePrimary))
	} else if card.URL != "" {
		row = append(row, linkButton("Review in the inbox", card.URL))
	}
	return append(row, slack.NewButtonBlockElement(string(intent.Deny), value, plain("Deny")).WithStyle(slack.StyleDanger))
}

func linkButton(label, url string) slack.BlockElement {
	return slack.NewButtonBlockElement("open", "", plain(label)).WithURL(url).WithStyle(slack.StylePrimary)
}

func ticketValue(t chat.Ticket) string { return string(t.ID) + " " + string(t.Digest) }

func parseTicket(value string) chat.Ticket {
	id, digest, _ := strings.Cut(value, " ")
	return chat.Ticket{ID: intent.ID(id), Digest: intent.Digest(digest)}
}

func reminder(card chat.Card) slack.Block {
	return slack.NewRichTextBlock("reminder", slack.NewRichTextSection(
		bold("Still waiting: "), literal(card.Tool+" ("+card.ID.Short()+") expires "), deadline(card)))
}

func deadline(card chat.Card) slack.RichTextSectionElement {
	return slack.NewRichTextSectionDateElement(card.Deadline.Unix(), "{date_short_pretty} at {time}", nil, new(chat.UTC(card.Deadline)))
}

// denial asks for a reason. Its metadata is the card's channel and the button's value.
func denial(channel, value string) slack.ModalViewRequest {
	input := slack.NewPlainTextInputBlockElement(nil, reasonField).WithMultiline(true).WithMaxLength(approver.MaxReason)
	return slack.ModalViewRequest{
		Type: slack.VTModal, CallbackID: string(intent.Deny), PrivateMetadata: channel + " " + value,
		Title: plain("Deny this request"), Submit: plain("Deny"), Close: plain("Cancel"),
		Blocks: slack.Blocks{BlockSet: []slack.Block{
			slack.NewInputBlock(reasonField, plain("Reason"), plain("The agent that asked reads this."), input),
		}},
	}
}

func notice(text, label, url string) []slack.Block {
	laid := []slack.Block{slack.NewSectionBlock(plain(text), nil, nil)}
	if url != "" {
		laid = append(laid, slack.NewActionBlock("next", linkButton(label, url)))
	}
	return laid
}

func plain(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.PlainTextType, text, false, false)
}

func literal(text string) slack.RichTextSectionElement {
	return slack.NewRichTextSectionTextElement(cmp.Or(text, " "), nil) // Slack refuses an empty one.
}

func bold(text string) slack.RichTextSectionElement {
	return slack.NewRichTextSectionTextElement(text, &slack.RichTextSectionTextStyle{Bold: true})
}
