package client

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"time"
)

// openReads matches the paths that a token which cannot decide may read.
var openReads = regexp.MustCompile(`^/v1/(intents|plans|tools|audit)(/|$)`)

// Escalate keeps the client's own token for reading calls, tools and the audit log.
// For anything else it calls person, who may have to be asked, for a token. Call it before any request.
func (c *Client) Escalate(person func() (string, error)) {
	c.http.Transport = escalating{bearer: *c.bearer, person: person}
}

type escalating struct {
	bearer
	person func() (string, error)
}

func (e escalating) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && openReads.MatchString(r.URL.Path) {
		response, err := e.bearer.RoundTrip(r)
		if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Status != http.StatusUnauthorized {
			return response, err
		}
	}
	began := time.Now()
	token, err := e.person()
	if errors.Is(err, context.Canceled) {
		return nil, err
	} else if err != nil {
		return nil, &Error{Detail: err.Error()}
	}
	// The time that the person took is not the gateway's to lose.
	took := time.Since(began)
	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	context.AfterFunc(r.Context(), func() { time.AfterFunc(took, cancel) })
	e.token = func() (string, error) { return token, nil }
	return e.bearer.RoundTrip(r.WithContext(ctx))
}
