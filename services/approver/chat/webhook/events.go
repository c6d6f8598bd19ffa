package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// An Event is one step of an intent, as a receiver gets it.
type Event struct {
	// Type is "intent." and the step's, such as intent.decided.
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      Data      `json:"data"`
}

// Data describes the intent as it was after the step.
type Data struct {
	chat.Ticket
	api.Target
	Tenant string        `json:"tenant"`
	Status intent.Status `json:"status"`
	// Step counts the intent's events from one.
	Step     int            `json:"step"`
	By       string         `json:"by,omitempty"`
	Caller   api.Party      `json:"caller"`
	Approval api.Approval   `json:"approval"`
	DecideBy time.Time      `json:"decide_by"`
	Repeat   *intent.Repeat `json:"repeat,omitzero"`
	URL      string         `json:"url,omitempty"`
	// InboxOnly says why a relayed approval would be refused.
	InboxOnly string `json:"inbox_only,omitempty"`
}

// events sends every step of every intent, in order within each.
type events struct{ *Hook }

func (events) Wake(*intent.Intent) time.Time { return time.Time{} }

func (e events) Next(in *intent.Intent, sent chat.Receipt) *chat.Errand {
	if sent.Steps < 0 || sent.Steps >= len(in.History) {
		return nil
	}
	return &chat.Errand{Lane: "send", Run: func(ctx context.Context) (chat.Receipt, error) {
		step, card, shown := in.History[sent.Steps], e.desk.Card(in), api.NewIntent(in, intent.Principal{}, "")
		sent.Steps++
		return sent, send(ctx, e.Hook, fmt.Sprintf("msg_%s_%d", in.ID, sent.Steps), Event{
			Type: "intent." + string(step.Type), Timestamp: step.At.UTC(),
			Data: Data{
				Ticket: card.Ticket, Target: card.Target, Tenant: in.Caller.Tenant, Status: step.Status, Step: sent.Steps, By: step.By,
				Caller: shown.Caller, Approval: shown.Approval, DecideBy: card.Deadline.UTC(),
				Repeat: in.Repeat, URL: card.URL, InboxOnly: card.Caution,
			},
		})
	}}
}

// send signs each attempt afresh, under the same ID.
func send[Body any](ctx context.Context, h *Hook, id string, content Body) error {
	body, err := json.Marshal(content)
	if err != nil {
		return chat.ErrRejected // The error could quote arguments.
	}
	header, now := http.Header{}, time.Now()
	if h.outgoing != nil {
		signature, err := h.outgoing.Sign(id, now, body)
		if err != nil {
			return err
		}
		header.Set(standardwebhooks.HeaderWebhookID, id)
		header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
		header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	}
	_, err = chat.Send(ctx, http.MethodPost, h.url, header, body)
	if errors.Is(err, chat.StatusError(http.StatusGone)) {
		return fmt.Errorf("%w, so remove the webhook: %w", err, chat.Throttled(24*time.Hour))
	}
	return err
}
