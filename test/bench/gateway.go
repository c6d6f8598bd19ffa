package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

// configuration changes no default but wait, so that a call returns as soon as it is stored.
const configuration = `
listen: %s
issuers:
  - {issuer: "urn:nodgate:local", audiences: [nodgate], public_key: issuer.pub, approver_clients: [nodgate-cli]}
backends:
  sink: {http: {base_url: "%s", idempotent: true}}
%s
rate_limits:
  payments: {calls: 1000000, per: 1m}
tools:
  refund: &refund
    backend: sink
    request: POST /refunds
    input: &input {type: object, required: [reference], properties: {reference: {type: string}, note: {type: string}}}
    roles: [Ask]
    wait: 0s
    approval: {roles: [Approve]}
  held_refund: {<<: *refund, wait: 10m}
  pay:
    <<: *refund
    request: POST /payments
    input: {type: object, required: [reference, amount], properties: {reference: {type: string}, amount: {type: integer}, note: {type: string}}}
    preview: {request: "GET /invoices/{reference}", fields: [done]}
    budgets: [{max: 1000000000000, sum: args.amount, per: 24h, by: tenant}]
    unique: {key: args.reference, for: 2160h}
    rate_limit: payments
  ungated_refund:
    backend: sink
    request: POST /refunds
    input: *input
    roles: [Ask]
    approval: none
  get_refund:
    backend: sink
    request: GET /refunds/{reference}
    input: {type: object, required: [reference], properties: {reference: {type: string}}}
    roles: [Ask]
    approval: none
`

// A gateway is the binary under test, on a data directory of its own.
type gateway struct {
	dir, url string
	binary   string
	sink     *sink
	issuer   *identity.Local
	process  *exec.Cmd
	// ask begins each of its flows.
	ask flow
}

// newGateway writes a configuration, with more backends if given, and starts the binary.
func (b *bench) newGateway(parent, backends string) (*gateway, error) {
	dir, err := os.MkdirTemp(parent, "gateway")
	if err != nil {
		return nil, err
	}
	issuer, err := identity.CreateLocal(filepath.Join(dir, "issuer.key"), filepath.Join(dir, "issuer.pub"))
	if err != nil {
		return nil, err
	}
	g, err := b.configure(dir, issuer, backends)
	if err == nil {
		_, err = output(b.ctx, dir, g.binary, "check")
	}
	if err == nil {
		_, err = g.start(b.ctx)
	}
	return g, err
}

// configure points a directory's configuration at this run's backend and a free port.
func (b *bench) configure(dir string, issuer *identity.Local, backends string) (*gateway, error) {
	// Outgoing connections take their ports on 127.0.0.1, and could take this one before the gateway does.
	free, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		return nil, err
	}
	return &gateway{dir: dir, url: "http://" + free.Addr().String(), binary: b.binary, sink: b.sink, issuer: issuer, ask: ask}, errors.Join(free.Close(),
		os.WriteFile(filepath.Join(dir, "nodgate.yaml"), fmt.Appendf(nil, configuration, free.Addr(), b.sink.url, backends), 0o600))
}

// start returns how long the gateway took to be ready.
func (g *gateway) start(ctx context.Context) (time.Duration, error) {
	g.process = exec.CommandContext(ctx, g.binary, "serve", "-c", filepath.Join(g.dir, "nodgate.yaml"), "--log-level", "warn")
	g.process.Stderr = os.Stderr
	started := time.Now()
	if err := g.process.Start(); err != nil {
		return 0, err
	}
	for ; time.Since(started) < 2*time.Minute && ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		if _, err := (user{url: g.url}).send(http.MethodGet, "/readyz", nil, nil); err == nil {
			return time.Since(started), nil
		}
	}
	return 0, errors.New("the gateway did not become ready")
}

func (g *gateway) stop() error {
	transport.CloseIdleConnections()
	return errors.Join(g.process.Process.Signal(os.Interrupt), g.process.Wait())
}

func (g *gateway) remove() {
	_ = g.stop() // It may have been stopped already.
	_ = os.RemoveAll(g.dir)
}

// peakMiB is the most memory that the process has held.
func (g *gateway) peakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.process.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	return kib / 1024, err
}

func (g *gateway) agent(subject string) user {
	return g.user(intent.Principal{Subject: subject, Kind: intent.Agent, Client: identity.LocalAgentClient, Roles: []string{"Ask"}})
}

func (g *gateway) approver() user {
	return g.user(intent.Principal{
		Subject: "approver", Kind: intent.Person, Client: identity.LocalApproverClient, Roles: []string{"Approve", intent.RoleAudit, intent.RoleAdmin},
	})
}

func (g *gateway) user(p intent.Principal) user {
	token, err := g.issuer.Mint(p, 12*time.Hour)
	if err != nil {
		panic(err)
	}
	return user{url: g.url, authorization: "Bearer " + token}
}
