package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

type listCmd struct {
	Status string `xor:"status" help:"List the intents with this status instead of the pending ones."`
	All    bool   `xor:"status" short:"a" help:"List intents of every status."`
	Tool   string `help:"List only this tool's."`
	Limit  int    `short:"n" default:"100" help:"How many to list at most."`
	withGate
}

func (c *listCmd) Validate() error {
	if c.Limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	return nil
}

func (c *listCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	filter := client.Filter{Tool: c.Tool}
	if !c.All {
		filter.Status = cmp.Or(intent.Status(strings.ToLower(c.Status)), intent.Pending)
	}
	list, err := gate.Intents(ctx, filter, c.Limit)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return sayJSON(con, list)
	case len(list.Intents) == 0 && c.All:
		con.say("There are no intents that this token may see.")
		return nil
	case len(list.Intents) == 0:
		con.say("There are no %s intents that this token may see. --all lists the others.", filter.Status)
		return nil
	case list.Next != "":
		defer con.note("There may be more; raise --limit to see them.")
	}
	return con.print(view.Intents(list.Intents))
}

type showCmd struct {
	named
	withGate
}

func (c *showCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	in, err := gate.Intent(ctx, c.ID)
	if err != nil {
		return err
	}
	return c.answer(con, in, "%s", view.Intent(in))
}
