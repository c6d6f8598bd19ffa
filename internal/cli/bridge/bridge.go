// Package bridge carries MCP between a client's standard streams and a gateway.
// Each message is a request of its own, so there is no session for a restart to end.
package bridge

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tmaxmax/go-sse"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	maxMessageBytes = 64 << 20
	// reachWithin is how long a message waits for a gateway that is restarting.
	reachWithin = 20 * time.Second
	// grace is how long answers are waited for once the input has ended.
	grace = 3 * time.Second
)

var errCutOff = errors.New("the connection to the gateway broke before it answered, so a call may or may not have been made; " +
	"a call that needs approval is safe to send again, and joins the first")

// A Bridge serves one client.
type Bridge struct {
	// Gateway is asked for every attempt, so that the address and the token can change.
	Gateway func(context.Context) (*client.Client, error)
	// Project is the directory that the client works in, or empty.
	Project string
	Out     io.Writer
	Log     *slog.Logger

	writing sync.Mutex

	mu       sync.Mutex
	revision string
	// agent is the client's name for itself.
	agent string
	open  openCalls
	// follows is set if the client began with initialize, and was promised notices of a changed list.
	follows bool
	// reached holds the way to the gateway that worked last, until the listener takes it.
	reached chan *client.Client
	// hangUp ends the request with an ID.
	hangUp map[string]*context.CancelFunc
}

// Run forwards messages until the input or ctx ends, and then withdraws the calls that still wait.
func (b *Bridge) Run(ctx context.Context, in io.Reader) error {
	b.hangUp = map[string]*context.CancelFunc{}
	b.open = openCalls{ids: map[intent.ID]bool{}, unanswered: map[callKey]bool{}}
	defer b.withdraw(ctx)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b.reached = make(chan *client.Client, 1)
	go b.listen(ctx)
	done := make(chan error, 1)
	go func() {
		var requests sync.WaitGroup
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, maxMessageBytes)
		for lines.Scan() {
			if message := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))); len(message) > 0 {
				b.accept(ctx, &requests, bytes.Clone(message))
			}
		}
		defer time.AfterFunc(grace, stop).Stop()
		done <- lines.Err()
		b.withdraw(ctx) // A client may kill this before the grace is over.
		requests.Wait()
		stop()
	}()
	<-ctx.Done()
	b.writing.Lock() // Leaving now cannot cut a message in half.
	defer b.writing.Unlock()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("read a message of at most %d bytes: %w", maxMessageBytes, err)
		}
	default:
	}
	return nil
}

// accept sees messages in their order, so a cancellation always finds its request.
func (b *Bridge) accept(ctx context.Context, requests *sync.WaitGroup, message []byte) {
	batch, err := open(message)
	if err != nil || len(batch) == 0 {
		b.write(ctx, failure(batchID(batch), jsonrpc.CodeParseError, "the line is not a JSON-RPC message"))
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	first := batch[0]
	if first.Method == "notifications/cancelled" && len(batch) == 1 {
		// Hanging up is how HTTP cancels, and tells the gateway that the outcome was not read.
		if hangUp := b.hangUp[string(first.Params.RequestID)]; hangUp != nil {
			(*hangUp)()
		}
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	if first.isCall() && len(batch) == 1 {
		b.hangUp[string(first.ID)] = &hangUp
	}
	if name := cmp.Or(first.Params.Client.Name, first.Params.Meta.Client.Name); name != "" {
		b.agent = claim(name, maxAgentBytes)
	}
	for _, e := range batch {
		b.open.sent(e)
	}
	header := b.claims(first.header(b.revision))
	requests.Go(func() {
		defer hangUp()
		r := &request{Bridge: b, unanswered: slices.DeleteFunc(batch, func(e envelope) bool { return !e.isCall() })}
		if err := r.forward(ctx, header, message); err != nil && ctx.Err() == nil {
			b.Log.Warn("forwarding a message", "error", err)
			for _, call := range r.unanswered {
				b.write(ctx, failure(call.ID, jsonrpc.CodeInternalError, err.Error()))
			}
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.hangUp[string(first.ID)] == &hangUp {
			delete(b.hangUp, string(first.ID))
		}
	})
}

// batchID returns the ID of a message that could be read that far.
func batchID(batch []envelope) jsontext.Value {
	if len(batch) != 1 {
		return nil
	}
	return batch[0].ID
}

// write sends the client a message that is on one line, unless the client has given up on it.
func (b *Bridge) write(ctx context.Context, message []byte) {
	b.writing.Lock()
	defer b.writing.Unlock()
	if ctx.Err() == nil {
		_, _ = b.Out.Write(append(message, '\n')) // A client that has gone closes the input too.
	}
}

// A request is one line of the input on its way to an answer.
type request struct {
	*Bridge
	unanswered []envelope
}

// forward sends the message again only if it cannot have arrived.
func (r *request) forward(ctx context.Context, header http.Header, message []byte) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 50*time.Millisecond, time.Second
	var gate *client.Client
	response, err := backoff.Retry(ctx, func() (*http.Response, error) {
		var err error
		if gate, err = r.Gateway(ctx); err != nil {
			return nil, backoff.Permanent(err)
		}
		response, err := gate.Forward(ctx, header, message)
		if _, unsent := errors.AsType[client.Unsent](err); err != nil && !unsent {
			return nil, backoff.Permanent(err)
		}
		return response, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(reachWithin))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	defer r.noteReached(gate)
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		return r.stream(ctx, response.Body)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxMessageBytes))
	if err != nil {
		return errCutOff
	}
	if r.pass(ctx, body); len(r.unanswered) > 0 || response.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was HTTP %d: %.200q", response.StatusCode, bytes.TrimSpace(body))
	}
	return nil
}

func (r *request) stream(ctx context.Context, body io.Reader) error {
	for event, err := range sse.Read(body, &sse.ReadConfig{MaxEventSize: maxMessageBytes}) {
		if err != nil {
			break
		}
		r.pass(ctx, []byte(event.Data))
	}
	if len(r.unanswered) > 0 {
		return errCutOff
	}
	return nil
}

// pass gives the client a notification or an answer to this request, and nothing else that a server or proxy might send.
func (r *request) pass(ctx context.Context, message jsontext.Value) {
	batch, err := open(message)
	if err != nil || message.Compact(lenient) != nil {
		return
	}
	wanted := false
	for _, e := range batch {
		i := slices.IndexFunc(r.unanswered, func(call envelope) bool { return sameID(call.ID, e.ID) })
		if wanted = wanted || e.Method != "" || i >= 0; e.Method != "" || i < 0 {
			continue
		}
		r.mu.Lock()
		if r.open.answered(r.unanswered[i], e); r.unanswered[i].Method == "initialize" {
			r.revision, r.follows = e.Result.Revision, e.Result.Capabilities.Tools.ListChanged
		}
		r.mu.Unlock()
		r.unanswered = slices.Delete(r.unanswered, i, i+1)
	}
	if wanted {
		r.write(ctx, message)
	}
}

// sameID compares values, since the gateway can spell an ID differently.
func sameID(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}
