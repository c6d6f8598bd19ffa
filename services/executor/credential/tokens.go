package credential

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	fetchTimeout = 30 * time.Second
	// renewEarly keeps a token from expiring on its way, or by a clock that is ahead.
	renewEarly = time.Minute
)

// ErrRefused marks a failure that asking again would not cure.
var ErrRefused = errors.New("the identity provider refused")

// Tokens holds one backend's access token. However many calls need a new one, it is fetched once.
type Tokens struct {
	fetch    func(context.Context) (*oauth2.Token, error)
	fetching singleflight.Group

	mu    sync.Mutex
	value string
	// renewAt is zero for a token that lasts until a backend rejects it.
	renewAt time.Time
}

// For returns nil if the backend takes no tokens.
func For(api endpoint.HTTPBackend) *Tokens {
	switch {
	case api.OAuth != nil:
		return OAuth(*api.OAuth, TokenClient(api.TLS))
	case api.Azure != nil:
		client := TokenClient(nil)
		if api.Azure.Identity == "managed" {
			client.Transport = &http.Transport{DisableKeepAlives: true} // The platform answers only to this machine, not to a proxy.
		}
		return Azure(*api.Azure, client)
	}
	return nil
}

// TokenClient follows no redirect, which would carry the secret elsewhere, and keeps no connection.
// A backend with a private CA may still get its tokens from a public provider.
func TokenClient(files *endpoint.ClientTLS) *http.Client {
	return &http.Client{
		Transport:     clientTLS{files: files, public: true}.transport(&http.Transport{DisableKeepAlives: true}),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Get returns a token, and whether that was already at hand. If ctx ends
// first the fetch goes on, so that a slow provider costs one attempt and not all of them.
func (t *Tokens) Get(ctx context.Context) (token string, cached bool, err error) {
	if token = t.current(); token != "" {
		return token, true, nil
	}
	select {
	case fetched := <-t.fetching.DoChan("", func() (any, error) { return t.renew(context.WithoutCancel(ctx)) }):
		token, _ = fetched.Val.(string)
		return token, false, fetched.Err
	case <-ctx.Done():
		return "", false, errors.New("the identity provider did not answer in time")
	}
}

func (t *Tokens) current() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.renewAt.IsZero() && time.Now().After(t.renewAt) {
		return ""
	}
	return t.value
}

func (t *Tokens) renew(ctx context.Context) (string, error) {
	if token := t.current(); token != "" {
		return token, nil // Another fetch has just ended.
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	token, err := t.fetch(ctx)
	if err != nil {
		return "", err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.value, t.renewAt = token.AccessToken, time.Time{}
	if !token.Expiry.IsZero() {
		t.renewAt = token.Expiry.Add(-min(renewEarly, time.Until(token.Expiry)/2))
	}
	return t.value, nil
}

// Drop forgets a token that a backend has rejected, unless a newer one has replaced it.
func (t *Tokens) Drop(token string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.value == token {
		t.value = ""
	}
}
