package mcp

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/nodgate/nodgate/internal/intent"
)

// keepAliveEvery keeps proxies from closing a quiet stream.
const keepAliveEvery = 15 * time.Second

// A response answers one HTTP request, which can be a batch. It finds out whether its
// outcomes reached a client that still wanted them: until then, an identical call gets the same outcome.
type response struct {
	http.ResponseWriter
	// wanted ends when the client goes or cancels.
	wanted  context.Context
	abandon context.CancelFunc
	// id is the request's, unless it is a batch or a notification.
	id jsonrpc.ID
	// key is what a cancellation would name, and body is kept in case this is one.
	key  string
	body *bytes.Buffer

	// answered is set once a call has its result, unless it is one of a batch.
	answered atomic.Bool
	// Once held is set, what the SDK writes is dropped.
	held atomic.Pointer[held]

	// mu also keeps writers apart.
	mu       sync.Mutex
	outcomes []*intent.Intent
	// streaming is set once a keep-alive has begun the stream, and unframed if the SDK, not knowing that, answers without one.
	streaming, unframed bool
	broken, settled     bool
}

// Write, WriteHeader and FlushError are for the SDK.

func (r *response) Write(data []byte) (int, error) {
	if r.held.Load() != nil {
		return len(data), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unframed {
		return len(data), r.write(event(data), false)
	}
	return len(data), r.write(data, false)
}

func (r *response) WriteHeader(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unframed = r.streaming; !r.unframed {
		r.ResponseWriter.WriteHeader(status)
	}
}

func (r *response) FlushError() error {
	if r.answered.Load() {
		return nil // The response is about to end, and then goes out in one packet instead of two.
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.write(nil, true)
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// keepAlive writes a comment now and then, until stop is called. The SDK would take a goroutine for that, for every request.
func (r *response) keepAlive() (stop func()) {
	return repeat(keepAliveEvery, func() { r.stream([]byte(":\n\n"), true) })
}

// stream writes past the SDK. A failure leaves the response broken.
func (r *response) stream(data []byte, flush bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.streaming = true
	_ = r.write(data, flush)
}

func (r *response) write(data []byte, flush bool) error {
	if r.settled {
		return http.ErrAbortHandler // A handler can outlast its request.
	}
	_, err := r.ResponseWriter.Write(data)
	if err == nil && flush {
		err = http.NewResponseController(r.ResponseWriter).Flush()
	}
	r.broken = r.broken || err != nil
	return err
}

func event(message []byte) []byte {
	return slices.Concat([]byte("event: message\ndata: "), message, []byte("\n\n"))
}
