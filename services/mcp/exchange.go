package mcp

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/nodgate/nodgate/internal/intent"
)

type exchangeKey struct{}

// An exchange is one HTTP request. It finds out whether the outcomes in its
// response reached a live connection: until then, an identical call gets the same outcome.
type exchange struct {
	http.ResponseWriter
	caller intent.Principal
	// connection ends when the client goes. The SDK's contexts do not, for older clients.
	connection context.Context

	broken   atomic.Bool
	mu       sync.Mutex
	outcomes []*intent.Intent
	settled  bool
}

func (x *exchange) Write(data []byte) (int, error) {
	n, err := x.ResponseWriter.Write(data)
	return n, x.check(err)
}

// FlushError is how http.ResponseController flushes.
func (x *exchange) FlushError() error {
	return x.check(http.NewResponseController(x.ResponseWriter).Flush())
}

func (x *exchange) check(err error) error {
	if err != nil {
		x.broken.Store(true)
	}
	return err
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// deliver notes that the response is about to carry a final intent's outcome.
func (s *Server) deliver(x *exchange, in *intent.Intent) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if in.Status.Final() && x.connection.Err() == nil && !x.settled {
		x.outcomes = append(x.outcomes, in)
		s.delivering.add(in.ID, 1)
	}
}

// settle runs once the response has been written, or has failed to be.
func (s *Server) settle(x *exchange) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.settled = true
	for _, in := range x.outcomes {
		if !x.broken.Load() {
			s.Intents.MarkRead(context.WithoutCancel(x.connection), in, s.Notes)
		}
		s.delivering.add(in.ID, -1)
	}
}

// deliveries counts the responses that are carrying each outcome. A quick
// client can read one and call again before its exchange has settled.
type deliveries struct {
	mu     sync.Mutex
	counts map[intent.ID]int
}

func (d *deliveries) add(id intent.ID, n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.counts == nil {
		d.counts = map[intent.ID]int{}
	}
	if d.counts[id] += n; d.counts[id] == 0 {
		delete(d.counts, id)
	}
}

func (d *deliveries) has(id intent.ID) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.counts[id] > 0
}
