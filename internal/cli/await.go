package cli

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/inert"
)

// named is the argument of the commands about one intent.
type named struct {
	ID string `arg:"" help:"The intent's ID, or its first four or more characters."`
}

type awaitCmd struct {
	named
	Wait time.Duration `default:"45s" placeholder:"DURATION" help:"How long to wait."`
	remote
}

func (c *awaitCmd) Run(ctx context.Context, con *console) error {
	return c.withAgent(ctx, func(gate *client.Client, agent *client.Agent) error {
		id, err := gate.ID(ctx, c.ID)
		if err != nil {
			return err
		}
		result, err := agent.Await(ctx, id, c.Wait)
		if err != nil {
			return err
		}
		return c.report(con, result)
	})
}

type withdrawCmd struct {
	named
	remote
}

func (c *withdrawCmd) Run(ctx context.Context, con *console) error {
	return c.withAgent(ctx, func(gate *client.Client, agent *client.Agent) error {
		id, err := gate.ID(ctx, c.ID)
		if err != nil {
			return err
		}
		result, err := agent.Withdraw(ctx, id)
		if err != nil {
			return err
		}
		if !result.IsError || result.Intent == nil {
			return c.report(con, result)
		}
		// However the intent stands, it is the withdrawal that failed.
		con.note("nodgate: too late to withdraw: the status is %s; see %s show %s", inert.Text(string(result.Status())), self(), short(id))
		return exitFailed
	})
}
