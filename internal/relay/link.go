package relay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/keys"
)

// A Link is a connection, and the key to what it carries.
type Link struct {
	*nats.Conn
	cipher cipher
	// local is set if requests need not leave the process.
	local *local
}

type handler func(request []byte) (reply []byte, err error)

func (l Link) ask(ctx context.Context, subject string, request []byte) ([]byte, error) {
	sealed, open, err := l.cipher.ask(ctx, subject, request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	msg, err := l.RequestWithContext(ctx, subject, sealed)
	if errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrMaxPayload) {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	} else if err != nil {
		return nil, err
	}
	return open(msg.Data)
}

func (l Link) serve(subject string, handle handler) (stop func(), err error) {
	var handlers sync.WaitGroup
	sub, err := l.QueueSubscribe(subject, "executors", func(msg *nats.Msg) {
		handlers.Go(func() {
			// Where a request cannot be read or answered, the asker times out.
			if request, seal, err := l.cipher.answer(subject, msg.Data); err == nil {
				if reply, err := handle(request); err == nil {
					_ = msg.Respond(seal(reply))
				}
			}
		})
	})
	if err != nil {
		return nil, err
	}
	// NATS would silently drop what is past a limit, and its asker could not tell that it was never sent.
	if err := sub.SetPendingLimits(-1, -1); err != nil {
		return nil, err
	}
	drained := make(chan struct{})
	sub.SetClosedHandler(func(string) { close(drained) })
	return func() {
		if !l.IsConnected() || sub.Drain() != nil {
			_ = sub.Unsubscribe() // Fails only if the subscription is gone.
		}
		<-drained
		handlers.Wait()
	}, l.Flush()
}

// A cipher keeps a request and its one reply from NATS, and from its other users.
type cipher interface {
	ask(ctx context.Context, subject string, request []byte) (sealed []byte, openReply func([]byte) ([]byte, error), err error)
	answer(subject string, sealed []byte) (request []byte, sealReply func([]byte) []byte, err error)
}

// Shared returns the link between the services that have the keychain.
func Shared(nc *nats.Conn, chain *keys.Chain) Link {
	return Link{Conn: nc, cipher: shared{chain.Box("relay", nil)}}
}

type shared struct{ box keys.Box }

func (c shared) ask(ctx context.Context, subject string, request []byte) ([]byte, func([]byte) ([]byte, error), error) {
	sealed := c.box.Seal(request, []byte(subject))
	asked := sha256.Sum256(sealed)
	return sealed, func(reply []byte) ([]byte, error) { return c.box.Open(ctx, reply, asked[:]) }, nil
}

func (c shared) answer(subject string, sealed []byte) ([]byte, func([]byte) []byte, error) {
	request, err := c.box.Open(context.Background(), sealed, []byte(subject))
	asked := sha256.Sum256(sealed)
	return request, func(reply []byte) []byte { return c.box.Seal(reply, asked[:]) }, err
}
