package client

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
)

// An Unsent is a failure before the gateway could have received anything, so the request can be made again.
type Unsent struct{ error }

// Forward posts one MCP message as it is. The caller closes the response.
func (c *Client) Forward(ctx context.Context, header http.Header, message []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/mcp", bytes.NewReader(message))
	if err != nil {
		return nil, err
	}
	request.Header = header.Clone()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	response, err := c.http.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return nil, Unsent{c.explain(err)}
	} else if err != nil {
		return nil, c.explain(err)
	}
	return response, nil
}
