package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
)

// Halt stops matching calls, and returns those that were already under way.
func (c *Client) Halt(ctx context.Context, halt api.HaltRequest) (api.Halted, error) {
	return post[api.Halted](ctx, c, "/v1/halts", halt)
}

// Halts lists the halts in force.
func (c *Client) Halts(ctx context.Context) (api.HaltList, error) {
	return get[api.HaltList](ctx, c, "/v1/halts", nil)
}

// HaltsOn lists the halts in force that name somebody, by their subject, name or email address. With none, it lists all.
func (c *Client) HaltsOn(ctx context.Context, subject string) (api.HaltList, error) {
	return get[api.HaltList](ctx, c, "/v1/halts", url.Values{"subject": {subject}})
}

// Resume lifts a halt, and returns those that remain.
func (c *Client) Resume(ctx context.Context, id string) (api.HaltList, error) {
	return send[api.HaltList](ctx, c, http.MethodDelete, "/v1/halts/"+url.PathEscape(id), nil)
}

// Revoke voids a subject's earlier tokens, intents and decisions.
func (c *Client) Revoke(ctx context.Context, subject, reason string) (api.Revoked, error) {
	return post[api.Revoked](ctx, c, "/v1/revocations", control.Revocation{Subject: subject, Reason: reason})
}

// Grant approves a call in advance.
func (c *Client) Grant(ctx context.Context, grant api.GrantRequest) (api.Granted, error) {
	return post[api.Granted](ctx, c, "/v1/grants", grant)
}
