// Package gateway wires any subset of the services into one process.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/api/guard"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/policy/loader"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/store/roster"
	"github.com/nodgate/nodgate/services/approver/oauth"
	"github.com/nodgate/nodgate/services/executor"
)

// A Service is one of the parts that can run in a process of its own.
type Service string

// The services.
const (
	MCP      Service = "mcp"
	Approver Service = "approver"
	Executor Service = "executor"
	Audit    Service = "audit"
)

// Services lists them all.
var Services = []Service{MCP, Approver, Executor, Audit}

// Options are what a configuration file does not say.
type Options struct {
	// Services is nil for all of them.
	Services []Service
	Log      *slog.Logger
	Version  string
	// Addresses stand in for the configuration's, unless they are empty.
	Addresses Addresses
	// Connect is nil for [state.Connect]. The gateway closes what it returns.
	Connect func(*config.Config, *slog.Logger) (*store.Conn, error)
}

// Addresses are where a gateway listens, with the ports that the system chose.
type Addresses struct{ Listen, Metrics string }

// Addresses lets a gateway that takes this one's place be found where this one was.
func (g *Gateway) Addresses() Addresses { return g.addresses }

// A Gateway is a running process's services.
type Gateway struct {
	cfg       *config.Config
	opts      Options
	plan      *plan
	url       string
	addresses Addresses
	reloaded  atomic.Pointer[config.Config]

	state *state.State
	// relay is a connection apart from the store's, so that no flood of calls delays a write.
	relay *nats.Conn
	// link is relay with the keychain. Only the audit service has none.
	link     relay.Link
	notes    *notes.Notebook
	people   *roster.Roster
	views    views
	router   web.Router
	guard    *guard.Guard
	observer observer

	loader   *loader.Loader
	executor *executor.Executor
	broker   *oauth.Broker
	server   *http.Server
	ready    chan struct{}
	failed   chan error
	// draining ends when shutdown begins, closing when held requests are to be answered, and alive when calls are to be cut off.
	draining, closing, alive context.Context
	drain, close, abort      context.CancelFunc
	// cleanups run last to first.
	cleanups []func(context.Context)
	shutdown sync.Once
}

// A plan is what can be worked out from a configuration without starting anything.
type plan struct {
	services []Service
	policy   policy.Source
	verifier *identity.Verifier
	tls      *web.Certificate
	chat     []chatChannel
}

func (p *plan) runs(services ...Service) bool {
	return slices.ContainsFunc(services, func(s Service) bool { return slices.Contains(p.services, s) })
}

// Check reports everything that would stop these services from starting, short of the network and the disk.
func Check(cfg *config.Config, services []Service) error {
	_, err := prepare(cfg, services, slog.New(slog.DiscardHandler))
	return err
}

func prepare(cfg *config.Config, services []Service, log *slog.Logger) (*plan, error) {
	p := &plan{services: services}
	if len(services) == 0 {
		p.services = Services
	}
	for _, service := range p.services {
		if !slices.Contains(Services, service) {
			return nil, fmt.Errorf("there is no service %q; choose from %v", service, Services)
		}
	}
	if cfg.NATS == nil && slices.ContainsFunc(Services, func(s Service) bool { return !p.runs(s) }) {
		return nil, errors.New("no other process can reach the embedded NATS; run all four services, or set nats.url")
	}
	compiled, policyErr := p.compile(cfg)
	p.policy.Set(compiled)
	var verifierErr, tlsErr error
	p.verifier, verifierErr = identity.NewVerifier(cfg.Issuers, log)
	if cfg.TLS != nil {
		p.tls, tlsErr = web.LoadCertificate(cfg.TLS.Cert, cfg.TLS.Key)
	}
	return p, errors.Join(policyErr, p.planChat(cfg), cfg.Problem(verifierErr, "issuers"), cfg.Problem(tlsErr, "tls"))
}

