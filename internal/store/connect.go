package store

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/config"
)

// A Conn is a connection to NATS, and owns the server if that is embedded.
type Conn struct {
	*nats.Conn
	Replicas int
	// apiPrefix is empty unless JetStream is imported from another account.
	apiPrefix     string
	allowUnsynced bool
	// LookOnly keeps Open from creating streams, and from judging the servers.
	LookOnly bool
	// restore names the restore that this connection is making, if any.
	restore string
	server  *server.Server
	dir     string
	lock    *flock.Flock
	marks   *marks
}

// Dial connects to an external NATS, and reconnects for as long as it is open.
func Dial(cfg config.NATS, log *slog.Logger) (*Conn, error) {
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
				log.Warn("lost the connection to NATS", "error", err)
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS", "error", err) }),
	}
	if cfg.Credentials != "" {
		options = append(options, nats.UserCredentials(cfg.Credentials))
	}
	if cfg.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(cfg.NKey)
		if err != nil {
			return nil, fmt.Errorf("reading nats.nkey: %w", err)
		}
		options = append(options, option)
	}
	if cfg.CA != "" {
		options = append(options, nats.RootCAs(cfg.CA))
	}
	nc, err := nats.Connect(cfg.URL, options...)
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS: %w", err)
	}
	return &Conn{Conn: nc, Replicas: cfg.Replicas, apiPrefix: strings.TrimSuffix(cfg.APIPrefix, "."), allowUnsynced: cfg.AllowUnsynced}, nil
}

// api returns the subject of a JetStream request.
func (c *Conn) api(request string) string { return cmp.Or(c.apiPrefix, ownAPI) + "." + request }

// Embed runs a NATS server inside this process. It opens no port, and syncs
// every write before acknowledging it.
func Embed(dir string, log *slog.Logger) (conn *Conn, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// NATS takes no lock of its own, and two servers on one store would each let a decision be spent.
	conn = &Conn{Replicas: 1, lock: flock.New(filepath.Join(dir, "lock"))}
	if locked, err := conn.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%s is in use by another nodgate; stop that one, or set another data_dir", dir)
	}
	conn.dir = dir
	removeStagings(dir)
	if err := conn.startIfWhole(dir, log); err != nil {
		conn.Close()
		return nil, fmt.Errorf("starting the embedded NATS in %s: %w", dir, err)
	}
	return conn, nil
}

func (c *Conn) startServer(dir string, log *slog.Logger) (err error) {
	c.server, err = server.NewServer(&server.Options{
		ServerName: "nodgate", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: dir, SyncAlways: true,
		MaxPayload: 8 << 20,
		// The server would cut off a client that falls behind, and this process is its only one.
		MaxPending: 1 << 30, WriteDeadline: transferTimeout,
	})
	if err != nil {
		return err
	}
	logger := &serverLog{log: log.With("component", "nats")}
	c.server.SetLogger(logger, false, false)
	c.server.Start()
	if fatal := logger.fatal.Load(); fatal != nil {
		return errors.New(*fatal)
	}
	if !c.server.ReadyForConnections(time.Minute) {
		return errors.New("not ready after a minute")
	}
	c.Conn, err = nats.Connect("", nats.InProcessServer(c.server), nats.MaxReconnects(-1))
	return err
}

// Close disconnects, and stops the embedded server.
func (c *Conn) Close() {
	if c.Conn != nil {
		c.Conn.Close()
	}
	if c.server != nil {
		c.server.Shutdown()
		c.server.WaitForShutdown()
		removeStagings(c.dir)
	}
	c.marks.close()
	if c.lock != nil {
		_ = c.lock.Unlock() // The lock goes with the process in any case.
	}
}

// serverLog passes on what the embedded server has to complain about.
type serverLog struct {
	log   *slog.Logger
	fatal atomic.Pointer[string]
}

func (l *serverLog) Noticef(string, ...any)         {}
func (l *serverLog) Debugf(string, ...any)          {}
func (l *serverLog) Tracef(string, ...any)          {}
func (l *serverLog) Warnf(format string, v ...any)  { l.log.Warn(fmt.Sprintf(format, v...)) }
func (l *serverLog) Errorf(format string, v ...any) { l.log.Error(fmt.Sprintf(format, v...)) }

func (l *serverLog) Fatalf(format string, v ...any) {
	l.Errorf(format, v...)
	l.fatal.Store(new(fmt.Sprintf(format, v...)))
}
