package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/nodgate/nodgate/internal/api"
)

// Allow gives a standing vote.
func (c *Client) Allow(ctx context.Context, ask api.AllowRequest) (api.Allowance, error) {
	return post[api.Allowance](ctx, c, "/v1/allowances", ask)
}

// Allowances lists the standing votes in force.
func (c *Client) Allowances(ctx context.Context) (api.AllowanceList, error) {
	return get[api.AllowanceList](ctx, c, "/v1/allowances", nil)
}

// Disallow revokes a standing vote, and lists those that remain.
func (c *Client) Disallow(ctx context.Context, id string) (api.AllowanceList, error) {
	return send[api.AllowanceList](ctx, c, http.MethodDelete, "/v1/allowances/"+url.PathEscape(id), nil)
}
