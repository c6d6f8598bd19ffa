package relay

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// Read fetches an upstream's resources or prompts.
const Read Route[Reading, Readout] = "nodgate.relay.read"

// A Reading is a read on a caller's behalf.
type Reading struct {
	policy.Read
	Caller   intent.Principal `json:"caller"`
	Account  *intent.Account  `json:"account,omitzero"`
	Backend  string           `json:"backend"`
	Deadline time.Time        `json:"deadline"`
}

// listTimeout keeps one hanging upstream from holding up the lists of the others for long.
const listTimeout = 5 * time.Second

// Timeout is how long the backend has to answer.
func (r Reading) Timeout(backend *policy.Backend) time.Duration {
	if r.Name == "" {
		return min(backend.Timeout, listTimeout)
	}
	return backend.Timeout
}

// A Readout is the upstream's result, or an array for a list, or why there is none.
type Readout struct {
	Result jsontext.Value `json:"result,omitzero"`
	Error  string         `json:"error,omitempty"`
	// Code is the upstream's JSON-RPC code, if the error is its own.
	Code int64 `json:"code,omitzero"`
}

const (
	maxNoticeBytes = 4 << 10
	// maxNotices may wait for a slow client. Later ones are dropped.
	maxNotices = 256
)

func progressSubject(listener string) string {
	return "nodgate.relay.progress." + intent.Hash(listener)[:24]
}

// Listen hands on the progress of the Call that names the listener. After its reply, stop hands on the rest.
func Listen(link Link, handle func(jsontext.Value)) (listener string, stop func()) {
	listener = rand.Text()
	notices, stopping, done := make(chan *nats.Msg, maxNotices), make(chan struct{}), make(chan struct{})
	sub, err := link.ChanSubscribe(progressSubject(listener), notices)
	if err != nil {
		return "", func() {} // The call can do without.
	}
	deliver := func(msg *nats.Msg) {
		if notice, _, err := link.cipher.answer(msg.Subject, msg.Data); err == nil {
			handle(notice)
		}
	}
	go func() {
		defer close(done)
		for {
			select {
			case msg := <-notices:
				deliver(msg)
			case <-stopping:
				for range len(notices) {
					deliver(<-notices)
				}
				return
			}
		}
	}()
	return listener, func() {
		if link.local != nil {
			_ = link.Flush() // The reply has overtaken whatever NATS still carries.
		}
		_ = sub.Unsubscribe() // Fails only if the subscription is gone.
		close(stopping)
		<-done
	}
}

// Tell sends progress to a listener, if it can.
func Tell(link Link, listener string, notice jsontext.Value) {
	if len(notice) > maxNoticeBytes {
		return
	}
	subject := progressSubject(listener)
	if sealed, _, err := link.cipher.ask(context.Background(), subject, notice); err == nil {
		_ = link.Publish(subject, sealed) // Progress may be lost.
	}
}
