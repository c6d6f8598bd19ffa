package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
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
	remote
}

func (c *listCmd) Validate() error {
	if c.Limit < 1 {
		return errors.New("--limit must be at least 1")
	}
	return nil
}

func (c *listCmd) Run(ctx context.Context, con *console) error {
	filter := client.Filter{Tool: c.Tool}
	if !c.All {
		filter.Status = cmp.Or(intent.Status(strings.ToLower(c.Status)), intent.Pending)
	}
	return c.withClient(func(gate *client.Client) error {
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
		return view.Intents(con.out, list.Intents)
	})
}

type showCmd struct {
	named
	remote
}

func (c *showCmd) Run(ctx context.Context, con *console) error {
	return c.withClient(func(gate *client.Client) error {
		in, err := gate.Intent(ctx, c.ID)
		if err != nil {
			return err
		}
		if c.JSON {
			return sayJSON(con, in)
		}
		_, err = io.WriteString(con.out, view.Intent(in))
		return err
	})
}
