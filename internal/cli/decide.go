package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

type approveCmd struct {
	// ID is a pointer so that an empty variable in a script is not taken for no ID.
	ID     *string `arg:"" optional:"" help:"The intent's ID, or its first four or more characters. Without one, the only pending intent."`
	Reason string  `help:"Why you approve."`
	Yes    bool    `short:"y" help:"Do not ask."`
	Digest string  `help:"Approve only if this is the call's digest."`
	withGate
}

func (c *approveCmd) Validate() error {
	if c.Yes && c.ID == nil {
		return errors.New("--yes needs the ID of the intent that you mean")
	}
	return nil
}

func (c *approveCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	in, err := c.find(ctx, gate)
	if err != nil {
		return err
	}
	if c.Digest != "" && !strings.EqualFold(strings.TrimSpace(c.Digest), string(in.Digest)) {
		return fmt.Errorf("--digest is not the digest of intent %s, so nothing was approved; read the call with %s show %[1]s", short(in.ID), self())
	}
	// There is nothing to ask about an intent that is not pending, and no answer that could approve it.
	if !c.Yes && in.Status != intent.Pending {
		return fmt.Errorf("intent %s is not pending: its status is %s; see %s show %[1]s", short(in.ID), inert.Text(string(in.Status)), self())
	}
	if in.Status == intent.Pending {
		if err := c.review(ctx, con, in); err != nil {
			return err
		}
	}
	if in, err = gate.Decide(ctx, in.Handle, intent.Approve, c.Reason); err != nil {
		return err
	}
	if in.Status == intent.Pending {
		return c.answer(con, in, "Approved %s: %d of %d approvals, so it waits for somebody else: %s.",
			title(in), view.Approvals(in), in.Approval.Quorum, inert.Text(in.StillNeeded()))
	}
	return c.answer(con, in, "Approved %s. For its outcome: %s show %s", title(in), self(), short(in.ID))
}

func (c *approveCmd) find(ctx context.Context, gate *client.Client) (api.Intent, error) {
	if c.ID != nil {
		return gate.Intent(ctx, *c.ID)
	}
	pending, err := gate.Intents(ctx, client.Filter{Status: intent.Pending}, 5)
	switch {
	case err != nil:
		return api.Intent{}, err
	case len(pending.Intents) == 0:
		return api.Intent{}, fmt.Errorf("there is no pending intent that this token may see; %s list --all shows the others", self())
	case len(pending.Intents) > 1:
		return api.Intent{}, fmt.Errorf("more than one intent is pending; name one of these: %s", client.Candidates(pending))
	}
	return pending.Intents[0], nil
}

// review shows the call, and returns nil only if it is to be approved.
func (c *approveCmd) review(ctx context.Context, con *console, in api.Intent) error {
	if _, err := fmt.Fprintln(c.screen(con), view.Call(in)); err != nil || c.Yes {
		return err
	}
	return con.require(ctx, fmt.Sprintf("Approve %s?", title(in)),
		errors.New("not approved, since the input ended without an answer; to approve without being asked, pass --yes"),
		fmt.Errorf("not approved, and still pending; to refuse it: %s deny %s", self(), short(in.ID)))
}

// screen is where to show a call, which has to appear where the question about it does.
func (r remote) screen(con *console) io.Writer {
	if r.JSON || con.errTerminal && !con.outTerminal {
		return con.err
	}
	return con.out
}

type denyCmd struct {
	named
	Reason string `help:"Why not. The agent is told."`
	withGate
}

func (c *denyCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	in, err := gate.Intent(ctx, c.ID)
	if err != nil {
		return err
	}
	if in, err = gate.Decide(ctx, in.Handle, intent.Deny, c.Reason); err != nil {
		return err
	}
	return c.answer(con, in, "Denied %s. It will not run.", title(in))
}

type resolveCmd struct {
	named
	Outcome string `arg:"" enum:"succeeded,failed" help:"What you found at the backend: succeeded, or failed if the call had no effect."`
	Reason  string `required:"" help:"How you know."`
	withGate
}

func (c *resolveCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	in, err := gate.Resolve(ctx, c.ID, intent.Status(c.Outcome), c.Reason)
	if err != nil {
		return err
	}
	if in.Status.Resolvable() {
		return c.answer(con, in, "Noted. %s stays %s until %d people agree.", title(in), inert.Text(string(in.Status)), in.Approval.Quorum)
	}
	return c.answer(con, in, "Settled %s as %s.", title(in), c.Outcome)
}

func title(in api.Intent) string { return inert.Text(in.Tool + " " + in.ID.Short()) }
