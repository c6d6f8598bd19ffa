package httpbackend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/services/executor/backend"
)

// secrets is where a request's credentials come from.
type secrets struct {
	reveal func(endpoint.Secret) (string, error)
	token  string
}

// Describe returns the request that Send would make, with its secrets masked. It loads none of them.
func Describe(call backend.Call) (*api.Request, error) {
	cfg := *call.Operation.Backend.HTTP
	masked := secrets{reveal: func(s endpoint.Secret) (string, error) { return s.String(), nil }}
	if cfg.OAuth != nil || cfg.Azure != nil || cfg.AsCaller != nil {
		masked.token = endpoint.Secret{}.String()
	}
	request, err := newRequest(context.Background(), cfg, call, masked)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(request.Body)
	described := &api.Request{Method: request.Method, URL: request.URL.String(), Headers: map[string]string{}, Body: string(body)}
	for name, values := range request.Header {
		described.Headers[name] = values[0]
	}
	return described, err
}

func newRequest(ctx context.Context, cfg endpoint.HTTPBackend, call backend.Call, from secrets) (*http.Request, error) {
	built, err := call.Operation.Route.Build(call.Scope)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, built.Method, cmp.Or(call.URL, strings.TrimSuffix(cfg.BaseURL, "/")+built.Target), bytes.NewReader(built.Body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"nodgate"}, "Nodgate-Tenant": {call.Caller.Tenant}}
	for name, value := range built.Header {
		request.Header.Set(name, value)
	}
	for name, secret := range cfg.Headers {
		value, err := from.reveal(secret)
		if err != nil {
			return nil, fmt.Errorf("header %s: %w", name, err)
		}
		request.Header.Set(name, value)
	}
	if from.token != "" && cfg.TokenHeader != "" {
		request.Header.Set(cfg.TokenHeader, from.token)
	} else if from.token != "" {
		request.Header.Set("Authorization", "Bearer "+from.token)
	}
	if call.IfMatch == backend.NoMatch {
		request.Header.Set("If-None-Match", "*")
	} else if call.IfMatch != "" {
		request.Header.Set("If-Match", call.IfMatch)
	}
	if built.ContentType != "" {
		request.Header.Set("Content-Type", built.ContentType)
	}
	if call.Intent != "" {
		request.Header.Set("Nodgate-Intent", string(call.Intent))
	}
	if call.Operation.ReadOnly {
		return request, nil
	}
	if cfg.Idempotent {
		request.Header.Set(cfg.IdempotencyHeader, cmp.Or(string(call.Intent), rand.Text()))
	}
	// net/http silently resends a GET, or a request with an idempotency key,
	// unless it has a body that cannot be rewound.
	request.GetBody = nil
	if len(built.Body) == 0 {
		request.Body, request.TransferEncoding = io.NopCloser(strings.NewReader("")), []string{"identity"}
		if built.ContentType != "" {
			// net/http states no length for such a body, and drops the header if it is spelled canonically.
			request.Header["content-length"] = []string{"0"}
		}
	}
	return request, nil
}
