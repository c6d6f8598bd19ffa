// Package rig starts real gateways on loopback, with a provider and a backend
// to go with them, and talks to them only as users do.
package rig

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/internal/store"
)

// Patience bounds every wait. It is long so that a loaded machine fails no test.
const Patience = pacetest.Patience

// The tenants that the rig's provider serves. Tokens are Tenant's unless they say otherwise.
const (
	Tenant      = "11111111-1111-1111-1111-111111111111"
	OtherTenant = "22222222-2222-2222-2222-222222222222"
)

// Shop is a configuration for tests that need nothing special. The backend
// "once" must never be called twice for an intent; "again" honours idempotency keys.
const Shop = `
backends:
  once: {http: {base_url: "{{backend}}"}}
  again: {http: {base_url: "{{backend}}", idempotent: true}}
tools:
  get_order:
    backend: once
    request: GET /orders/{order_id}
    input: &order {type: object, required: [order_id], properties: {order_id: {type: string}}}
    roles: [Read]
    approval: none
  cancel_order:
    backend: again
    request: POST /orders/{order_id}/cancel
    input: *order
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve]}
  send_payment:
    backend: once
    request: POST /payments
    input: {type: object, required: [amount_cents], properties: {amount_cents: {type: integer}, memo: {type: string}}}
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve]}
`

// A Rig is one deployment: a configuration, a data directory, and the nodes that run on them.
type Rig struct {
	T        testing.TB
	Dir      string
	Provider *identitytest.Provider
	Backend  *Backend
	// YAML is the configuration without listen, data_dir, nats and issuers.
	// In it, {{backend}} stands for the backend's URL.
	YAML string
	// Tenants, if set, replaces the issuer's list of them.
	Tenants string
	// Issuers, if set, replaces the list of issuers. In it, {{provider}} stands for the URL of Provider.
	Issuers string
	// NATSURL is empty for the embedded server.
	NATSURL string
	// OpenStore is the Connect of [gateway.Options].
	OpenStore func(*config.Config, *slog.Logger) (*store.Conn, error)
	// Node is the first one that New started.
	*Node

	// Tenant is that of the rig's tokens.
	Tenant string

	logs   Buffer
	scenes scenes
}

// New starts all services on embedded NATS.
func New(t testing.TB, yaml string) *Rig {
	r := Prepare(t, yaml)
	r.Node = r.Start()
	return r
}

// Prepare returns a rig on which nothing runs yet.
func Prepare(t testing.TB, yaml string) *Rig {
	r := &Rig{T: t, Dir: t.TempDir(), Provider: identitytest.New(t), Backend: NewBackend(t), YAML: yaml, Tenant: Tenant}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("gateway logs:\n%s", r.Logs())
		}
	})
	return r
}

// StartNATS starts a server for the nodes to share, which syncs every write.
func (r *Rig) StartNATS() *server.Server {
	r.T.Helper()
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: filepath.Join(r.Dir, "nats"), SyncAlways: true,
	})
	Must(r.T, err)
	s.Start()
	r.T.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(Patience) {
		r.T.Fatal("NATS did not start")
	}
	r.NATSURL = s.ClientURL()
	return s
}

// ConfigFile writes the rig's configuration as it stands, and returns its path.
func (r *Rig) ConfigFile() string {
	r.T.Helper()
	text := "listen: 127.0.0.1:0\ndata_dir: ./data\n"
	if r.NATSURL != "" {
		text += "nats: {url: \"" + r.NATSURL + "\"}\n"
	}
	own := "  - {issuer: \"" + r.Provider.URL + "\", audiences: [\"" + identitytest.Audience + "\"], tenants: [" +
		cmp.Or(r.Tenants, Tenant+", "+OtherTenant+sceneTenants()) + "], approver_clients: [" + identitytest.ApproverClient + "]}"
	text += "issuers:\n" + cmp.Or(strings.ReplaceAll(r.Issuers, "{{provider}}", r.Provider.URL), own) + "\n"
	path := filepath.Join(r.Dir, "nodgate.yaml")
	Must(r.T, os.WriteFile(path, []byte(text+strings.ReplaceAll(r.YAML, "{{backend}}", r.Backend.URL)), 0o600))
	return path
}

// Start runs the services, or all of them, in this process.
func (r *Rig) Start(services ...gateway.Service) *Node {
	r.T.Helper()
	node, err := r.TryStart(services...)
	Must(r.T, err)
	return node
}

// TryStart is Start for tests that expect it to fail.
func (r *Rig) TryStart(services ...gateway.Service) (*Node, error) {
	cfg, err := config.Load(r.ConfigFile())
	if err != nil {
		return nil, err
	}
	log := slog.New(slog.NewTextHandler(&r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	g, err := gateway.Start(r.T.Context(), cfg, gateway.Options{Services: services, Log: log, Connect: r.OpenStore})
	if err != nil {
		return nil, err
	}
	node := r.At(g.URL())
	node.Gateway = g
	r.T.Cleanup(func() {
		// Whatever a test left hanging is cut off.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = g.Shutdown(ctx)
	})
	select {
	case <-g.Ready():
		return node, nil
	case err := <-g.Failed():
		return nil, err
	}
}

// Restart stops the rig's first node gracefully and starts another in its place.
func (r *Rig) Restart() {
	r.T.Helper()
	r.Stop()
	r.Node = r.Start()
}

// Logs returns what the rig's nodes have logged.
func (r *Rig) Logs() string { return r.logs.String() }

// A Node is one running gateway.
type Node struct {
	URL string
	// Gateway is nil for one that runs in another process.
	Gateway *gateway.Gateway
	rig     *Rig
}

// At returns the node that listens at url.
func (r *Rig) At(url string) *Node { return &Node{URL: url, rig: r} }

// Stop shuts the node down gracefully.
func (n *Node) Stop() {
	n.rig.T.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	Must(n.rig.T, n.Gateway.Shutdown(ctx))
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A Buffer collects output from any goroutine.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
