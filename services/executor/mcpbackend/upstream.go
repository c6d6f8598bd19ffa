// Package mcpbackend keeps sessions with an MCP server, and calls its tools.
package mcpbackend

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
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

// An Upstream is one MCP server, with a session for each caller and one of the gateway's own.
// Only the gateway's listings are reported, so nothing that a caller does in its session changes what others see.
type Upstream struct {
	server     endpoint.MCPBackend
	dialer     dialer
	log        *slog.Logger
	report     func(context.Context, catalog.Listing)
	maxPayload func() int64

	alive   context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	// calls is held for reading by each call under way.
	calls sync.RWMutex
	// hanging is set while the gateway's last attempt to start a session ran out of time.
	hanging atomic.Bool
	// places has room for each caller's session that may be open, and ownPlace for the gateway's.
	places, ownPlace chan struct{}

	mu     sync.Mutex
	leases map[owner]*lease
	// held has the leases that have just served a preview, retired or not.
	held map[owner]*lease
	// lastInLine is the placed of the newest caller's lease.
	lastInLine chan struct{}
}

// Start connects in the background. report gets each listing, or why there is none.
// maxPayload returns the size of the largest message that NATS takes.
func Start(server endpoint.MCPBackend, log *slog.Logger, maxPayload func() int64, report func(context.Context, catalog.Listing)) *Upstream {
	u := &Upstream{
		server: server, dialer: dialer{server: server}, log: log, report: report, maxPayload: maxPayload,
		places: make(chan struct{}, server.SessionLimit()), ownPlace: make(chan struct{}, 1), leases: map[owner]*lease{}, held: map[owner]*lease{},
	}
	u.alive, u.stop = context.WithCancel(context.Background())
	if server.AsCaller == nil { // Otherwise the gateway has no credential, and Offered takes the place of its listings.
		u.running.Go(u.supervise)
	}
	return u
}

// Offered lists the tools in the caller's session. Unless anew is set, it returns nil if it has done so lately.
func (u *Upstream) Offered(ctx context.Context, caller intent.Principal, anew bool) (listing *catalog.Listing, err error) {
	err = errDown
	u.use(ctx, caller, func(l *lease) (again bool) {
		if at := l.reported.Load(); !anew && at != nil && time.Since(*at) < relistEvery {
			err = nil
			return false
		}
		var tools catalog.Tools
		if tools, err = l.session.listTools(ctx); err == nil {
			l.reported.Store(new(time.Now()))
			listing = &catalog.Listing{Tools: tools, Introduction: l.session.introduction(), Partial: true}
		}
		return u.lostListing(l, err)
	})
	return listing, err
}

// Close lets the calls under way finish, and ends every session.
func (u *Upstream) Close() {
	u.calls.Lock() // It stays locked, which turns later calls away.
	u.stop()
	u.running.Wait()
}

// supervise opens the gateway's session again whenever it ends.
func (u *Upstream) supervise() {
	for failures := 0; ; failures++ {
		l := u.enter(gateway, nil)
		u.leave(l)
		if <-l.ended; u.alive.Err() != nil {
			return
		}
		if time.Since(l.began) > u.server.Timeout+lastRestart {
			failures = 0
		}
		pause := pace.Backoff{First: firstRestart, Longest: lastRestart}.After(failures)
		if l.problem != "" {
			u.log.Warn("upstream: "+l.problem, "error", l.err, "retry_in", pause)
		}
		if !pace.Sleep(u.alive, pause) {
			return
		}
	}
}

// run waits for a place, and holds it until the lease's session has closed.
func (u *Upstream) run(ctx context.Context, l *lease) {
	defer close(l.ended)
	defer u.retire(l)
	places := u.places
	if l.owner == gateway {
		places = u.ownPlace
	}
	if !l.takePlace(ctx, places) {
		return
	}
	defer func() { <-places }()
	starting, cancel := context.WithTimeout(ctx, u.server.Timeout)
	defer cancel()
	s, err := u.dialer.connect(starting, l, func() { l.reported.Store(nil); l.doubt(); u.doubt() })
	problem := "it could not be started or reached"
	if l.owner == gateway {
		u.hanging.Store(err != nil && errors.Is(starting.Err(), context.DeadlineExceeded))
	}
	if err == nil {
		defer s.close()
		problem, err = u.attend(ctx, l, s)
	}
	if ctx.Err() == nil && err != nil {
		u.fail(l, problem, err)
	}
}

func (u *Upstream) fail(l *lease, problem string, err error) {
	l.problem, l.err = problem, err
	u.retire(l)
	switch {
	case l.owner == gateway:
		u.report(u.alive, catalog.Listing{Problem: problem})
	case l.session == nil && u.server.URL == "":
		u.log.Warn("upstream: for a caller, "+problem+"; if the program can run only once, set mcp.shared", "error", err)
	default:
		u.log.Warn("upstream: for a caller, "+problem, "error", err)
	}
}

// attend lists a session's tools whenever they are in doubt, and says how the session ended.
func (u *Upstream) attend(ctx context.Context, l *lease, s *session) (problem string, err error) {
	var relist <-chan time.Time
	for {
		listing, cancel := context.WithTimeout(ctx, u.server.Timeout)
		tools, err := s.listTools(listing)
		cancel()
		// A caller's token can expire between calls. The session keeps its state, and the next call brings another.
		failed, _ := errors.AsType[listError](err)
		expired := l.session != nil && l.owner.account != "" && failed.exchange != nil && failed.status.Load() == http.StatusUnauthorized
		if err != nil && !expired {
			return "it did not list its tools", err
		}
		if l.session == nil {
			l.session = s
			close(l.ready)
		}
		if l.owner == gateway {
			u.report(ctx, catalog.Listing{Tools: tools, Introduction: s.introduction()})
			relist = time.After(relistEvery)
		}
		select {
		case <-l.doubted:
			time.Sleep(relistPause)
		case <-relist:
		case <-s.ended:
			return "it stopped", errors.New("the connection ended")
		case <-ctx.Done():
			return "", nil
		}
	}
}
