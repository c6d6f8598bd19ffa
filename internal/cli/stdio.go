package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/bridge"
)

type stdioCmd struct{ agentFlags }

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
