package mcp

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/nodgate/nodgate/internal/intent"
)

// A response answers one HTTP request, which can be a batch. It finds out whether its
// outcomes reached a client that still wanted them: until then, an identical call gets the same outcome.
type response struct {
	http.ResponseWriter
	// wanted ends when the client goes or cancels.
	wanted  context.Context
	abandon context.CancelFunc
	// id is the request's, unless it is a batch or a notification.
	id jsonrpc.ID
	// key is what a cancellation would name, and a small body is kept in case this is one: the SDK tells nobody what it names.
	key  string
	body []byte

	// parsed ends a large request's turn at being parsed.
	parsed func()
	// answered is set once a call has its result, unless it is one of a batch.
	answered atomic.Bool
	// challenge makes the response a 401, unless it has begun.
	challenge atomic.Pointer[string]
	begun     atomic.Bool

	mu              sync.Mutex
	outcomes        []*intent.Intent
	broken, settled bool
}

func (r *response) Write(data []byte) (int, error) {
	r.parsed() // A request that the SDK rejects reaches no handler, and its client may not read.
	r.WriteHeader(http.StatusOK)
	n, err := r.ResponseWriter.Write(data)
	return n, r.note(err)
}

func (r *response) WriteHeader(status int) {
	if r.begun.Swap(true) {
		return
	}
	if challenge := r.challenge.Load(); challenge != nil {
		status = http.StatusUnauthorized
		r.Header().Set("WWW-Authenticate", *challenge)
	}
	r.ResponseWriter.WriteHeader(status)
}

// FlushError is how the SDK flushes.
func (r *response) FlushError() error {
	if r.answered.Load() {
		return nil // The response is about to end, and then goes out in one packet instead of two.
	}
	r.WriteHeader(http.StatusOK)
	return r.note(http.NewResponseController(r.ResponseWriter).Flush())
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// note remembers a failure to write, after which no outcome counts as read.
func (r *response) note(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.broken = r.broken || err != nil
	return err
}
