package rig

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Backend records every request. It answers 200 {"ok":true} until told otherwise.
type Backend struct {
	URL string
	t   testing.TB

	mu       sync.Mutex
	handler  http.HandlerFunc
	requests []Request
	arrived  chan struct{}
}

// A Request is one that reached the backend.
type Request struct {
	Method string
	// URI is as it was on the wire.
	URI    string
	Header http.Header
	Body   string
	At     time.Time
}

// Intent is empty for a request that no decision stands behind.
func (r Request) Intent() intent.ID { return intent.ID(r.Header.Get("Nodgate-Intent")) }

// NewBackend starts a backend that stops with the test.
func NewBackend(t testing.TB) *Backend {
	b := &Backend{t: t, handler: Reply(http.StatusOK, `{"ok":true}`), arrived: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(b.serve))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	b.URL = server.URL
	return b
}

func (b *Backend) serve(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	b.mu.Lock()
	b.requests = append(b.requests, Request{Method: r.Method, URI: r.RequestURI, Header: r.Header, Body: string(body), At: time.Now()})
	close(b.arrived)
	b.arrived = make(chan struct{})
	handler := b.handler
	b.mu.Unlock()
	handler(w, r)
}

// Handle answers the next requests with the handlers in turn, and all later ones with the last.
func (b *Backend) Handle(handlers ...http.HandlerFunc) {
	var mu sync.Mutex
	b.mu.Lock()
	defer b.mu.Unlock()
	b.handler = func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		handler := handlers[0]
		if len(handlers) > 1 {
			handlers = handlers[1:]
		}
		mu.Unlock()
		handler(w, r)
	}
}

// Reply answers with a status, a body and pairs of header names and values.
func Reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// Drop takes the request and closes the connection without an answer.
func Drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// After holds a request until release is closed, or the client goes.
func After(release <-chan struct{}, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			then(w, r)
		case <-r.Context().Done():
		}
	}
}

// Requests returns all that have arrived.
func (b *Backend) Requests() []Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Effects returns the requests that were made for intents.
func (b *Backend) Effects() []Request {
	return slices.DeleteFunc(b.Requests(), func(r Request) bool { return r.Intent() == "" })
}

// AwaitEffects returns once at least n requests have been made for intents.
func (b *Backend) AwaitEffects(n int) []Request {
	b.t.Helper()
	for giveUp := time.After(Patience); ; {
		b.mu.Lock()
		arrived := b.arrived
		b.mu.Unlock()
		if effects := b.Effects(); len(effects) >= n {
			return effects
		}
		select {
		case <-arrived:
		case <-giveUp:
			b.t.Fatalf("the backend got %d requests for intents, want %d", len(b.Effects()), n)
		}
	}
}

// WantEffects fails the test unless exactly n requests have been made for intents.
func (b *Backend) WantEffects(n int) []Request {
	b.t.Helper()
	effects := b.Effects()
	if len(effects) != n {
		b.t.Fatalf("the backend got %d requests for intents, want %d", len(effects), n)
	}
	return effects
}
