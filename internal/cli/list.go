package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

type listCmd struct {
	Status string `xor:"status" help:"List the intents with this status, such as unknown, instead of the pending ones."`
	All    bool   `xor:"status" short:"a" help:"List intents of every status."`
	Tool   string `help:"List only this tool's."`
	Limit  int    `short:"n" default:"100" placeholder:"N" help:"How many to list at most."`
	remote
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
	if c.JSON {
		list, err := gate.Intents(ctx, filter, c.Limit)
		if err != nil {
			return err
		}
		return sayJSON(con, list)
	}
	list, err := gate.Matters(ctx, filter, c.Limit)
	switch {
	case err != nil:
		return err
	case len(list.Matters) == 0 && c.All:
		con.say("There are no intents that this token may see.")
		return nil
	case len(list.Matters) == 0:
		con.say("There are no %s intents that this token may see. --all lists the others.", filter.Status)
		return nil
	case list.More:
		defer con.note("There may be more; raise --limit to see them.")
	}
	return con.print(view.Matters(list.Matters))
}

type showCmd struct {
	named
	Step int `placeholder:"N" help:"Show only this step of a plan, with its history."`
	remote
}

func (c *showCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	m, err := gate.Matter(ctx, c.ID)
	switch {
	case err != nil:
		return err
	case c.Step == 0 && m.Plan != nil:
		return c.answer(con, m.Plan, "%s", view.Plan(*m.Plan, nil))
	case c.Step == 0:
	case m.Plan == nil || c.Step < 0 || c.Step > len(m.Plan.Steps):
		return fmt.Errorf("%s has no step %d", title(m.Intent), c.Step)
	default:
		m.Intent = m.Plan.Steps[c.Step-1]
	}
	return c.answer(con, m.Intent, "%s", view.Intent(m.Intent))
}
