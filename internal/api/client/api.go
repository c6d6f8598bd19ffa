package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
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
	return send[Answer](ctx, c, http.MethodGet, path+"?"+query.Encode(), nil, nil)
}

// Delete removes one member of a collection, and returns the answer.
func Delete[Answer any](ctx context.Context, c *Client, collection, id string) (Answer, error) {
	return send[Answer](ctx, c, http.MethodDelete, collection+"/"+url.PathEscape(id), nil, nil)
}

// Post sends body as JSON, and returns the answer.
func Post[Answer, Body any](ctx context.Context, c *Client, path string, body Body) (answer Answer, err error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return answer, fmt.Errorf("write the request: %w", err)
	}
	return send[Answer](ctx, c, http.MethodPost, path, nil, encoded)
}

func send[Answer any](ctx context.Context, c *Client, method, path string, header http.Header, body []byte) (answer Answer, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	text, err := c.open(ctx, method, path, header, body, "application/json")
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
func (c *Client) open(ctx context.Context, method, path string, header http.Header, body []byte, mediaType string) (io.ReadCloser, error) {
	response, err := c.do(ctx, method, path, header, body)
	if err != nil {
		return nil, err
	}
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
	maps.Copy(request.Header, header)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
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

func (c *Client) page(ctx context.Context, filter Filter, limit int, cursor string) (api.IntentList, error) {
	return Get[api.IntentList](ctx, c, "/v1/intents", url.Values{
		"status": {string(filter.Status)}, "tool": {filter.Tool}, "prefix": {filter.Prefix}, "limit": {strconv.Itoa(min(limit, maxPage))}, "cursor": {cursor},
	})
}

// Intents reads pages until it has limit intents or there are no more.
func (c *Client) Intents(ctx context.Context, filter Filter, limit int) (list api.IntentList, err error) {
	for {
		page, err := c.page(ctx, filter, limit-len(list.Intents), list.Next)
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
	var names []string
	for _, in := range list.Intents {
		names = append(names, fmt.Sprintf("%s (%s, %s)", in.ID, in.Tool, in.Status))
	}
	if list.Next != "" {
		names = append(names, "...")
	}
	return "", fmt.Errorf("%q starts more than one ID; give more of one of these: %s", prefix, inert.Text(strings.Join(names, ", ")))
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
	return send[api.InboxLink](ctx, c, http.MethodPost, "/v1/inbox/links", nil, nil)
}
