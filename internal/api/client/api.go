package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// patience outlasts the longest time for which the API holds a request.
	patience       = time.Minute
	maxAnswerBytes = 64 << 20
	maxPage        = 1000
	// minPrefix keeps a slip of the finger from naming an intent.
	minPrefix     = 4
	maxCandidates = 10
)

// Get returns the answer of one of the API's routes.
func Get[Answer any](ctx context.Context, c *Client, path string, query url.Values) (Answer, error) {
	return send[Answer](ctx, c, http.MethodGet, path+"?"+query.Encode(), nil)
}

// Delete removes one member of a collection, and returns the answer.
func Delete[Answer any](ctx context.Context, c *Client, collection, id string) (Answer, error) {
	return send[Answer](ctx, c, http.MethodDelete, collection+"/"+url.PathEscape(id), nil)
}

// Post sends body as JSON, and returns the answer.
func Post[Answer, Body any](ctx context.Context, c *Client, path string, body Body) (answer Answer, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return answer, fmt.Errorf("write the request: %w", err)
	}
	return send[Answer](ctx, c, http.MethodPost, path, encoded)
}

func send[Answer any](ctx context.Context, c *Client, method, path string, body []byte) (Answer, error) {
	return sendWith[Answer](ctx, c, method, path, http.Header{}, body)
}

func sendWith[Answer any](ctx context.Context, c *Client, method, path string, header http.Header, body []byte) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	response, err := c.do(ctx, method, path, header, body)
	if err != nil {
		return answer, err
	}
	text, err := bodyOf(response, "application/json")
	if err != nil {
		return answer, err
	}
	defer text.Close()
	if err := json.UnmarshalRead(io.LimitReader(text, maxAnswerBytes), &answer); err != nil {
		return answer, c.explain(err)
	}
	return answer, nil
}

// open returns the body of a successful answer of the media type.
func (c *Client) open(ctx context.Context, method, path string, body []byte, mediaType string) (io.ReadCloser, error) {
	response, err := c.do(ctx, method, path, http.Header{}, body)
	if err != nil {
		return nil, err
	}
	return bodyOf(response, mediaType)
}

func bodyOf(response *http.Response, mediaType string) (io.ReadCloser, error) {
	if response.StatusCode/100 != 2 || !strings.HasPrefix(response.Header.Get("Content-Type"), mediaType) {
		defer response.Body.Close()
		return nil, unexpected(response)
	}
	return response.Body, nil
}

func (c *Client) do(ctx context.Context, method, path string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	if body != nil {
		header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.explain(err)
	}
	return response, nil
}

// A Filter narrows a list by those of its fields that are set.
type Filter struct {
	Status intent.Status
	Tool   string
	Prefix string
}

// Intents reads pages until it has limit intents or there are no more.
func (c *Client) Intents(ctx context.Context, filter Filter, limit int) (list api.IntentList, err error) {
	for {
		page, err := Get[api.IntentList](ctx, c, "/v1/intents", url.Values{
			"status": {string(filter.Status)}, "tool": {filter.Tool}, "prefix": {filter.Prefix},
			"limit": {strconv.Itoa(min(limit-len(list.Intents), maxPage))}, "cursor": {list.Next},
		})
		if err != nil {
			return list, err
		}
		list.Intents, list.Next = append(list.Intents, page.Intents...), page.Next
		if list.Next == "" || len(list.Intents) >= limit {
			return list, nil
		}
	}
}

// ID expands a prefix to the one ID that it starts. A whole ID costs no request.
func (c *Client) ID(ctx context.Context, prefix string) (intent.ID, error) {
	id, whole := intent.ParseID(prefix)
	if whole {
		return id, nil
	}
	if len(id) < minPrefix {
		return "", fmt.Errorf("%q is too short to name an intent; give at least %d characters of its ID", prefix, minPrefix)
	}
	list, err := c.Intents(ctx, Filter{Prefix: string(id)}, maxCandidates)
	switch {
	case err != nil:
		return "", err
	case len(list.Intents) == 0:
		return "", fmt.Errorf("no intent that this token may see starts with %.40q; find its ID with nodgate list --all", prefix)
	case len(list.Intents) == 1:
		return list.Intents[0].ID, nil
	}
	return "", fmt.Errorf("%q starts more than one ID; give more of one of these: %s", prefix, Candidates(list))
}

// Candidates names a list's intents on one inert line, for a person to choose from.
func Candidates(list api.IntentList) string {
	var names []string
	for _, in := range list.Intents {
		names = append(names, fmt.Sprintf("%s (%s, %s)", in.ID, in.Tool, in.Status))
	}
	if list.Next != "" {
		names = append(names, "...")
	}
	return inert.Text(strings.Join(names, ", "))
}

// Intent returns the intent with the ID or prefix.
func (c *Client) Intent(ctx context.Context, prefix string) (api.Intent, error) {
	id, err := c.ID(ctx, prefix)
	if err != nil {
		return api.Intent{}, err
	}
	return Get[api.Intent](ctx, c, intentPath(id), nil)
}

func intentPath(id intent.ID) string { return "/v1/intents/" + url.PathEscape(string(id)) }

// Decide gives a verdict on the exact call that seen describes.
func (c *Client) Decide(ctx context.Context, seen api.Handle, verdict intent.Verdict, reason string) (api.Intent, error) {
	return Post[api.Intent](ctx, c, intentPath(seen.ID)+"/decisions", api.DecisionRequest{Verdict: verdict, Digest: seen.Digest, Reason: reason})
}

// Resolve reports what became of an intent whose outcome is unknown or errored.
func (c *Client) Resolve(ctx context.Context, prefix string, outcome intent.Status, reason string) (api.Intent, error) {
	id, err := c.ID(ctx, prefix)
	if err != nil {
		return api.Intent{}, err
	}
	return Post[api.Intent](ctx, c, intentPath(id)+"/resolutions", api.ResolutionRequest{Outcome: outcome, Reason: reason})
}

// AuditTail returns the last entries of the audit log.
func (c *Client) AuditTail(ctx context.Context, limit int) (api.AuditTail, error) {
	return Get[api.AuditTail](ctx, c, "/v1/audit/tail", url.Values{"limit": {strconv.Itoa(limit)}})
}

// AuditAfter returns the entries that follow a cursor. It waits a while for one, and may return none.
func (c *Client) AuditAfter(ctx context.Context, cursor string) (api.AuditTail, error) {
	return Get[api.AuditTail](ctx, c, "/v1/audit/tail", url.Values{"cursor": {cursor}, "wait": {"25s"}})
}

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
	return Get[api.Logins](ctx, c, "/v1/logins", nil)
}
