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
		tenant, tenantErr := chatTenant(cfg.Issuers, named)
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

// chatTenant returns the tenant that a channel names, or the only one that there is.
func chatTenant(issuers []config.Issuer, named string) (string, error) {
	var tenants []string
	for _, issuer := range issuers {
		if len(issuer.Tenants) == 0 {
			tenants = append(tenants, issuer.Issuer)
		}
		for _, tenant := range issuer.Tenants {
			tenants = append(tenants, identity.CanonicalID(tenant))
		}
	}
	slices.Sort(tenants)
	switch tenants, named = slices.Compact(tenants), identity.CanonicalID(named); {
	case slices.Contains(tenants, named):
		return named, nil
	case named != "":
		return "", errors.New("is not a tenant of any issuer; give one of an issuer's tenants, or the issuer itself if it lists none")
	case len(tenants) != 1:
		return "", errors.New("is missing, and the issuers have several tenants; name the one whose requests go here")
	}
	return tenants[0], nil
}

func (g *Gateway) startChat(ctx context.Context, a *approver.Approver) error {
	opts := chat.Options{
		Approver: a, Intents: g.state.Intents, Orders: g.state.Orders, Channels: g.log(store.Channels), Policy: &g.plan.policy, Notes: g.notes,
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
