package webhook

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// teams posts Adaptive Cards to a Workflows webhook. That can neither edit a
// card nor say who clicked, so cards link to the inbox, and an ending is a card of its own.
type teams struct{ *Hook }

func (t teams) Post(ctx context.Context, channel string, card chat.Card) (chat.Message, error) {
	return chat.Message{Channel: channel, ID: string(card.ID)}, t.post(ctx, card, card.Title())
}

func (t teams) Update(ctx context.Context, _ chat.Message, card chat.Card) error {
	if card.Status.Open() {
		return nil
	}
	return t.post(ctx, card, card.Title())
}

func (t teams) Nudge(ctx context.Context, _ chat.Message, card chat.Card, why string) error {
	return t.post(ctx, card, why+": "+card.Name)
}

func (t teams) Digest(ctx context.Context, _ string, digest chat.Digest) error {
	return t.show(ctx, rand.Text(), []element{line(digest.Text, "")}, link("Open the inbox", digest.URL))
}

type (
	teamsMessage struct {
		Type        string       `json:"type"`
		Attachments []attachment `json:"attachments"`
	}
	attachment struct {
		ContentType string       `json:"contentType"`
		Content     adaptiveCard `json:"content"`
	}
	adaptiveCard struct {
		Type    string    `json:"type"`
		Version string    `json:"version"`
		Body    []element `json:"body"`
		Actions []element `json:"actions"`
	}
	element struct {
		Type    string    `json:"type"`
		Inlines []element `json:"inlines,omitempty"`
		Text    string    `json:"text,omitempty"`
		Weight  string    `json:"weight,omitempty"`
		Title   string    `json:"title,omitempty"`
		URL     string    `json:"url,omitempty"`
	}
)

func (t teams) post(ctx context.Context, card chat.Card, title string) error {
	body := []element{line(title, ""), line("Asked by ", card.Asker)}
	for _, part := range card.Parts {
		if !part.Code || part.Label == chat.TotalsLabel {
			body = append(body, line(part.Label+" ", part.Text))
		}
	}
	if card.Votes != nil {
		body = append(body, line("Votes ", strings.Join(card.Votes, "; ")))
	}
	if card.Status == intent.Pending {
		body = append(body, line("Still needs ", card.Needs), line("Expires ", chat.UTC(card.Deadline)))
	}
	if card.Repeat != "" {
		body = append(body, line(card.Repeat, ""))
	}
	links := []element{link("Open in the inbox", card.URL)}
	if card.Successor.URL != "" {
		links = append(links, link("Open the changed call", card.Successor.URL))
	}
	return t.show(ctx, intent.Hash(string(card.ID), title, card.Look())[:32], body, links...)
}

func link(title, url string) element { return element{Type: "Action.OpenUrl", Title: title, URL: url} }

func (t teams) show(ctx context.Context, id string, body []element, links ...element) error {
	return send(ctx, t.Hook, "msg_"+id, teamsMessage{Type: "message", Attachments: []attachment{{
		ContentType: "application/vnd.microsoft.card.adaptive",
		Content:     adaptiveCard{Type: "AdaptiveCard", Version: "1.2", Body: body, Actions: links},
	}}})
}

// line uses text runs because, unlike text blocks and facts, they are not read as Markdown.
func line(label, text string) element {
	runs := []element{{Type: "TextRun", Text: label, Weight: "Bolder"}}
	if text != "" {
		runs = append(runs, element{Type: "TextRun", Text: text})
	}
	return element{Type: "RichTextBlock", Inlines: runs}
}
