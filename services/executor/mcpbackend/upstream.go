// Package mcpbackend keeps a connection to an MCP server, and calls its tools.
package mcpbackend

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/pace"
)

const (
	firstRestart = 200 * time.Millisecond
	lastRestart  = 30 * time.Second
	// relistEvery finds the changes that an upstream does not announce, and an upstream that hangs.
	relistEvery = 30 * time.Second
	// relistPause keeps an upstream that announces changes without end from being listed without end.
	relistPause = 100 * time.Millisecond
)

// An Upstream is one MCP server, which is started again whenever it fails.
type Upstream struct {
	server endpoint.MCPBackend
	log    *slog.Logger
	report func(ctx context.Context, tools catalog.Tools, problem string)

	// doubted asks for a new listing.
	doubted chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
	// calls is held for reading by each call under way.
	calls sync.RWMutex

	mu sync.Mutex
	// session is nil while the upstream is down. hashes are those of its latest listing.
	session *session
	hashes  map[string]string
	// settled is closed once the current attempt to connect has ended, either way.
	settled chan struct{}
}

// Start connects in the background. report gets each listing, or why there is none.
func Start(server endpoint.MCPBackend, log *slog.Logger, report func(ctx context.Context, tools catalog.Tools, problem string)) *Upstream {
	ctx, stop := context.WithCancel(context.Background())
	u := &Upstream{
		server: server, log: log, report: report,
		doubted: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}), settled: make(chan struct{}),
	}
	go u.supervise(ctx)
	return u
}

// Close lets the calls under way finish, and ends the connection.
func (u *Upstream) Close() {
	u.calls.Lock()
	defer u.calls.Unlock()
	u.stop()
	<-u.stopped
}

func (u *Upstream) supervise(ctx context.Context) {
	defer close(u.stopped)
	for failures := 0; ; failures++ {
		began := time.Now()
		problem, err := u.attend(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > u.server.Timeout+lastRestart {
			failures = 0
		}
		pause := pace.Backoff{First: firstRestart, Longest: lastRestart}.After(failures)
		u.log.Warn("upstream: "+problem, "error", err, "retry_in", pause)
		u.report(ctx, nil, problem)
		if !pace.Sleep(ctx, pause) {
			return
		}
		u.mu.Lock()
		u.settled = make(chan struct{})
		u.mu.Unlock()
	}
}

// attend sees one session through, and says how it ended.
func (u *Upstream) attend(ctx context.Context) (problem string, err error) {
	starting, cancel := context.WithTimeout(ctx, u.server.Timeout)
	defer cancel()
	s, err := connect(starting, u.server, u.doubt)
	if err != nil {
		u.set(nil, nil)
		return "it could not be started or reached", err
	}
	defer s.close()
	defer u.set(nil, nil)
	for {
		listing, cancel := context.WithTimeout(ctx, u.server.Timeout)
		tools, err := s.listTools(listing)
		if cancel(); err != nil {
			return "it did not list its tools", err
		}
		u.set(s, tools)
		u.report(ctx, tools, "")
		select {
		case <-u.doubted:
			time.Sleep(relistPause)
		case <-time.After(relistEvery):
		case <-s.ended:
			return "it stopped", errors.New("the connection ended")
		case <-ctx.Done():
			return "", nil
		}
	}
}

func (u *Upstream) doubt() {
	select {
	case u.doubted <- struct{}{}:
	default:
	}
}

func (u *Upstream) set(s *session, tools catalog.Tools) {
	hashes := make(map[string]string, len(tools))
	for name, definition := range tools {
		hashes[name] = catalog.Hash(definition)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.session, u.hashes = s, hashes
	select {
	case <-u.settled:
	default:
		close(u.settled)
	}
}

// current waits for an upstream that is starting. It returns nil for one that is down.
func (u *Upstream) current(ctx context.Context) (*session, map[string]string) {
	u.mu.Lock()
	settled := u.settled
	u.mu.Unlock()
	select {
	case <-settled:
	case <-ctx.Done():
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.session, u.hashes
}
