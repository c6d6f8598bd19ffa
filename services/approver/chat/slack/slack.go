// Package slack shows intents as Block Kit cards, and takes the clicks on them
// through signed callbacks or Socket Mode.
package slack

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/slack-go/slack"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/approver/chat"
)

// An App is nodgate in one workspace.
type App struct {
	cfg                     endpoint.Slack
	api                     *slack.Client
	signingSecret, appToken string

	desk *chat.Desk
	// alive ends at shutdown, and with it the private replies that are still being tried.
	alive    context.Context
	handling sync.WaitGroup
}

// New reveals the secrets, and does no I/O.
func New(cfg endpoint.Slack) (*App, error) {
	botToken, botErr := cfg.BotToken.RevealToken()
	signingSecret, signingErr := cfg.SigningSecret.RevealToken()
	appToken, appErr := cfg.AppToken.RevealToken()
	return &App{cfg: cfg, signingSecret: signingSecret, appToken: appToken, api: slack.New(botToken,
		slack.OptionAPIURL(cfg.APIURL), slack.OptionAppLevelToken(appToken), slack.OptionHTTPClient(chat.Client),
	)}, errors.Join(botErr, signingErr, appErr)
}

// Open adds the app's route, and returns the work that it does in the background.
func (a *App) Open(ctx context.Context, opts chat.Options, tenant string, router web.Router) (func(context.Context), error) {
	a.desk = &chat.Desk{Options: opts, Channel: "slack", Tenant: tenant, Team: a.cfg.Team, Approvers: a.cfg.Approvers, Home: a.cfg.Channel}
	notifier, err := chat.NewBoardNotifier(ctx, a.desk, board{a}, a.cfg.RemindBefore)
	if err != nil {
		return nil, err
	}
	if a.signingSecret != "" {
		router.Mux.Handle("POST /slack/interactions", router.Handler(a.callback))
	}
	alive, stop := context.WithCancel(context.Background())
	a.alive = alive
	return func(ctx context.Context) {
		var listening sync.WaitGroup
		if a.appToken != "" {
			listening.Go(func() { a.listen(ctx) })
		}
		notifier.Run(ctx)
		listening.Wait()
		stop()
		a.handling.Wait()
	}, nil
}

// An Identity is who the bot token is to Slack.
type Identity struct {
	Team, User string
	// Scopes is nil if Slack does not say.
	Scopes []string
	// Refusal is Slack's word for why the token is no good, if it is not.
	Refusal string
}

// Identify asks Slack about the bot token.
func (a *App) Identify(ctx context.Context) (Identity, error) {
	answer, err := a.api.AuthTestContext(ctx)
	if refusal, ok := errors.AsType[slack.SlackErrorResponse](err); ok {
		return Identity{Refusal: refusal.Err}, nil
	} else if err != nil {
		return Identity{}, err
	}
	who := Identity{Team: answer.TeamID, User: answer.User}
	if scopes := answer.Header.Get("X-OAuth-Scopes"); scopes != "" {
		who.Scopes = strings.Split(strings.ReplaceAll(scopes, " ", ""), ",")
	}
	return who, nil
}

// A board is the workspace's channels.
type board struct{ *App }

func (b board) Post(ctx context.Context, channel string, card chat.Card) (posted chat.Message, err error) {
	err = show(card, func(content slack.MsgOption) (err error) {
		posted.Channel, posted.ID, err = b.api.PostMessageContext(ctx, channel, content, noUnfurl)
		return err
	})
	return posted, err
}

func (b board) Update(ctx context.Context, at chat.Message, card chat.Card) error {
	return show(card, func(content slack.MsgOption) error {
		_, _, _, err := b.api.UpdateMessageContext(ctx, at.Channel, at.ID, content)
		return err
	})
}

func (b board) Nudge(ctx context.Context, at chat.Message, card chat.Card, why string) error {
	_, _, err := b.api.PostMessageContext(ctx, at.Channel, message(why+": "+card.Name, nudge(card, why)),
		noUnfurl, slack.MsgOptionTS(at.ID), slack.MsgOptionBroadcast())
	return classify(err)
}

func (b board) Digest(ctx context.Context, channel string, digest chat.Digest) error {
	_, _, err := b.api.PostMessageContext(ctx, channel, message(digest.Text, notice(digest.Text, "Open the inbox", digest.URL)...), noUnfurl)
	return classify(err)
}

func (b board) Link(ctx context.Context, at chat.Message) string {
	link, err := b.api.GetPermalinkContext(ctx, &slack.PermalinkParameters{Channel: at.Channel, Ts: at.ID})
	if err != nil {
		b.desk.Log.Warn("asking Slack for a card's address", "error", err)
	}
	return link
}

// show sends a card, or its bare form if Slack refuses the blocks: not every limit on those is published.
func show(card chat.Card, send func(slack.MsgOption) error) error {
	err := classify(send(message(card.Title(), blocks(card)...)))
	if errors.Is(err, chat.ErrRejected) {
		err = classify(send(message(card.Title(), blocks(card.Bare())...)))
	}
	return err
}

var noUnfurl = slack.MsgOptionCompose(slack.MsgOptionDisableLinkUnfurl(), slack.MsgOptionDisableMediaUnfurl())

// message takes the text of the push notification, which is never an agent's.
func message(text string, blocks ...slack.Block) slack.MsgOption {
	return slack.MsgOptionCompose(slack.MsgOptionText(text, true), slack.MsgOptionBlocks(blocks...),
		slack.MsgOptionDisableMarkdown(), slack.MsgOptionParse(false))
}

// classify tells the notifier what to do after an error of Slack's.
func classify(err error) error {
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return chat.Throttled(limited.RetryAfter)
	}
	answer, _ := errors.AsType[slack.SlackErrorResponse](err)
	switch answer.Err {
	case "invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long", "msg_too_long":
		return fmt.Errorf("%w: %s", chat.ErrRejected, answer.Err)
	case "message_not_found", "edit_window_closed", "cant_update_message":
		return chat.ErrGone
	case "not_in_channel", "channel_not_found":
		return fmt.Errorf("%s; check the channel's ID, and invite the app to it", answer.Err)
	}
	return err
}
