package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/watch"
)

type watchCmd struct {
	Quiet bool `short:"q" help:"Ring no bell and show no desktop alert."`
	remote
}

func (c *watchCmd) Run(ctx context.Context, con *console) error {
	if !con.inTerminal || !con.outTerminal || c.JSON {
		return fmt.Errorf("watch is for a terminal; in a script, use %s list --json", self())
	}
	if err := c.unlockToWatch(ctx, con); err != nil {
		return err
	}
	connect := func(do func(*client.Client) error) error {
		gate, err := c.ProvideClient(ctx)
		if err != nil {
			return err
		}
		defer gate.Close()
		return do(gate)
	}
	return watch.Terminal{In: os.Stdin, Out: os.Stdout, Connect: connect, Quiet: c.Quiet}.Run(ctx)
}
