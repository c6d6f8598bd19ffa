// Package httpbackend calls HTTP APIs.
package httpbackend

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/services/executor/backend"
)

const connectTimeout = 4 * time.Second

// A Backend is one HTTP API.
type Backend struct {
	cfg config.HTTPBackend
	// transport is used without a client, so redirects are never followed.
	transport *http.Transport
}

// New returns a backend that has not connected yet.
func New(cfg config.Backend) *Backend {
	b := &Backend{cfg: *cfg.HTTP}
	b.transport = &http.Transport{
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSHandshakeTimeout: connectTimeout,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: cfg.Concurrency,
		// Shorter than servers keep connections: a request that meets one closing has an unknown outcome.
		IdleConnTimeout:        time.Second,
		MaxResponseHeaderBytes: 64 << 10,
	}
	return b
}

// Close drops idle connections.
func (b *Backend) Close() { b.transport.CloseIdleConnections() }

var errLate = errors.New("the time to send passed while connecting")

// Send implements backend.Backend.
func (b *Backend) Send(ctx context.Context, call backend.Call) backend.Answer {
	ctx, cancel := context.WithTimeout(ctx, b.cfg.Timeout)
	defer cancel()
	var connected, late atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		switch {
		case time.Now().Before(call.SendBy):
			connected.Store(true)
		case !connected.Load():
			// The last check of all: this process may have been paused since it claimed.
			late.Store(true)
			cancel()
			_ = info.Conn.Close() // Nothing can be written to it now, whatever this returns.
		default:
			cancel()
		}
	}})
	request, err := b.request(ctx, call)
	if err != nil {
		return notSent(err, false)
	}
	response, err := b.transport.RoundTrip(request)
	switch {
	case err == nil:
		defer func() { _ = response.Body.Close() }()
		return read(response, call.Operation.AnswerBytes)
	case late.Load():
		return notSent(errLate, true)
	case !connected.Load():
		return notSent(err, true)
	}
	return lost(err)
}

func (b *Backend) request(ctx context.Context, call backend.Call) (*http.Request, error) {
	built, err := call.Operation.Route.Build(call.Scope)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, built.Method, strings.TrimSuffix(b.cfg.BaseURL, "/")+built.Target, bytes.NewReader(built.Body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"nodgate"}, "Nodgate-Tenant": {call.Tenant}}
	for name, secret := range b.cfg.Headers {
		value, err := secret.Reveal()
		if err != nil {
			return nil, err
		}
		request.Header.Set(name, value)
	}
	if call.IfMatch != "" {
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
	if b.cfg.Idempotent {
		request.Header.Set("Idempotency-Key", cmp.Or(string(call.Intent), rand.Text()))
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
