// Package client talks to a gateway with one token: to its HTTP API, and to
// its tools over MCP. The text of its errors is inert; nothing else that it returns is.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const maxProblemBytes = 64 << 10

// A Client is safe for concurrent use.
type Client struct {
	url    string
	http   *http.Client
	bearer *bearer
}

// Address returns the one spelling of a gateway's address, which must be https or on loopback.
func Address(address string) (string, error) {
	u, err := endpoint.ParseWebURL(strings.TrimSpace(address))
	switch {
	case err != nil:
		return "", errors.New("the gateway's address is not a plain http or https URL; set NODGATE_URL or --url to one such as https://gate.example.com")
	case u.Scheme == "http" && !endpoint.IsLoopback(u.Hostname()):
		return "", fmt.Errorf("refusing to send a token over plain HTTP to %s; use an https address", inert.Text(u.Host))
	}
	// People paste the address that they gave their MCP client.
	u.Host, u.Path = strings.ToLower(u.Host), strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/mcp")
	return u.String(), nil
}

// Anonymous returns a client of the gateway at address that sends no token.
func Anonymous(address string) (*Client, error) {
	address, err := Address(address)
	if err != nil {
		return nil, err
	}
	b := &bearer{token: func() (string, error) { return "", nil }, claims: http.Header{}, Transport: http.DefaultTransport.(*http.Transport).Clone()}
	return &Client{url: address, bearer: b, http: &http.Client{Transport: b}}, nil
}

// New returns a client of the gateway at address.
func New(address, token string) (*Client, error) {
	c, err := Anonymous(address)
	if err == nil {
		token, err = bare(token)
	}
	if err != nil {
		return nil, err
	}
	c.bearer.token = func() (string, error) { return token, nil }
	return c, nil
}

// bare returns a token without what people paste around it, such as the header's whole value.
func bare(token string) (string, error) {
	words := strings.Fields(strings.TrimPrefix(token, "\ufeff"))
	if len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	switch {
	case len(words) == 0:
		return "", errors.New("there is no token; set NODGATE_TOKEN to one from your identity provider, or from nodgate token; to decide, you can run nodgate login instead")
	case len(words) > 1 || inert.Text(words[0]) != words[0]:
		return "", errors.New("the token has spaces, line breaks or control characters in it; set NODGATE_TOKEN to the token alone")
	}
	return words[0], nil
}

// Renew has each request take its token from a file, which another program keeps fresh. It has to come before the first request.
func (c *Client) Renew(file string) {
	c.bearer.token = func() (string, error) {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		return bare(string(text))
	}
}

// Claim says which program asks, and in which directory. It has to come before the first request.
func (c *Client) Claim(agent, project string) {
	c.bearer.claims.Set(api.HeaderAgent, url.PathEscape(agent))
	c.bearer.claims.Set(api.HeaderProject, url.PathEscape(project))
}

// URL returns the gateway's [Address].
func (c *Client) URL() string { return c.url }

// Close releases the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// bearer adds the token. It turns problems into errors, because the MCP client
// would drop their detail, and redirects too, so that none is ever followed.
type bearer struct {
	token  func() (string, error)
	claims http.Header
	*http.Transport
}

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	maps.Copy(r.Header, b.claims)
	if token, err := b.token(); err != nil {
		return nil, err
	} else if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := b.Transport.RoundTrip(r)
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode/100 == 3:
		defer response.Body.Close()
		return nil, &Error{Status: response.StatusCode, Detail: "the server answered with a redirect, which a token must not follow; set NODGATE_URL to the gateway's own address"}
	case response.StatusCode >= http.StatusBadRequest && strings.HasPrefix(response.Header.Get("Content-Type"), problem.ContentType):
		defer response.Body.Close()
		var p problem.Problem
		if err := json.UnmarshalRead(io.LimitReader(response.Body, maxProblemBytes), &p); err != nil {
			return nil, unexpected(response)
		}
		return nil, &Error{Status: response.StatusCode, Code: intent.Code(p.Code), Detail: p.Error()}
	}
	return response, nil
}

// An Error is an answer other than success.
type Error struct {
	Status int
	// Code is empty unless the answer was a gateway's.
	Code   intent.Code
	Detail string
}

func (e *Error) Error() string {
	if e.Status == http.StatusUnauthorized && e.Code == intent.CodeStepUpRequired {
		return inert.Text(e.Detail) + " Run nodgate login --fresh and approve at once, or use the inbox."
	}
	if e.Status == http.StatusUnauthorized {
		return "the token was refused: " + inert.Text(strings.TrimSuffix(e.Detail, ".")) + "; set NODGATE_TOKEN to a current one for this gateway"
	}
	return inert.Text(e.Detail)
}

// Code returns the gateway's reason for err, or nothing.
func Code(err error) intent.Code {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Code
	}
	return ""
}

func unexpected(response *http.Response) *Error {
	return &Error{Status: response.StatusCode, Detail: fmt.Sprintf(
		"the answer (HTTP %d) is not a gateway's; check NODGATE_URL, and any proxy in front of the gateway", response.StatusCode)}
}

// An Unsent is a failure before the gateway could have received anything, so the request can be made again.
type Unsent struct{ error }

func (u Unsent) Unwrap() error { return u.error }

// explain strips the layers that HTTP and MCP wrap around a cause.
func (c *Client) explain(err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return Unsent{fmt.Errorf("cannot reach %s (%w); start the gateway, or set NODGATE_URL to its address", c.url, failure.Err)}
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("no usable answer from %s (%s); check NODGATE_URL, and read the state again before you retry a change", c.url, inert.Text(err.Error()))
}
