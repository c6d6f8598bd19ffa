package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/chat"
	"github.com/nodgate/nodgate/services/approver/chat/mattermost"
	"github.com/nodgate/nodgate/services/approver/chat/slack"
	"github.com/nodgate/nodgate/services/approver/chat/webhook"
)

// A chatChannel is Slack, Mattermost or a webhook, and the tenant that it serves.
type chatChannel struct {
	open   openChat
	tenant string
}

type openChat func(ctx context.Context, opts chat.Options, tenant string, router web.Router) (run func(context.Context), err error)

// planChat reveals the channels' secrets, which only the approver service may do.
func (p *plan) planChat(cfg *config.Config) error {
	if !p.runs(Approver) {
		return nil
	}
	var problems []error
	add := func(open openChat, err error, named string, at ...string) {
		tenant, tenantErr := identity.Tenant(cfg.Issuers, named)
		p.chat = append(p.chat, chatChannel{open: open, tenant: tenant})
		problems = append(problems, err, cfg.Problem(tenantErr, append(at, "tenant")...))
	}
	if cfg.Slack != nil {
		app, err := slack.New(*cfg.Slack)
		add(app.Open, err, cfg.Slack.Tenant, "slack")
	}
	if cfg.Mattermost != nil {
		bot, err := mattermost.New(*cfg.Mattermost)
		add(bot.Open, err, cfg.Mattermost.Tenant, "mattermost")
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Webhooks)) {
		hook, err := webhook.New(name, cfg.Webhooks[name])
		add(hook.Open, err, cfg.Webhooks[name].Tenant, "webhooks", name)
	}
	return errors.Join(problems...)
}

func (g *Gateway) startChat(ctx context.Context, a *approver.Approver) error {
	opts := chat.Options{
		Approver: a, Intents: g.state.Intents, Directives: g.state.Directives, Channels: g.log(store.Channels), Policy: &g.plan.policy, Notes: g.notes,
		PublicURL: g.url, Inbox: g.cfg.Inbox.Enabled, Alone: g.cfg.NATS == nil, Writable: g.writable, Log: g.opts.Log,
	}
	for _, channel := range g.plan.chat {
		run, err := channel.open(ctx, opts, channel.tenant, g.router)
		if err != nil {
			return err
		}
		g.background(run)
	}
	return nil
}
