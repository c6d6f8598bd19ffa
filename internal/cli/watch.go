package cli

import (
	"context"
	"fmt"
	"os"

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
	return watch.Terminal{In: os.Stdin, Out: os.Stdout, Connect: c.withClient, Quiet: c.Quiet}.Run(ctx)
}
