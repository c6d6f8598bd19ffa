// Package mattermost shows intents as interactive messages, and takes the clicks on them.
package mattermost

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/approver/chat"
)

const (
	actionsPath = "/mattermost/actions"
	dialogsPath = "/mattermost/dialogs"
)

// A Bot is nodgate on one server.
type Bot struct {
	cfg   endpoint.Mattermost
	token string
	desk  *chat.Desk
}

// New reveals the token, and does no I/O.
func New(cfg endpoint.Mattermost) (*Bot, error) {
	token, err := cfg.BotToken.RevealToken()
	return &Bot{cfg: cfg, token: token}, err
}

// Open adds the bot's routes, and returns the work that it does in the background.
func (b *Bot) Open(ctx context.Context, opts chat.Options, tenant string, router web.Router) (func(context.Context), error) {
	b.desk = &chat.Desk{Options: opts, Channel: "mattermost", Tenant: tenant, Team: b.cfg.URL, Approvers: b.cfg.Approvers}
	router.Mux.Handle("POST "+actionsPath, router.Signed(b.click))
	router.Mux.Handle("POST "+dialogsPath, router.Signed(b.submit))
	notifier, err := chat.NewNotifier(ctx, b.desk, chat.Cards{Desk: b.desk, Board: board{b}, RemindBefore: b.cfg.RemindBefore}, 1)
	return notifier.Run, err
}

func call[Body any](ctx context.Context, b *Bot, method, path string, body Body) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return chat.Send(ctx, method, b.cfg.URL+"/api/v4"+path, http.Header{"Authorization": {"Bearer " + b.token}}, data)
}

// A board is the server's channels.
type board struct{ *Bot }

func (b board) Channel(card chat.Card) string { return cmp.Or(card.MattermostChannel, b.cfg.Channel) }

func (b board) Post(ctx context.Context, channel string, card chat.Card) (chat.Message, error) {
	p := b.layOut(card)
	p.ChannelID, p.PendingID = channel, "nodgate:"+string(card.ID)
	answer, err := call(ctx, b.Bot, http.MethodPost, "/posts", p)
	if err != nil {
		return chat.Message{}, err
	}
	var created struct {
		ID string `json:"id"`
	}
	if json.Unmarshal(answer, &created) != nil || created.ID == "" {
		return chat.Message{}, errors.New("the answer is not a post; check mattermost.url")
	}
	return chat.Message{Channel: channel, ID: created.ID}, nil
}

func (b board) Update(ctx context.Context, at chat.Message, card chat.Card) error {
	_, err := call(ctx, b.Bot, http.MethodPut, "/posts/"+url.PathEscape(at.ID)+"/patch", b.layOut(card))
	switch {
	case errors.Is(err, chat.StatusError(http.StatusNotFound)):
		return chat.ErrGone
	case errors.Is(err, chat.StatusError(http.StatusForbidden)): // It can be about this post alone.
		return errors.Join(chat.ErrRejected, err)
	}
	return err
}

func (b board) Remind(ctx context.Context, at chat.Message, card chat.Card) error {
	_, err := call(ctx, b.Bot, http.MethodPost, "/posts", post{
		ChannelID: at.Channel, RootID: at.ID, Message: "**Still waiting:** `" + card.Tool + "` expires " + chat.UTC(card.Deadline),
	})
	return err
}
