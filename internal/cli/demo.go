package cli

import (
	"context"
	"log/slog"

	"github.com/nodgate/nodgate/internal/cli/demo"
)

type demoCmd struct{}

func (demoCmd) Run(ctx context.Context, con *console) error {
	opts := demo.Options{Out: con.out, Log: con.logger(slog.LevelError), Version: version()}
	if con.inTerminal && con.outTerminal {
		opts.Ask = func(question string) (bool, error) { return con.confirm(ctx, question, nil) }
	}
	if err := demo.Tell(ctx, opts); err != nil {
		return err
	}
	con.say("\nTo try it yourself, or with your own agent: %s dev", self())
	return nil
}
