package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/bridge"
)

type stdioCmd struct {
	URL       string `env:"NODGATE_URL" placeholder:"URL" help:"The gateway's address; http://${listen} by default. Beyond loopback it must be https. Redirects are not followed."`
	Token     string `env:"NODGATE_TOKEN" placeholder:"TOKEN" help:"The agent's bearer token. Prefer the variable, since other users can see a flag."`
	TokenFile string `placeholder:"FILE" help:"A file with the agent's token, which is read for every message, so another program can renew it."`
	Home      string `placeholder:"DIR" help:"Use the personal gateway in this directory, whatever the variables say."`
}

func (c *stdioCmd) Run(ctx context.Context, con *console) error {
	var (
		mu   sync.Mutex
		last [2]string
		gate *client.Client
	)
	connect := func(ctx context.Context) (*client.Client, error) {
		mu.Lock()
		defer mu.Unlock()
		url, token, err := c.credentials(ctx)
		if err != nil {
			return nil, err
		}
		if gate != nil && last == [2]string{url, token} {
			return gate, nil
		} else if gate != nil {
			gate.Close()
		}
		gate, err = client.New(url, token)
		last = [2]string{url, token}
		return gate, err
	}
	// Clients show what a server said before it exited, so a mistake in the set-up ends it here.
	if _, err := connect(ctx); err != nil {
		return err
	}
	// Clients send several signals in a row, and close the output. None may end this before it has withdrawn its calls.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	defer signal.Stop(broken)
	return (&bridge.Bridge{Gateway: connect, Project: c.project(), Out: con.out, Log: con.logger(slog.LevelInfo)}).Run(ctx, con.in)
}

// project is the directory in which the client has started this, unless that holds the personal gateway itself.
func (c *stdioCmd) project() string {
	dir, _ := os.Getwd() // Without one, there is no project.
	if home, ok := personalHome(c.Home, c.URL+c.Token+c.TokenFile); ok && !home.IsProject(dir) {
		return ""
	}
	return dir
}

func (c *stdioCmd) credentials(ctx context.Context) (url, token string, err error) {
	if home, ok := personalHome(c.Home, c.URL+c.Token+c.TokenFile); ok {
		return home.AgentOnDemand(ctx)
	}
	url = cmp.Or(c.URL, "http://"+defaultListen)
	if c.TokenFile == "" {
		return url, c.Token, nil
	}
	data, err := os.ReadFile(c.TokenFile)
	return url, string(data), err
}