// Start returns once the gateway is listening. ctx bounds only the start.
func Start(ctx context.Context, cfg *config.Config, opts Options) (*Gateway, error) {
	opts.Log, opts.Version = cmp.Or(opts.Log, slog.Default()), cmp.Or(opts.Version, "devel")
	if opts.Connect == nil {
		opts.Connect = state.Connect
	}
	p, err := prepare(cfg, opts.Services, opts.Log)
	if err != nil {
		return nil, err
	}
	g := &Gateway{cfg: cfg, opts: opts, plan: p, ready: make(chan struct{}), failed: make(chan error, 1)}
	g.draining, g.drain = context.WithCancel(context.Background())
	g.alive, g.abort = context.WithCancel(context.Background())
	g.closing, g.close = context.WithCancel(g.alive)
	if err := g.start(ctx); err != nil {
		return nil, errors.Join(err, g.Shutdown(ctx))
	}
	return g, nil
}

func (g *Gateway) start(ctx context.Context) error {
	for _, step := range []func(context.Context) error{g.trace, g.openState, g.openViews, g.observe, g.loadPolicy} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	listener, err := g.listen()
	if err != nil {
		return err
	}
	g.route()
	if err := g.startServices(ctx); err != nil {
		return errors.Join(err, listener.Close())
	}
	g.maintain()
	g.server = web.Serve(listener, g.guard.Mount(http.HandlerFunc(g.dispatch)), g.plan.tls, g.opts.Log, g.fail)
	go g.becomeReady()
	return nil
}

func (g *Gateway) becomeReady() {
	for _, step := range []<-chan struct{}{g.loader.Listed(), g.plan.verifier.Tried()} {
		select {
		case <-step:
		case <-g.draining.Done():
			return
		}
	}
	close(g.ready)
}

func (g *Gateway) onShutdown(cleanup func(context.Context)) { g.cleanups = append(g.cleanups, cleanup) }

// background runs work until shutdown reaches it.
func (g *Gateway) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	g.onShutdown(func(context.Context) { cancel(); running.Wait() })
}

// schedule runs a chore at intervals until shutdown reaches it, and logs its failures.
func (g *Gateway) schedule(interval time.Duration, name string, chore func(context.Context) error) {
	g.background(func(ctx context.Context) {
		pace.Every(ctx, interval, func(ctx context.Context) {
			if err := chore(ctx); err != nil && ctx.Err() == nil {
				g.opts.Log.Warn(name, "error", err)
			}
		})
	})
}

// URL is where clients reach the gateway.
func (g *Gateway) URL() string { return g.url }

// Ready is closed once every issuer, and each upstream's first listing, has been tried.
func (g *Gateway) Ready() <-chan struct{} { return g.ready }

// Failed yields the error that stopped the gateway from serving, if one does.
func (g *Gateway) Failed() <-chan error { return g.failed }

// fail reports the first error that stops the gateway from serving.
func (g *Gateway) fail(err error) {
	select {
	case g.failed <- err:
	default:
	}
}

// What a shutdown may take after it has cut calls off.
const (
	// answerGrace is for telling their clients so.
	answerGrace = 2 * time.Second
	// cleanupGrace is for auditing what has happened.
	cleanupGrace = 5 * time.Second
)

// ErrCutOff means that a shutdown did not wait for everything. Nothing acknowledged is lost.
var ErrCutOff = errors.New("calls or clients were still busy, and were cut off")

// Shutdown finishes the calls in flight, and answers held ones with how they stand.
// If ctx ends first it cuts them off, which loses nothing acknowledged.
func (g *Gateway) Shutdown(ctx context.Context) (err error) {
	g.shutdown.Do(func() {
		defer g.abort()
		defer context.AfterFunc(ctx, g.abort)()
		g.drain()
		if g.executor != nil {
			g.executor.Drain()
		}
		g.close()
		if g.server != nil {
			answering, cancel := outlast(ctx, answerGrace)
			defer cancel()
			if err = g.server.Shutdown(answering); err != nil {
				err = g.server.Close()
			}
		}
		if ctx.Err() != nil && g.server != nil && err == nil {
			err = ErrCutOff
		}
		cleaning, cancel := outlast(ctx, cleanupGrace)
		defer cancel()
		for _, cleanup := range slices.Backward(g.cleanups) {
			cleanup(cleaning)
		}
	})
	return err
}

// outlast returns a context that has the grace left once ctx has ended.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}
