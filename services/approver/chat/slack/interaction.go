package slack

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/slack-go/slack"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/chat"
)

const (
	// ackWithin leaves the network half of Slack's three seconds.
	ackWithin = 1500 * time.Millisecond
	// tellWithin is how long a private reply is tried for. Later, the person has moved on.
	tellWithin = time.Minute
)

// A click is the press of a button, or the submission of the form that it opened.
type click struct {
	user    chat.User
	from    origin
	channel string
	// value is the button's.
	value   string
	action  chat.Action
	trigger string
	// answers is nil unless a form was submitted, and errorAt is one of its fields.
	answers chat.Answers
	errorAt string
}

// readClick returns false for anything else, such as the press of a link.
func readClick(p *slack.InteractionCallback) (click, bool) {
	c := click{user: chat.User{ID: p.User.ID, Name: p.User.Name}, from: origin{p.Team.ID, p.User.TeamID, p.Enterprise.ID}, trigger: p.TriggerID}
	switch actions := p.ActionCallback.BlockActions; {
	case p.Type == slack.InteractionTypeBlockActions && len(actions) == 1 && actions[0] != nil:
		c.channel, c.value, c.action = cmp.Or(p.Container.ChannelID, p.Channel.ID), actions[0].Value, chat.Action(actions[0].ActionID)
	case p.Type == slack.InteractionTypeViewSubmission && p.View.State != nil:
		c.channel, c.value, _ = strings.Cut(p.View.PrivateMetadata, " ")
		c.action = chat.Action(p.View.CallbackID)
		c.answers, c.errorAt = readModal(p.View.State)
	}
	return c, chat.Labels[c.action] != ""
}

// interact handles what Slack has been proved to send, and returns the body of
// the acknowledgement, if it has one. It returns in time even if the store does not.
func (a *App) interact(request string, p *slack.InteractionCallback) *slack.ViewSubmissionResponse {
	c, ok := readClick(p)
	if !ok {
		return nil
	}
	ack, late := make(chan *slack.ViewSubmissionResponse), make(chan struct{})
	defer close(late)
	a.handling.Go(func() {
		var text, link string
		var inModal *slack.ViewSubmissionResponse
		ours, err := a.act(context.WithoutCancel(a.alive), request, c)
		switch {
		case err == nil || errors.Is(err, chat.ErrReplayed):
		case errors.Is(err, errOutsider):
			text = errOutsider.Error()
		default:
			text, link = a.desk.Explain(c.user, err)
		}
		if c.errorAt != "" && text != "" && link == "" {
			inModal = slack.NewErrorsViewSubmissionResponse(map[string]string{c.errorAt: text})
		}
		select {
		case ack <- inModal:
		case <-late:
			inModal = nil
		}
		if text != "" && inModal == nil {
			a.tell(c, ours, text, link)
		}
	})
	select {
	case body := <-ack:
		return body
	case <-time.After(ackWithin):
		return nil
	}
}

var errOutsider = intent.Refuse(intent.CodeUnauthenticated, "Only members of the workspace that installed nodgate can decide here.")

// act also reports whether the user is known to be a member.
func (a *App) act(ctx context.Context, request string, c click) (ours bool, err error) {
	if err := a.desk.Once(ctx, request); err != nil {
		return false, err
	}
	if ours, err = a.member(ctx, c.user.ID, c.from); err != nil {
		return false, err
	} else if !ours {
		return false, errors.Join(errOutsider, a.desk.TurnAway(errOutsider.Message))
	}
	if c.action == chat.Approve || c.answers != nil {
		return true, a.desk.Submit(ctx, c.user, parseTicket(c.value), c.action, c.answers)
	}
	form, err := a.desk.Form(ctx, c.user, parseTicket(c.value), c.action)
	if err != nil {
		return true, err
	}
	if _, err := a.api.OpenViewContext(ctx, c.trigger, modal(form, c)); err != nil {
		a.desk.Log.Warn("opening a form in Slack", "error", err)
		return true, intent.Refuse(intent.CodeUnavailable, "Slack did not open the form, so nothing was decided. Press the button again.")
	}
	return true, nil
}

// tell replies to the person who clicked, and to nobody else.
func (a *App) tell(c click, ours bool, text, link string) {
	label := "Link your account"
	if id, ok := intent.ParseID(string(parseTicket(c.value).ID)); ok && link == "" && ours {
		label, link = "Open in the inbox", a.desk.Page(id)
	}
	ctx, cancel := context.WithTimeout(a.alive, tellWithin)
	defer cancel()
	_, err := backoff.Retry(ctx, func() (string, error) {
		ts, err := a.api.PostEphemeralContext(ctx, c.channel, c.user.ID, message(text, notice(text, label, link)...))
		if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
			return ts, &backoff.RetryAfterError{Duration: limited.RetryAfter}
		}
		if _, definite := errors.AsType[slack.SlackErrorResponse](err); definite {
			return ts, backoff.Permanent(err)
		}
		return ts, err
	})
	if err != nil {
		a.desk.Log.Warn("replying privately in Slack", "error", err)
	}
}
