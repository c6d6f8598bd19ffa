package store

import (
	"fmt"

	"github.com/nats-io/nats.go"
)

// Another opens a second connection like this one, whose traffic never delays the store's. The caller closes it.
func (c *Conn) Another() (*nats.Conn, error) {
	nc, err := c.Opts.Connect()
	if err != nil {
		return nil, fmt.Errorf("opening a second connection to NATS: %w", err)
	}
	return nc, nil
}
