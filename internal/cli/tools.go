package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
)

type toolsCmd struct {
	List   toolsListCmd   `cmd:"" default:"withargs" help:"List every tool with its owner, approval and limits, and what upstreams have changed. This is the default."`
	Accept toolsAcceptCmd `cmd:"" help:"Read how an upstream's tool has changed, and accept it."`
}

type toolsListCmd struct{ remote }

func (c *toolsListCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	inventory, err := client.Get[api.Inventory](ctx, gate, "/v1/tools", nil)
	if err != nil {
		return err
	}
	return c.answer(con, inventory, "%s", view.Inventory(inventory))
}

type toolsAcceptCmd struct {
	Tools []string `arg:"" optional:"" name:"tool" help:"The withheld tools to review; all of them by default."`
	Hash  []string `placeholder:"HASH" help:"Accept the definitions with these hashes, which nodgate tools shows, without asking."`
	remote
}

func (c *toolsAcceptCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	inventory, err := client.Get[api.Inventory](ctx, gate, "/v1/tools", nil)
	if err != nil {
		return err
	}
	changes, err := c.choose(inventory.Changes)
	if err != nil {
		return err
	}
	accepted := []api.Acceptance{}
	for _, change := range changes {
		if yes, err := c.agrees(ctx, con, change); err != nil {
			return err
		} else if !yes {
			continue
		}
		if _, err := client.Post[api.Acceptance](ctx, gate, "/v1/tools/acceptances", change.Acceptance); err != nil {
			return err
		}
		if accepted = append(accepted, change.Acceptance); !c.JSON {
			con.say("Accepted %s.", inert.Text(change.Backend+"/"+change.Tool))
		}
	}
	if c.JSON {
		err = sayJSON(con, accepted)
	} else if len(changes) == 0 {
		con.say("No tool is withheld.")
	}
	if err == nil && len(accepted) < len(changes) {
		return exitFailed
	}
	return err
}

func (c *toolsAcceptCmd) choose(changes []api.Change) ([]api.Change, error) {
	names := func(change api.Change, name string) bool {
		return slices.Contains(change.Withholds, name) || name == change.Backend+"/"+change.Tool
	}
	changes = slices.DeleteFunc(changes, func(change api.Change) bool {
		return len(c.Hash) > 0 && !slices.Contains(c.Hash, change.Hash) ||
			len(c.Tools) > 0 && !slices.ContainsFunc(c.Tools, func(name string) bool { return names(change, name) })
	})
	for _, hash := range c.Hash {
		if !slices.ContainsFunc(changes, func(change api.Change) bool { return change.Hash == hash }) {
			return nil, fmt.Errorf("no such withheld definition has the hash %.40q; it may have changed again, so read nodgate tools", hash)
		}
	}
	for _, name := range c.Tools {
		if !slices.ContainsFunc(changes, func(change api.Change) bool { return names(change, name) }) {
			return nil, fmt.Errorf("no tool %.128q is withheld; nodgate tools lists those that are", name)
		}
	}
	return changes, nil
}

func (c *toolsAcceptCmd) agrees(ctx context.Context, con *console, change api.Change) (bool, error) {
	if len(c.Hash) > 0 {
		return true, nil
	}
	con.note("%s", view.Change(change))
	return con.confirm(ctx, "Accept this definition?", errors.New("there was no answer; to accept without being asked, give the definition's --hash"))
}
