package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
)

type grantCmd struct {
	Tool string `arg:"" help:"The tool."`
	callArguments
	For    string `required:"" placeholder:"SUBJECT" help:"Who will make the call: a subject, a name or an email address."`
	Reason string `help:"Why you approve."`
	Yes    bool   `short:"y" help:"Do not ask."`
	remote
}

func (c *grantCmd) Run(ctx context.Context, con *console, arguments jsontext.Value, gate *client.Client) error {
	request := api.GrantRequest{Tool: c.Tool, Arguments: arguments, Subject: strings.TrimSpace(c.For), Reason: c.Reason, DryRun: true}
	seen, err := client.Post[api.Granted](ctx, gate, "/v1/grants", request)
	if err == nil {
		err = c.review(ctx, con, seen)
	}
	if err != nil {
		return err
	}
	request.DryRun, request.Digest = false, seen.Digest
	granted, err := client.Post[api.Granted](ctx, gate, "/v1/grants", request)
	if err != nil {
		return err
	}
	return c.answer(con, granted, "Granted. It counts as your approval of this exact call, once, until %s.", granted.ExpiresAt.Local().Format(time.TimeOnly+" MST"))
}

// review shows the call, and returns nil only if it is to be granted.
func (c *grantCmd) review(ctx context.Context, con *console, seen api.Granted) error {
	if _, err := fmt.Fprint(c.screen(con), view.Grant(seen), "\n", ifUnseen(seen.Subject, seen.Whom)); err != nil || c.Yes {
		return err
	}
	return con.require(ctx, fmt.Sprintf("Approve this call of %s by %s%s in advance?", inert.Text(seen.Tool), inert.Text(seen.Subject), known(seen.Name)),
		errors.New("not granted, since the input ended without an answer; to grant without being asked, pass --yes"),
		errors.New("not granted"))
}
