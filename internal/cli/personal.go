package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
)

// personalHome returns the personal gateway that a command is meant for: the one
// in dir, or else the usual one if it exists and no other address or token was given.
func personalHome(dir, given string) (personal.Home, bool) {
	home, err := personal.Locate(dir)
	return home, err == nil && (dir != "" || given == "" && home.Exists())
}

// asPerson returns a client that reads without the passphrase, and asks for it to do more.
func asPerson(ctx context.Context, home personal.Home) (*client.Client, error) {
	url, _, err := home.AgentOnDemand(ctx)
	if err != nil {
		return nil, err
	}
	person := func() (string, error) {
		key, err := unlock(home)
		if err != nil {
			return "", err
		}
		return key.PersonToken()
	}
	first := home.ReaderToken
	if heldKey(home) != nil || !home.Locked() {
		first = person
	}
	token, err := first()
	if err != nil {
		return nil, err
	}
	gate, err := client.New(url, token)
	if err == nil {
		gate.Escalate(person)
	}
	return gate, err
}

// onlyPersonal reports whether there is a personal gateway to ask, and no configuration here to read instead.
func (r remote) onlyPersonal() bool {
	_, ok := personalHome("", r.URL+r.Token+os.Getenv("NODGATE_CONFIG"))
	_, err := os.Stat(personal.ConfigFile)
	return ok && err != nil
}

type homeFlag struct {
	Home string `placeholder:"DIR" help:"The personal gateway's directory; by default NODGATE_HOME, or nodgate in your configuration directory."`
}

func (h homeFlag) ProvideHome() (personal.Home, error) { return personal.Locate(h.Home) }

type upCmd struct {
	homeFlag
	Foreground bool `help:"Run it in this process, as a service manager wants."`
}

func (c *upCmd) Run(ctx context.Context, con *console, home personal.Home) error {
	if c.Foreground {
		return c.serve(ctx, con, home)
	}
	url, err := home.Up(ctx)
	if err == nil {
		con.say("The gateway is at %s, and logs to %s.", url, home.Path(personal.LogFile))
		if home.Separation() == nil && !home.Locked() {
			con.note("%s", unlockedWarning())
		}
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
	serve := serveCmd{LogLevel: slog.LevelInfo, address: home.Address}
	serve.Config = home.Path(personal.ConfigFile)
	if separation := home.Separation(); separation != nil {
		serve.adapt = separation.Adapt
	}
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
func keepAnnounced(ctx context.Context, started <-chan *gateway.Gateway, announce func(url string, cfg *config.Config) error) error {
	var gate *gateway.Gateway
	var ready <-chan struct{}
	for {
		select {
		case gate = <-started:
			ready = gate.Ready()
		case <-ready:
			ready = nil
			if err := announce(localURL(gate), gate.Config()); err != nil {
				return fmt.Errorf("record the gateway's address: %w", err)
			}
		case <-ctx.Done():
			return announce("", nil)
		}
	}
}

// localURL passes by the public URL, which may be a tunnel's. Only a certificate needs its name.
func localURL(gate *gateway.Gateway) string {
	if gate.Config().TLS != nil {
		return gate.URL()
	}
	host, port, _ := net.SplitHostPort(gate.Addresses().Listen) // It listens there.
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port)
}

type downCmd struct{ homeFlag }

func (c *downCmd) Run(ctx context.Context, con *console, home personal.Home) error {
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
