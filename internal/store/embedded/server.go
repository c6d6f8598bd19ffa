// Package embedded runs NATS inside this process, and holds all that depends on that:
// the server's files, how it stages batches, and that nobody else can write to it.
package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/store/log"
)

// Streams names the streams that need more than any gets.
type Streams struct {
	// Guarded ones are checked for lost records at every start. Marks are stored in this order, so it can only grow.
	Guarded []string
	// Unbroken ones are among those, and never lose a block from their middle.
	Unbroken []string
	// Batched ones are written to by every flow, and allow atomic batches.
	Batched []string
	// Erased is the guarded one from which records are erased.
	Erased string
	// Followed is the one whose followers are served from memory.
	Followed string
}

// A Server opens no port, and syncs every write before acknowledging it.
type Server struct {
	dir     string
	streams Streams
	lock    *flock.Flock
	server  *server.Server
	logger  *serverLog
	marks   *marks
	writers writers
	// stagings holds one for each batched stream.
	stagings map[string]*staging
	// unsynced is set only for the second server of Load.
	unsynced bool
}

// Start runs the server on the store in dir, unless that has lost records.
func Start(dir string, streams Streams, logger *slog.Logger) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// NATS takes no lock of its own, and two servers on one store would each let a decision be spent.
	s := &Server{dir: dir, streams: streams, lock: flock.New(filepath.Join(dir, "lock")), stagings: map[string]*staging{}}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("%s %w; stop that one, or set another data_dir", dir, ErrInUse)
	}
	s.logger = &serverLog{logger: logger.With("component", "nats")}
	for _, name := range streams.Batched {
		s.stagings[name] = &staging{link: filepath.Join(s.streamDir(name), "batches")}
		s.stagings[name].remove()
	}
	sweepStagings()
	if err := s.startIfWhole(); err != nil {
		s.Close()
		return nil, fmt.Errorf("starting the embedded NATS in %s: %w", dir, err)
	}
	return s, nil
}

// ErrInUse means that another process has the store open.
var ErrInUse = errors.New("is in use by another nodgate")

// Exists reports whether a server has run in dir.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, server.JetStreamStoreDir))
	return err == nil
}

func (s *Server) accountDir() string {
	return filepath.Join(s.dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT)
}

func (s *Server) streamDir(name string) string { return filepath.Join(s.accountDir(), "streams", name) }

func (s *Server) start() (err error) {
	s.server, err = server.NewServer(&server.Options{
		ServerName: "nodgate", DontListen: true, NoSigs: true,
		JetStream: true, StoreDir: s.dir, SyncAlways: !s.unsynced,
		MaxPayload: 8 << 20,
		// The server would cut off a client that falls behind, and this process is its only one.
		MaxPending: 1 << 30, WriteDeadline: time.Minute,
	})
	if err != nil {
		return err
	}
	s.server.SetLogger(s.logger, false, false)
	s.server.Start()
	if err := s.Failure(); err != nil {
		return err
	}
	if !s.server.ReadyForConnections(time.Minute) {
		return errors.New("not ready after a minute")
	}
	return nil
}

// InProcessConn makes the server a [nats.InProcessConnProvider].
func (s *Server) InProcessConn() (net.Conn, error) { return s.server.InProcessConn() }

// Connect opens a connection within the process.
func (s *Server) Connect() (*nats.Conn, error) {
	return nats.Connect("", nats.InProcessServer(s), nats.MaxReconnects(-1))
}

func (s *Server) stop() {
	if s.server != nil {
		s.server.Shutdown()
		s.server.WaitForShutdown()
	}
}

// Close stops the server, and lets another process open the store.
func (s *Server) Close() {
	s.stop()
	for _, staging := range s.stagings {
		staging.remove()
	}
	s.marks.close()
	_ = s.lock.Unlock() // The lock goes with the process in any case.
}

// ForgetAcknowledged comes before streams are deleted on purpose.
func (s *Server) ForgetAcknowledged() error { return s.marks.clear() }

// SetAcknowledged says how far a stream has to reach from now on: to zero before it is replaced, and to its end after.
func (s *Server) SetAcknowledged(stream string, seq uint64) error { return s.marks.set(stream, seq) }

// RemoveRemains removes the files of a stream that has been deleted. The server does so in the
// background, and after a crash in the middle it would take them up into a new stream of that name.
func (s *Server) RemoveRemains(stream string) error {
	return errors.Join(os.RemoveAll(s.streamDir(stream)), os.RemoveAll(s.streamDir("."+stream)))
}

// Room returns the most that the server will store, and what is free on its disk.
func (s *Server) Room() (share, free int64, err error) {
	config := s.server.JetStreamConfig()
	if config == nil {
		return 0, 0, log.ErrUnavailable
	}
	free, err = DiskFree(config.StoreDir)
	return config.MaxStore, free, err
}

// Failure returns why the server can write no more, or nil. NATS never recovers from a failed
// write, and can go on serving from memory what did not reach the disk. Only a new Server is sound.
func (s *Server) Failure() error {
	if cause := s.logger.failure.Load(); cause != nil {
		return fmt.Errorf("%w: %s", log.ErrUnavailable, *cause)
	}
	return nil
}

// probeBytes is about what a start and the first few writes need.
const probeBytes = 4 << 20

// DiskWorks reports whether the store's disk takes a write now.
func (s *Server) DiskWorks() bool {
	file, err := os.Create(filepath.Join(s.accountDir(), "probe"))
	if err != nil {
		return false
	}
	noise := make([]byte, probeBytes)
	_, _ = rand.Read(noise) // It never fails. A file system could compress zeros away.
	_, err = file.Write(noise)
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(file.Name())) == nil
}

// serverLog passes on what the server has to complain about. It is also the only place where the server says that it cannot write.
type serverLog struct {
	logger  *slog.Logger
	failure atomic.Pointer[string]
}

// failurePhrases are how the server's log tells of a stream, or all of JetStream, that it has given up on.
var failurePhrases = []string{"critical write error", "will be disabled", "disabling jetstream"}

func (l *serverLog) Noticef(string, ...any) {}
func (l *serverLog) Debugf(string, ...any)  {}
func (l *serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, v ...any)  { l.logger.Warn(l.inspect(format, v)) }
func (l *serverLog) Errorf(format string, v ...any) { l.logger.Error(l.inspect(format, v)) }

func (l *serverLog) Fatalf(format string, v ...any) {
	l.Errorf(format, v...)
	l.failure.CompareAndSwap(nil, new(fmt.Sprintf(format, v...)))
}

func (l *serverLog) inspect(format string, v []any) string {
	message := fmt.Sprintf(format, v...)
	for _, phrase := range failurePhrases {
		if strings.Contains(strings.ToLower(message), phrase) {
			l.failure.CompareAndSwap(nil, &message)
		}
	}
	return message
}
