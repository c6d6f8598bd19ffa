package relay

import (
	"context"

	"github.com/nats-io/nats.go"
)

// A Notice is a subject whose messages go to everyone who listens, and get no reply.
type Notice string

// Cancelled tells every mcp replica the key of a request that its client has given up on.
const Cancelled Notice = "nodgate.relay.cancelled"

// Tell sends the notice.
func (n Notice) Tell(nc *nats.Conn, text string) error { return nc.Publish(string(n), []byte(text)) }

// Listen calls handle with each notice until ctx ends.
func (n Notice) Listen(ctx context.Context, nc *nats.Conn, handle func(string)) error {
	sub, err := nc.Subscribe(string(n), func(msg *nats.Msg) { handle(string(msg.Data)) })
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() }) // Fails only if the subscription is gone.
	return nil
}
