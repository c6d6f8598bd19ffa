package relay

import (
	"context"
	"sync"
)

// Local returns the link for services that share a process with the embedded server, where no other can answer.
// Its requests are encoded like any, so they mean the same, but skip NATS and need no seal.
func (l Link) Local() Link {
	l.local = &local{servers: map[string]*localServer{}}
	return l
}

type local struct {
	mu      sync.RWMutex
	servers map[string]*localServer
}

type localServer struct {
	handle   handler
	underWay sync.WaitGroup
}

func (l *local) ask(ctx context.Context, subject string, request []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var reply []byte
	answered := make(chan error, 1)
	l.mu.RLock()
	server := l.servers[subject]
	if server != nil {
		server.underWay.Go(func() {
			var err error
			reply, err = server.handle(request)
			answered <- err
		})
	}
	l.mu.RUnlock()
	if server == nil {
		return nil, ErrNotSent
	}
	select {
	case err := <-answered:
		return reply, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *local) serve(subject string, handle handler) (stop func()) {
	server := &localServer{handle: handle}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.servers[subject] = server
	return func() {
		l.mu.Lock()
		delete(l.servers, subject)
		l.mu.Unlock()
		server.underWay.Wait()
	}
}
