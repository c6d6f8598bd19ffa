package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/nodgate/nodgate/internal/cli/demo"
)

type demoCmd struct{}

func (demoCmd) Run(ctx context.Context, con *console) error {
	opts := demo.Options{Out: con.out, Log: con.logger(slog.LevelError), Version: version()}
	if con.inTerminal && con.outTerminal {
		opts.Ask = func(question string) (bool, error) {
			yes, err := con.confirm(ctx, question)
			if errors.Is(err, io.EOF) {
				return false, nil
			}
			return yes, err
		}
	}
	if err := demo.Tell(ctx, opts); err != nil {
		return err
	}
	con.say("\nTo try it yourself, or with your own agent: %s dev", self())
	return nil
}
