package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/embedded"
)

type configFlag struct {
	Config string `short:"c" env:"NODGATE_CONFIG" default:"nodgate.yaml" placeholder:"FILE" help:"The configuration file."`
}

func (c configFlag) ProvideConfig() (*config.Config, error) { return policy.Load(c.Config) }

// processFlags say what a gateway process runs.
type processFlags struct {
	configFlag
	Services []string `placeholder:"NAME" help:"Some of mcp, approver, executor and audit; all by default. A subset needs an external NATS."`
}

func (c processFlags) services() (services []gateway.Service) {
	for _, name := range c.Services {
		services = append(services, gateway.Service(strings.ToLower(strings.TrimSpace(name))))
	}
	return services
}

// likeServed makes a look at a personal gateway's file see the variables that it is served with.
// If no file is named and there is none here, that gateway's is the one meant.
func (c *configFlag) likeServed() error {
	dir := filepath.Dir(c.Config)
	if _, err := os.Stat(c.Config); err != nil && c.Config == personal.ConfigFile {
		dir = ""
	}
	if home, err := personal.Locate(dir); err == nil && home.Exists() && filepath.Base(c.Config) == personal.ConfigFile {
		c.Config = home.Path(personal.ConfigFile)
		return home.LoadVariables()
	}
	return nil
}

type checkCmd struct{ processFlags }

func (c *checkCmd) Run(con *console) error {
	if err := c.likeServed(); err != nil {
		return err
	}
	cfg, err := policy.Load(c.Config)
	if err != nil {
		return err
	}
	if err := gateway.Check(cfg, c.services()); err != nil {
		return err
	}
	gated := 0
	for _, tool := range cfg.Tools {
		if tool.Approval != nil {
			gated++
		}
	}
	con.say("%s is valid: %s, %s, %s (%d gated).", c.Config, english.Plural(len(cfg.Issuers), "issuer", ""),
		english.Plural(len(cfg.Backends), "backend", ""), english.Plural(len(cfg.Tools), "tool", ""), gated)
	for _, backend := range cfg.Backends {
		if backend.MCP != nil {
			con.note("The tools of MCP servers are known once it runs; nodgate tools lists them.")
			break
		}
	}
	return nil
}

type serveCmd struct {
	processFlags
	LogLevel slog.Level `default:"info" placeholder:"LEVEL" help:"One of debug, info, warn and error."`
	// These are nil but for a personal gateway. started is called once it listens, and after a reload.
	started func(*gateway.Gateway)
	// address says where to listen, and adapt changes the configuration after it is read.
	address func(listen string) string
	adapt   func(*config.Config)
}

// After a signal to stop, calls have drainWithin to finish, and the process ends by stopWithin whatever happens.
const (
	drainWithin = 20 * time.Second
	stopWithin  = 28 * time.Second
)

func (c *serveCmd) Run(ctx context.Context, con *console) error {
	ended := make(chan error, 1)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() { ended <- c.serve(ctx, stop, con) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(stopWithin):
		return errors.New("gave up waiting for a clean stop; as after a crash, nothing acknowledged is lost")
	}
}

// serve runs the gateway until ctx ends, and calls stop if it fails before that.
func (c *serveCmd) serve(ctx context.Context, stop func(), con *console) error {
	// Caught from the first, since a hang-up during the start would end the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	cfg, err := policy.Load(c.Config)
	if err != nil {
		return err
	}
	log := con.logger(c.LogLevel)
	if slices.ContainsFunc(cfg.Issuers, endpoint.Issuer.Brokers) {
		// The OAuth library logs there, with a warning for each bad request that anybody sends.
		slog.SetDefault(con.logger(slog.LevelError))
	}
	opts := gateway.Options{Services: c.services(), Log: log, Version: version()}
	if c.address != nil {
		opts.Addresses.Listen = c.address(cfg.Listen)
	}
	if c.adapt != nil {
		c.adapt(cfg)
	}
	for start := gateway.Start; ; start = reopen {
		gate, err := start(ctx, cfg, opts)
		if err != nil {
			return err
		}
		log.Info("listening", "url", gate.URL(), "listen", cfg.Listen, "version", version())
		if c.started != nil {
			c.started(gate)
		}
		if err = c.attend(ctx, gate, hangups, log); !errors.Is(err, gateway.ErrStoreRecovered) {
			stop()
			return errors.Join(err, shutDown(gate, drainWithin, log))
		}
		log.Warn("the disk takes writes again, so the gateway starts afresh on its store")
		// What is in flight cannot be recorded, so waiting for it would gain nothing.
		if err := shutDown(gate, time.Second, log); err != nil {
			return err
		}
		cfg, opts.Addresses = gate.Config(), gate.Addresses()
	}
}

// reopen waits for a command, such as a backup, that took the store in the moment when the gateway had closed it.
func reopen(ctx context.Context, cfg *config.Config, opts gateway.Options) (*gateway.Gateway, error) {
	for {
		gate, err := gateway.Start(ctx, cfg, opts)
		if !errors.Is(err, embedded.ErrInUse) {
			return gate, err
		}
		if opts.Log.Warn("waiting for another nodgate to close the store"); !pace.Sleep(ctx, time.Second) {
			return nil, err
		}
	}
}

// attend reloads at each hang-up, until ctx ends or the gateway fails.
func (c *serveCmd) attend(ctx context.Context, gate *gateway.Gateway, hangups <-chan os.Signal, log *slog.Logger) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	go boundHeap(serving)
	for {
		select {
		case <-hangups:
			if c.adapt != nil {
				log.Warn("this gateway reads its file only when it starts; run nodgate down")
			} else if gate.ReloadFile(c.Config); c.started != nil {
				c.started(gate)
			}
		case <-ctx.Done():
			log.Info("stopping once the calls in flight have finished; a second signal stops at once")
			return nil
		case err := <-gate.Failed():
			return err
		}
	}
}

func shutDown(gate *gateway.Gateway, within time.Duration, log *slog.Logger) error {
	ctx, cancel := context.WithTimeout(context.Background(), within)
	defer cancel()
	err := gate.Shutdown(ctx)
	if errors.Is(err, gateway.ErrCutOff) {
		log.Warn("stopped", "note", err)
		return nil
	}
	return err
}

// logger writes text for a person, and JSON for anything else.
func (c *console) logger(level slog.Level) *slog.Logger {
	opts := &slog.HandlerOptions{Level: level}
	if c.errTerminal {
		return slog.New(slog.NewTextHandler(c.err, opts))
	}
	return slog.New(slog.NewJSONHandler(c.err, opts))
}
