// Package httpbackend calls HTTP APIs.
package httpbackend

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/telemetry"
	"github.com/nodgate/nodgate/services/executor/backend"
	"github.com/nodgate/nodgate/services/executor/credential"
)

// A Backend is one HTTP API.
type Backend struct {
	cfg endpoint.HTTPBackend
	// transport is used without a client, so redirects are never followed.
	transport credential.Transport
	// tokens is nil for a backend that takes none.
	tokens *credential.Tokens
	// maxPayload returns the size of the largest message that NATS takes.
	maxPayload func() int64
}

// New returns a backend that has not connected yet.
func New(cfg endpoint.HTTPBackend, concurrency int, maxPayload func() int64) *Backend {
	return &Backend{cfg: cfg, transport: credential.NewTransport(cfg.TLS, concurrency), tokens: credential.For(cfg), maxPayload: maxPayload}
}

// Close drops idle connections.
func (b *Backend) Close() { b.transport.CloseIdleConnections() }

var errLate = errors.New("the time to send passed while connecting")

// Send implements backend.Backend.
func (b *Backend) Send(ctx context.Context, call backend.Call) backend.Answer {
	if own := backend.BearerOf(ctx); own != nil {
		answer := b.send(ctx, call, own.Token)
		own.Rejected.Store(answer.HTTPStatus == http.StatusUnauthorized)
		return answer
	}
	if b.tokens == nil {
		return b.send(ctx, call, "")
	}
	// A token that comes after SendBy is of use only to the next attempt, which renews the claim.
	inTime, cancel := context.WithDeadline(ctx, call.SendBy)
	defer cancel()
	token, cached, err := b.tokens.Get(inTime)
	if err != nil {
		return notSent("The gateway could not get an access token for the backend.", err, !errors.Is(err, credential.ErrRefused))
	}
	answer := b.send(ctx, call, token)
	if answer.HTTPStatus == http.StatusUnauthorized {
		b.tokens.Drop(token)
		// An old token may have been revoked. If a new one is rejected, so will the next be.
		answer.Transient = answer.Transient || cached && answer.Status == intent.Failed
	}
	return answer
}

func (b *Backend) send(ctx context.Context, call backend.Call, token string) backend.Answer {
	ctx, cancel := context.WithTimeout(ctx, b.cfg.Timeout)
	defer cancel()
	var connected, late atomic.Bool
	var conn atomic.Value
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		switch {
		case time.Now().Before(call.SendBy):
			connected.Store(true)
			conn.Store(info.Conn)
		case !connected.Load():
			// The last check of all: this process may have been paused since it claimed.
			late.Store(true)
			cancel()
			_ = info.Conn.Close() // Nothing can be written to it now, whatever this returns.
		default:
			cancel()
		}
	}})
	request, err := newRequest(ctx, b.cfg, call, secrets{endpoint.Secret.Reveal, token})
	if err != nil {
		// A secret's file can be missing for a moment while it is replaced.
		_, unreadable := errors.AsType[*endpoint.SecretError](err)
		return notSent(unreachable, err, unreadable)
	}
	telemetry.Inject(ctx, request.Header)
	response, err := b.transport.RoundTrip(request)
	if err == nil {
		defer func() { _ = response.Body.Close() }()
		// A reply that is too large for NATS would be lost without a word.
		op := *call.Operation
		op.BinaryBytes, call.Operation = min(op.BinaryBytes, policy.ResultRoom(b.maxPayload())), &op
		return read(response, call)
	}
	used, _ := conn.Load().(net.Conn)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch rejection := credential.Rejection(used, err); {
	case late.Load():
		return notSent(unreachable, errLate, true)
	case rejection != nil:
		return notSent("The backend refused the gateway's TLS handshake or client certificate.", rejection, false)
	case connected.Load():
		return lost(err)
	case untrusted:
		return notSent("The gateway does not trust the backend's certificate.", err, false)
	}
	return notSent(unreachable, err, true)
}
