package store

import (
	"cmp"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/store/embedded"
)

// Settings say how to reach an external NATS.
type Settings struct {
	URL string
	// Credentials, NKey and CA are files, or empty.
	Credentials, NKey, CA string
	Replicas              int
	// APIPrefix is empty unless JetStream is imported from another account.
	APIPrefix     string
	AllowUnsynced bool
}

// A Conn is a connection to NATS, and owns the server if that is embedded.
type Conn struct {
	*nats.Conn
	Settings
	JetStream jetstream.JetStream
	// Embedded is nil for an external server.
	Embedded *embedded.Server
	// Connect opens another connection to the same NATS, for traffic that the store's must not wait behind.
	Connect func() (*nats.Conn, error)
	// Task names the restore that this connection is making, if any.
	Task string

	logger *slog.Logger
}

// Dial connects to an external NATS, and reconnects for as long as it is open.
func Dial(settings Settings, logger *slog.Logger) (*Conn, error) {
	options := []nats.Option{
		nats.Name("nodgate"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		// A server that hangs is left before the others have elected its successor.
		nats.PingInterval(time.Second),
		nats.MaxPingsOutstanding(3),
		// A request that waited out an outage in a buffer would arrive long after it was given up.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			if err != nil {
				logger.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { logger.Warn("NATS", "error", err) }),
	}
	if settings.Credentials != "" {
		options = append(options, nats.UserCredentials(settings.Credentials))
	}
	if settings.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(settings.NKey)
		if err != nil {
			return nil, fmt.Errorf("reading nats.nkey: %w", err)
		}
		options = append(options, option)
	}
	if settings.CA != "" {
		options = append(options, nats.RootCAs(settings.CA))
	}
	c := &Conn{Settings: settings, logger: logger, Connect: func() (*nats.Conn, error) { return nats.Connect(settings.URL, options...) }}
	return c.open()
}

// Embed runs a NATS server inside this process, on the store in dir.
func Embed(dir string, logger *slog.Logger) (*Conn, error) {
	server, err := embedded.Start(dir, embeddedStreams, logger)
	if err != nil {
		return nil, err
	}
	c := &Conn{Settings: Settings{Replicas: 1}, logger: logger, Embedded: server, Connect: server.Connect}
	return c.open()
}

func (c *Conn) open() (_ *Conn, err error) {
	if c.Conn, err = c.Connect(); err == nil {
		c.JetStream, err = jetstream.NewWithAPIPrefix(c.Conn, cmp.Or(strings.TrimSuffix(c.APIPrefix, "."), "$JS.API")+".")
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return c, nil
}

// Single opens another connection, which stays closed once it is lost. Close only its Conn, since the server is shared.
func (c *Conn) Single() (single *Conn, err error) {
	options := c.Opts
	options.AllowReconnect, single = false, new(*c)
	if single.Conn, err = options.Connect(); err == nil {
		single.JetStream, err = jetstream.NewWithAPIPrefix(single.Conn, c.JetStream.Options().APIPrefix)
	}
	return single, err
}

// Close disconnects, and stops the embedded server.
func (c *Conn) Close() {
	if c.Conn != nil {
		c.Conn.Close()
	}
	if c.Embedded != nil {
		c.Embedded.Close()
	}
}
