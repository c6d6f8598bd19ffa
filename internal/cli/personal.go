package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/gateway"
)

// personalHome returns the personal gateway that a command is meant for: the one
// in dir, or else the usual one if it exists and no other address or token was given.
func personalHome(dir, given string) (personal.Home, bool) {
	home, err := personal.Locate(dir)
	return home, err == nil && (dir != "" || given == "" && home.Exists())
}

// orPersonal fills in the personal gateway's address and a fresh token, if the command is meant for it.
func (r remote) orPersonal(asAgent bool) (_ remote, err error) {
	home, ok := personalHome("", r.URL+r.Token)
	if !ok {
		return r, nil
	}
	if r.URL, r.Token, err = home.AgentOnDemand(context.Background()); err == nil && !asAgent {
		r.Token, err = home.ApproverToken()
	}
	return r, err
}

// onlyPersonal reports whether there is a personal gateway to ask, and no configuration here to read instead.
func (r remote) onlyPersonal() bool {
	_, ok := personalHome("", r.URL+r.Token+os.Getenv("NODGATE_CONFIG"))
	_, err := os.Stat(personal.ConfigFile)
	return ok && err != nil
}

type homed struct {
	Home string `placeholder:"DIR" help:"The personal gateway's directory; by default NODGATE_HOME, or nodgate in your configuration directory."`
}

type upCmd struct {
	homed
	Foreground bool `help:"Run it in this process, as a service manager wants."`
}

func (c *upCmd) Run(ctx context.Context, con *console) error {
	home, err := personal.Locate(c.Home)
	if err != nil {
		return err
	}
	if c.Foreground {
		return c.serve(ctx, con, home)
	}
	url, err := home.Up(ctx)
	if err == nil {
		con.say("The gateway is at %s, and logs to %s.", url, home.Path(personal.LogFile))
	}
	return err
}

func (*upCmd) serve(ctx context.Context, con *console, home personal.Home) error {
	announce, release, err := home.Claim(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, stop := context.WithCancel(ctx)
	started, announced := make(chan *gateway.Gateway), make(chan error, 1)
	go func() { announced <- keepAnnounced(ctx, started, announce); stop() }()
	serve := serveCmd{configured: configured{Config: home.Path(personal.ConfigFile)}, LogLevel: slog.LevelInfo}
	serve.started = func(gate *gateway.Gateway) {
		select {
		case started <- gate:
		case <-ctx.Done():
		}
	}
	err = serve.Run(ctx, con)
	stop()
	return cmp.Or(err, <-announced)
}

// keepAnnounced is the one writer of the gateway's address, however often that starts afresh on its store.
func keepAnnounced(ctx context.Context, started <-chan *gateway.Gateway, announce func(url string) error) error {
	var url string
	var ready <-chan struct{}
	for {
		select {
		case gate := <-started:
			url, ready = gate.URL(), gate.Ready()
		case <-ready:
			ready = nil
			if err := announce(url); err != nil {
				return fmt.Errorf("record the gateway's address: %w", err)
			}
		case <-ctx.Done():
			return announce("")
		}
	}
}

type downCmd struct{ homed }

func (c *downCmd) Run(ctx context.Context, con *console) error {
	home, err := personal.Locate(c.Home)
	if err != nil {
		return err
	}
	switch stopped, err := home.Down(ctx); {
	case err != nil:
		return err
	case stopped:
		con.say("The gateway has stopped. It starts again when a client or a command needs it.")
	default:
		con.say("The gateway is not running.")
	}
	return nil
}
