package webhook

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// An Event is one step of an intent, or news of a plan, as a receiver gets it.
type Event[D Data | PlanData] struct {
	// Type is such as intent.decided or plan.requested.
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	Data      D         `json:"data"`
}

// Request is what the events of intents and of plans have in common.
type Request struct {
	Tenant   string    `json:"tenant"`
	Caller   api.Party `json:"caller"`
	DecideBy time.Time `json:"decide_by"`
	URL      string    `json:"url,omitempty"`
	// InboxOnly says why a relayed approval would be refused.
	InboxOnly string `json:"inbox_only,omitempty"`
}

// Data describes the intent as it was after the step.
type Data struct {
	chat.Call
	Request
	// Step counts the intent's events from one.
	Step      int            `json:"step"`
	By        string         `json:"by,omitempty"`
	Successor intent.ID      `json:"successor,omitempty"`
	Report    *intent.Report `json:"report,omitzero"`
}

// PlanData describes a plan as it is.
type PlanData struct {
	ID     intent.ID     `json:"plan"`
	Digest intent.Digest `json:"digest"`
	Status intent.Status `json:"status"`
	Request
	chat.Plan
	Steps []chat.Call `json:"steps"`
}

// events sends every step of every intent, in order within each.
type events struct{ *Hook }

func (e events) Round(ctx context.Context, v chat.Visit) (chat.Round, error) {
	plan, err := e.desk.WholePlan(ctx, v.Intent)
	return chat.Round{Errands: func(sent chat.Receipt) []chat.Errand {
		var run func(context.Context) (chat.Receipt, error)
		switch {
		case sent.Steps >= 0 && sent.Steps < len(v.History):
			run = func(ctx context.Context) (chat.Receipt, error) { return e.sendStep(ctx, v.Intent, sent) }
		case plan.Plan != nil && sent.Look != plan.Look():
			run = func(ctx context.Context) (chat.Receipt, error) { return e.sendPlan(ctx, plan, sent) }
		default:
			return nil
		}
		return []chat.Errand{{Lane: chat.Lane{Name: "send"}, Run: run}}
	}}, err
}

func (e events) request(card chat.Card) Request {
	return Request{Tenant: e.desk.Tenant, Caller: card.Caller(), DecideBy: card.Deadline.UTC(), URL: card.URL, InboxOnly: card.Caution}
}

func (e events) sendStep(ctx context.Context, in *intent.Intent, sent chat.Receipt) (chat.Receipt, error) {
	step, card := in.History[sent.Steps], e.desk.Card(in)
	sent.Steps++
	data := Data{Call: card.Calls[0], Request: e.request(card), Step: sent.Steps, By: step.By}
	// The intent may have moved on since the step.
	if data.Status = step.Status; step.Status == intent.Amended {
		data.Successor = card.Successor.ID
	} else if step.Type == intent.EventReported {
		data.Report = in.Report
	}
	escalated := slices.DeleteFunc(slices.Clone(in.History[:sent.Steps]), func(s intent.Step) bool { return s.Type != intent.EventEscalated })
	for i := range data.Approval.Escalations {
		data.Approval.Escalations[i].Reached = i < len(escalated)
	}
	return sent, send(ctx, e.Hook, fmt.Sprintf("msg_%s_%d", in.ID, sent.Steps), Event[Data]{Type: "intent." + string(step.Type), Timestamp: step.At.UTC(), Data: data})
}

// sendPlan merges changes, as a card does. An attempt that says something newer therefore has another ID.
func (e events) sendPlan(ctx context.Context, card chat.Card, sent chat.Receipt) (chat.Receipt, error) {
	event := Event[PlanData]{Type: "plan.changed", Timestamp: time.Now().UTC(), Data: PlanData{
		ID: card.ID, Digest: card.Digest, Status: card.Status, Request: e.request(card), Plan: *card.Plan, Steps: card.Calls,
	}}
	if sent.PlanEvents++; sent.PlanEvents == 1 {
		event.Type = "plan.requested"
	}
	sent.Look = card.Look()
	return sent, send(ctx, e.Hook, fmt.Sprintf("msg_%s_plan_%d_%s", card.ID, sent.PlanEvents, sent.Look), event)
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
