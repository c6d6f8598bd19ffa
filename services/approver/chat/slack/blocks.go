package slack

import (
	"cmp"
	"strings"

	"github.com/slack-go/slack"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

const maxHeader = 150

// blocks lays out a card. Other people's text goes only into the text elements
// of rich text, which Slack shows as they are: mentions and links are other elements.
func blocks(card chat.Card) []slack.Block {
	facts := []slack.RichTextSectionElement{bold("Asked by "), literal(card.Asker)}
	if card.Status == intent.Pending {
		facts = append(facts, bold("\nStill needs "), literal(card.Needs), bold("\nExpires "), deadline(card))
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
	if next := card.Successor; next.URL != "" {
		laid = append(laid, slack.NewSectionBlock(markdown("<"+next.URL+"|Go to the changed call, "+next.ID.Short()+">"), nil, nil))
	} else if next.ID != "" {
		laid = append(laid, slack.NewSectionBlock(plain("The changed call is "+next.ID.Short()+"."), nil, nil))
	}
	footer := "Intent " + card.ID.Short()
	if card.Plan != nil {
		footer = "Plan " + card.ID.Short()
	}
	if card.URL != "" {
		footer += " · <" + card.URL + "|Details in the inbox>"
	}
	return append(laid, slack.NewContextBlock("footer", markdown(footer)))
}

// framed sets a text apart, so that it cannot pass for one of nodgate's fields.
func framed(part chat.Part) slack.RichTextElement {
	text := []slack.RichTextSectionElement{literal(part.Text)}
	if part.Code {
		return &slack.RichTextPreformatted{Type: slack.RTEPreformatted, Elements: text}
	}
	return &slack.RichTextQuote{Type: slack.RTEQuote, Elements: text}
}

var styles = map[chat.Action]slack.Style{chat.Approve: slack.StylePrimary, chat.Deny: slack.StyleDanger}

func buttons(card chat.Card) (row []slack.BlockElement) {
	if !card.Approvable() && card.URL != "" {
		row = append(row, linkButton("Review in the inbox", card.URL))
	}
	for _, action := range card.Actions() {
		row = append(row, slack.NewButtonBlockElement(string(action), ticketValue(card.Ticket), plain(chat.Labels[action])).WithStyle(styles[action]))
	}
	return row
}

func linkButton(label, url string) slack.BlockElement {
	return slack.NewButtonBlockElement("open", "", plain(label)).WithURL(url).WithStyle(slack.StylePrimary)
}

func ticketValue(t chat.Ticket) string { return string(t.ID) + " " + string(t.Digest) }

func parseTicket(value string) chat.Ticket {
	id, digest, _ := strings.Cut(value, " ")
	return chat.Ticket{ID: intent.ID(id), Digest: intent.Digest(digest)}
}

func nudge(card chat.Card, why string) slack.Block {
	return slack.NewRichTextBlock("nudge", slack.NewRichTextSection(
		bold(why+": "), literal(card.Name+" ("+card.ID.Short()+") expires "), deadline(card), literal(", and still needs "+card.Needs)))
}

func deadline(card chat.Card) slack.RichTextSectionElement {
	return slack.NewRichTextSectionDateElement(card.Deadline.Unix(), "{date_short_pretty} at {time}", nil, new(chat.UTC(card.Deadline)))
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

// markdown is only for nodgate's own words and addresses.
func markdown(text string) *slack.TextBlockObject {
	return slack.NewTextBlockObject(slack.MarkdownType, strings.ReplaceAll(text, "&", "&amp;"), false, true)
}

func literal(text string) slack.RichTextSectionElement {
	return slack.NewRichTextSectionTextElement(cmp.Or(text, " "), nil) // Slack refuses an empty one.
}

func bold(text string) slack.RichTextSectionElement {
	return slack.NewRichTextSectionTextElement(text, &slack.RichTextSectionTextStyle{Bold: true})
}
