package relay

import (
	"context"
	"crypto/sha256"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/keys"
)

// A Link is a connection, and the key to what it carries.
type Link struct {
	*nats.Conn
	cipher cipher
}

// A cipher keeps a request and its one reply from NATS, and from its other users.
type cipher interface {
	ask(ctx context.Context, subject string, request []byte) (sealed []byte, openReply func([]byte) ([]byte, error), err error)
	answer(subject string, sealed []byte) (request []byte, sealReply func([]byte) []byte, err error)
}

// Shared returns the link between the services that have the keychain.
func Shared(nc *nats.Conn, chain *keys.Chain) Link { return Link{nc, shared{chain.Box("relay", nil)}} }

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
