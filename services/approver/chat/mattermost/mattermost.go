// Package mattermost shows intents as interactive messages, and takes the clicks on them.
package mattermost

import (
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
	b.desk = &chat.Desk{Options: opts, Channel: "mattermost", Tenant: tenant, Team: b.cfg.URL, Approvers: b.cfg.Approvers, Home: b.cfg.Channel}
	router.Mux.Handle("POST "+actionsPath, router.Handler(b.click))
	router.Mux.Handle("POST "+dialogsPath, router.Handler(b.submit))
	notifier, err := chat.NewBoardNotifier(ctx, b.desk, board{b}, b.cfg.RemindBefore)
	return notifier.Run, err
}

func call[Body any](ctx context.Context, b *Bot, method, path string, body Body) ([]byte, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return b.send(ctx, method, path, data)
}

func (b *Bot) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	return chat.Send(ctx, method, b.cfg.URL+"/api/v4"+path, http.Header{"Authorization": {"Bearer " + b.token}}, body)
}

// A board is the server's channels.
type board struct{ *Bot }

func (b board) Post(ctx context.Context, channel string, card chat.Card) (chat.Message, error) {
	p := b.layOut(card)
	p.ChannelID, p.PendingID = channel, "nodgate:"+channel+string(card.ID)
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
	return b.orGone(ctx, at, err)
}

// orGone asks whether a refusal means that the post was deleted: the server then answers 403 to an edit, and 400 to a reply.
func (b board) orGone(ctx context.Context, at chat.Message, err error) error {
	if status, _ := errors.AsType[chat.StatusError](err); status != http.StatusBadRequest && status != http.StatusForbidden && status != http.StatusNotFound {
		return err
	}
	if _, read := b.send(ctx, http.MethodGet, "/posts/"+url.PathEscape(at.ID), nil); errors.Is(read, chat.StatusError(http.StatusNotFound)) {
		return chat.ErrGone
	}
	return errors.Join(chat.ErrRejected, err) // It can be about this post alone.
}

func (b board) Nudge(ctx context.Context, at chat.Message, card chat.Card, why string) error {
	_, err := call(ctx, b.Bot, http.MethodPost, "/posts", post{
		ChannelID: at.Channel, RootID: at.ID,
		Message: "**" + why + ":** `" + card.Name + "` expires " + chat.UTC(card.Deadline) + ", and still needs" + verbatim(card.Needs),
	})
	return b.orGone(ctx, at, err)
}

func (b board) Digest(ctx context.Context, channel string, digest chat.Digest) error {
	if digest.URL != "" {
		digest.Text += " [Open the inbox](" + digest.URL + ")"
	}
	_, err := call(ctx, b.Bot, http.MethodPost, "/posts", post{ChannelID: channel, Message: digest.Text})
	return err
}

func (b board) Link(_ context.Context, at chat.Message) string {
	return b.cfg.URL + "/_redirect/pl/" + url.PathEscape(at.ID)
}
