//go:build unix

package cluster

import (
	"io"
	"net"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// A Proxy passes on TCP connections, which can be cut or left to hang. It cannot read them: they are TLS.
type Proxy struct {
	// Addresses stand in for the targets, in their order.
	Addresses []string

	mu      sync.Mutex
	open    map[net.Conn]struct{}
	flowing chan struct{}
}

// NewProxy listens for each target until the test ends.
func NewProxy(t testing.TB, targets ...string) *Proxy {
	p := &Proxy{open: map[net.Conn]struct{}{}, flowing: make(chan struct{})}
	p.Heal()
	t.Cleanup(func() { p.Cut(); p.Heal() })
	for _, target := range targets {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		rig.Must(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		p.Addresses = append(p.Addresses, listener.Addr().String())
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				go p.serve(client, target)
			}
		}()
	}
	return p
}

func (p *Proxy) serve(client net.Conn, target string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	p.mu.Lock()
	p.open[client] = struct{}{}
	p.mu.Unlock()
	go func() { _, _ = io.Copy(valve{p, client}, server); _ = client.Close() }()
	_, _ = io.Copy(valve{p, server}, client)
	_ = server.Close()
	p.mu.Lock()
	delete(p.open, client)
	p.mu.Unlock()
}

// A valve is a writer that waits while its proxy is stalled.
type valve struct {
	proxy *Proxy
	to    io.Writer
}

func (v valve) Write(data []byte) (int, error) {
	v.proxy.mu.Lock()
	flowing := v.proxy.flowing
	v.proxy.mu.Unlock()
	<-flowing
	return v.to.Write(data)
}

// Cut closes the connections that are open. New ones are accepted.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for conn := range p.open {
		_ = conn.Close()
	}
}

// Stall holds all bytes, on old connections and new, until Heal. Those held then arrive late.
func (p *Proxy) Stall() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.flowing:
		p.flowing = make(chan struct{})
	default:
	}
}

// Heal ends a stall.
func (p *Proxy) Heal() {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case <-p.flowing:
	default:
		close(p.flowing)
	}
}
