package relay

import (
	"context"
	"sync"
)

// Local returns the link for services that share a process with the embedded server, where no other can answer.
// Its requests and replies are handed over as they are, so neither side may change what the other has sent.
func (l Link) Local() Link {
	l.local = &local{servers: map[string]any{}}
	return l
}

type local struct {
	mu sync.RWMutex
	// servers holds each route's localServer, whose type depends on the route.
	servers map[string]any
}

type localServer[Request, Reply any] struct {
	handle   func(Request) Reply
	underWay sync.WaitGroup
}

func (r Route[Request, Reply]) askLocally(ctx context.Context, l *local, request Request) (none Reply, err error) {
	if err := ctx.Err(); err != nil {
		return none, err
	}
	answered := make(chan Reply, 1)
	l.mu.RLock()
	server, served := l.servers[string(r)].(*localServer[Request, Reply])
	if served {
		server.underWay.Go(func() { answered <- server.handle(request) })
	}
	l.mu.RUnlock()
	if !served {
		return none, ErrNotSent
	}
	select {
	case reply := <-answered:
		return reply, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (r Route[Request, Reply]) serveLocally(l *local, handle func(Request) Reply) (stop func()) {
	server := &localServer[Request, Reply]{handle: handle}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.servers[string(r)] = server
	return func() {
		l.mu.Lock()
		delete(l.servers, string(r))
		l.mu.Unlock()
		server.underWay.Wait()
	}
}
