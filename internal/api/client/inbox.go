package client

import (
	"context"
	"net/http"

	"github.com/nodgate/nodgate/internal/api"
)

// InboxLink returns where the token's holder finds the inbox.
func (c *Client) InboxLink(ctx context.Context) (api.InboxLink, error) {
	return send[api.InboxLink](ctx, c, http.MethodPost, "/v1/inbox/links", nil)
}

// Logins asks the gateway at address, without a token, how to get one.
func Logins(ctx context.Context, address string) (api.Logins, error) {
	address, err := Address(address)
	if err != nil {
		return api.Logins{}, err
	}
	c := connect(address, "")
	defer c.Close()
	return get[api.Logins](ctx, c, "/v1/logins", nil)
}
