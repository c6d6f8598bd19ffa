package client

import (
	"context"

	"github.com/nodgate/nodgate/internal/api"
)

// Inventory returns every tool with its policy, and the changes that await review.
func (c *Client) Inventory(ctx context.Context) (api.Inventory, error) {
	return get[api.Inventory](ctx, c, "/v1/tools", nil)
}

// AcceptTool accepts one exact definition.
func (c *Client) AcceptTool(ctx context.Context, seen api.Acceptance) (api.Acceptance, error) {
	return post[api.Acceptance](ctx, c, "/v1/tools/acceptances", seen)
}
