package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
)

// allowCmd takes flags where others take subcommands, since a tool can be called "list".
type allowCmd struct {
	Tool    string        `arg:"" optional:"" help:"The tool. Without one, the allowances in force are listed."`
	When    string        `placeholder:"CEL" help:"Which calls, such as 'args.branch == \"docs\"'; true for all."`
	For     time.Duration `default:"1h" placeholder:"DURATION" help:"How long it lasts."`
	Subject string        `help:"Whose calls, by subject, name or email address; by default, those of your own agents."`
	List    bool          `help:"List the allowances in force."`
	Revoke  word          `placeholder:"ID" help:"End an allowance, and the calls that it approved and that have not started."`
	remote
}

func (c *allowCmd) Validate() error {
	switch giving := c.Tool != "" || c.When != "" || c.Subject != ""; {
	case giving && (c.List || c.Revoke != ""):
		return errors.New("--list and --revoke take no tool, condition or subject")
	case giving && (c.Tool == "" || c.When == ""):
		return errors.New("name a tool and, with --when, the calls to allow (--when true for all); or pass --list or --revoke ID")
	}
	return nil
}

func (c *allowCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	if c.Tool != "" {
		return c.give(ctx, con, gate)
	}
	if c.Revoke != "" {
		remaining, err := client.Delete[api.AllowanceList](ctx, gate, "/v1/allowances", strings.ToLower(string(c.Revoke)))
		if err != nil {
			return err
		}
		return c.answer(con, remaining, "Revoked. The calls that it approved and that have not started will not run.")
	}
	list, err := client.Get[api.AllowanceList](ctx, gate, "/v1/allowances", nil)
	if err != nil {
		return err
	}
	if len(list.Allowances) == 0 {
		return c.answer(con, list, "No allowances are in force.")
	}
	rows := [][]string{{"ID", "TOOL", "CALLER", "BY", "UNTIL", "WHEN"}}
	for _, a := range list.Allowances {
		rows = append(rows, []string{a.ID, a.Tool, a.Subject, a.By.Subject, a.ExpiresAt.Local().Format(time.DateTime), a.When})
	}
	return c.answer(con, list, "%s", view.Columns("", rows))
}

func (c *allowCmd) give(ctx context.Context, con *console, gate *client.Client) error {
	given, err := client.Post[api.Allowance](ctx, gate, "/v1/allowances", api.AllowRequest{Tool: c.Tool, When: c.When, For: c.For.String(), Subject: c.Subject})
	if err != nil {
		return err
	}
	return c.answer(con, given, "Until %s, you approve each call of %s by %s where %s\nTo end that sooner: %s allow --revoke %s\n%s",
		given.ExpiresAt.Local().Format(time.DateTime), inert.Text(given.Tool), inert.Text(given.Subject)+known(given.Name), inert.Text(given.When), self(), inert.Text(given.ID),
		ifUnseen(given.Subject, given.Whom))
}
