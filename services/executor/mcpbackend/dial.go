package mcpbackend

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"path"
	"sync/atomic"
	"time"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	// handshakeRevision is the last one that starts with initialize.
	handshakeRevision = "2025-11-25"
	// probeTimeout is how long a server has for a greeting that it may well ignore.
	probeTimeout = 3 * time.Second
)

// A greeting is one way to begin a session.
type greeting struct {
	// revision is empty for the newest.
	revision string
	// sse is set for the transport of revision 2024-11-05.
	sse bool
	// within is zero for all the time that is left.
	within time.Duration
}

// A dialer finds out how an upstream wants to be greeted, and remembers that for as long as it works.
type dialer struct {
	server endpoint.MCPBackend
	known  atomic.Pointer[greeting]
}

func (d *dialer) greetings() []greeting {
	newest, handshake, sse := greeting{}, greeting{revision: handshakeRevision}, greeting{revision: handshakeRevision, sse: true}
	probe := func(g greeting) greeting {
		g.within = min(probeTimeout, d.server.Timeout/3)
		if d.server.Interactive {
			g.within = d.server.Timeout / 2 // Only the newest revision says which call a request for input belongs to.
		}
		return g
	}
	address, _ := url.Parse(d.server.URL) // The configuration has checked it.
	switch known := d.known.Load(); {
	case known != nil:
		return []greeting{*known}
	case d.server.URL == "" && d.server.Interactive:
		return []greeting{probe(newest), handshake}
	case d.server.URL == "":
		return []greeting{handshake, newest} // Many programs ignore, or die of, a first message other than initialize.
	case path.Base(address.Path) == "sse":
		return []greeting{probe(sse), handshake, newest, sse}
	}
	return []greeting{probe(newest), handshake, newest, sse}
}

// connect calls toolsChanged whenever the upstream says that they have.
func (d *dialer) connect(ctx context.Context, l *lease, toolsChanged func()) (*session, error) {
	var first error
	for _, g := range d.greetings() {
		s, err := d.greet(ctx, g, l, toolsChanged)
		if err == nil {
			if g.within = 0; s.InitializeResult().ProtocolVersion <= handshakeRevision {
				g.revision = handshakeRevision
			}
			d.known.Store(&g)
			return s, nil
		}
		if g.within > 0 && ctx.Err() == nil {
			continue // What follows a probe says more.
		}
		// A program that fails without a word would do so again.
		if first = cmp.Or(first, err); ctx.Err() != nil || d.server.URL == "" && rpcError(err) == nil {
			break
		}
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		d.known.Store(nil)
	}
	return nil, first
}

func (d *dialer) greet(ctx context.Context, g greeting, l *lease, toolsChanged func()) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(g.within, d.server.Timeout))
	defer cancel()
	if d.server.URL == "" {
		child := &command{server: d.server}
		child.server.Dir = cmp.Or(l.owner.project, d.server.Dir)
		s, err := open(ctx, child, g.revision, l.owner.project, toolsChanged)
		if err != nil {
			return nil, startError{err, child}
		}
		return s, nil
	}
	web := newRoundTripper(d.server, g.sse, l.bearer.Load)
	s, err := open(ctx, web.transport(), g.revision, "", toolsChanged)
	if err == nil {
		web.revision.Store(&s.InitializeResult().ProtocolVersion)
	}
	return s, err
}

// A startError leaves out what the program wrote, which can hold secrets that it found by itself, or an earlier call's data.
type startError struct {
	cause error
	child *command
}

func (e startError) Error() string {
	return e.cause.Error() + "; run the command by hand to see what it says"
}
func (e startError) Unwrap() error { return e.cause }
