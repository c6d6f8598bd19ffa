package slack

import (
	"cmp"
	"context"
	"errors"
	"slices"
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

// A click is a press of Approve or Deny, or the submission of a reason.
type click struct {
	user    chat.User
	channel string
	// value is the button's.
	value   string
	verdict intent.Verdict
	// submitted is set once the person has been asked for a reason.
	submitted       bool
	reason, trigger string
	ours            bool
}

// readClick returns false for anything else, such as the press of a link.
func (a *App) readClick(p *slack.InteractionCallback) (click, bool) {
	c := click{user: chat.User{ID: p.User.ID, Name: p.User.Name}, trigger: p.TriggerID}
	// In a shared channel, either team can be an outsider's. An org-wide install sends only the user's.
	teams := slices.DeleteFunc([]string{p.Team.ID, p.User.TeamID}, func(id string) bool { return id == "" })
	c.ours = slices.Equal(slices.Compact(teams), []string{a.cfg.Team})
	switch actions := p.ActionCallback.BlockActions; {
	case p.Type == slack.InteractionTypeBlockActions && len(actions) == 1 && actions[0] != nil:
		c.channel, c.value, c.verdict = cmp.Or(p.Container.ChannelID, p.Channel.ID), actions[0].Value, intent.Verdict(actions[0].ActionID)
	case p.Type == slack.InteractionTypeViewSubmission && p.View.CallbackID == string(intent.Deny) && p.View.State != nil:
		c.channel, c.value, _ = strings.Cut(p.View.PrivateMetadata, " ")
		c.verdict, c.submitted, c.reason = intent.Deny, true, p.View.State.Values[reasonField][reasonField].Value
	}
	return c, c.verdict == intent.Approve || c.verdict == intent.Deny
}

// interact handles what Slack has been proved to send, and returns the body of
// the acknowledgement, if it has one. It returns in time even if the store does not.
func (a *App) interact(request string, p *slack.InteractionCallback) *slack.ViewSubmissionResponse {
	c, ok := a.readClick(p)
	if !ok {
		return nil
	}
	ack, late := make(chan *slack.ViewSubmissionResponse), make(chan struct{})
	defer close(late)
	a.handling.Go(func() {
		var text, link string
		var inModal *slack.ViewSubmissionResponse
		switch err := a.act(context.WithoutCancel(a.alive), request, c); {
		case err == nil || errors.Is(err, chat.ErrReplayed):
		case !c.ours:
			text = errOutsider
		default:
			text, link = a.desk.Explain(c.user, err)
		}
		if c.submitted && text != "" && link == "" {
			inModal = slack.NewErrorsViewSubmissionResponse(map[string]string{reasonField: text})
		}
		select {
		case ack <- inModal:
		case <-late:
			inModal = nil
		}
		if text != "" && inModal == nil {
			a.tell(c, text, link)
		}
	})
	select {
	case body := <-ack:
		return body
	case <-time.After(ackWithin):
		return nil
	}
}

const errOutsider = "Only members of the workspace that installed nodgate can decide here."

func (a *App) act(ctx context.Context, request string, c click) error {
	if err := a.desk.Once(ctx, request); err != nil {
		return err
	}
	if !c.ours {
		return a.desk.TurnAway(errOutsider)
	}
	if c.verdict == intent.Approve || c.submitted {
		_, err := a.desk.Decide(ctx, c.user, parseTicket(c.value), c.verdict, c.reason)
		return err
	}
	if _, err := a.desk.Identify(c.user); err != nil {
		return err
	}
	if _, err := a.api.OpenViewContext(ctx, c.trigger, denial(c.channel, c.value)); err != nil {
		a.desk.Log.Warn("asking for a reason in Slack", "error", err)
		return intent.Refuse(intent.CodeUnavailable, "Slack did not open the form for your reason, so nothing was decided. Press Deny again.")
	}
	return nil
}

// tell replies to the person who clicked, and to nobody else.
func (a *App) tell(c click, text, link string) {
	label := "Link your account"
	if id, ok := intent.ParseID(string(parseTicket(c.value).ID)); ok && link == "" && c.ours {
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
