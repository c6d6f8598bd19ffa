package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/revise"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

type approveCmd struct {
	IDs      []string `arg:"" optional:"" name:"id" sep:"none" help:"The IDs of intents or plans, or their first four or more characters. Without one, the only one that is pending."`
	Reason   string   `help:"Why you approve. It is kept with the decision."`
	Yes      bool     `short:"y" help:"Do not ask. It needs an ID."`
	Anyway   bool     `help:"Approve even if nobody waits for the call any more."`
	Digest   string   `help:"Approve only if this is the call's or the plan's digest, as from an earlier show."`
	Set      []string `sep:"none" placeholder:"FIELD=VALUE" help:"Change an argument, and approve the changed call instead. Repeat it for more. Dots lead into objects. A string stays a string and other values are JSON, as is any after FIELD:=."`
	Edit     bool     `help:"Change the arguments in VISUAL or EDITOR, or else vi, and approve the changed call instead."`
	LeaveOut []string `placeholder:"STEPS" help:"Approve a plan without these steps, such as 2,5-7."`
	remote
}

func (c *approveCmd) amends() bool { return c.Edit || c.Set != nil }

func (c *approveCmd) Validate() error {
	switch {
	case c.Yes && len(c.IDs) == 0:
		return errors.New("--yes needs the ID of the intent that you mean")
	case len(c.IDs) > 1 && (c.Digest != "" || c.amends() || c.LeaveOut != nil):
		return errors.New("--digest, --set, --edit and --leave-out take one ID")
	case c.LeaveOut != nil && strings.Trim(strings.Join(c.LeaveOut, ""), " ,") == "":
		return errors.New("--leave-out needs the numbers of steps")
	}
	return nil
}

func (c *approveCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	matters, err := c.find(ctx, gate)
	if err != nil {
		return err
	}
	vote := client.Vote{Verdict: intent.Approve, Reason: c.Reason}
	for _, m := range matters {
		if err := c.check(m); err != nil {
			return err
		}
	}
	if c.LeaveOut != nil {
		if vote.LeaveOut, err = revise.Steps(*matters[0].Plan, strings.Join(c.LeaveOut, ",")); err != nil {
			return fmt.Errorf("--leave-out: %w", err)
		}
	}
	question, sheets := "Approve "+titles(matters)+"?", []string{}
	for _, m := range matters {
		if m.Plan != nil {
			sheets = append(sheets, view.Plan(*m.Plan, vote.LeaveOut))
		} else {
			sheets = append(sheets, view.Call(m.Intent))
		}
	}
	if c.amends() {
		var changes []intent.Change
		if vote.Arguments, changes, err = c.amend(ctx, con, matters[0].Intent); err != nil {
			return err
		}
		vote.Verdict, question, sheets = intent.Amend, "Approve "+titles(matters)+" with these changes?", append(sheets, view.Amendment(changes))
	}
	if _, err := fmt.Fprintln(c.screen(con), strings.Join(sheets, "\n")); err != nil {
		return err
	}
	if !c.Yes {
		if err := con.require(ctx, question,
			errors.New("not approved, since the input ended without an answer; to approve without being asked, pass --yes"),
			fmt.Errorf("not approved, and still pending; to refuse it: %s deny %s", self(), short(matters[0].ID))); err != nil {
			return err
		}
	}
	if err := c.checkAttended(ctx, con, gate, matters); err != nil {
		return err
	}
	return c.cast(ctx, con, gate, matters, vote)
}

func (c *approveCmd) find(ctx context.Context, gate *client.Client) ([]api.Matter, error) {
	if len(c.IDs) > 0 {
		return findMatters(ctx, gate, c.IDs)
	}
	pending, err := gate.Matters(ctx, client.Filter{Status: intent.Pending}, 5)
	switch {
	case err != nil:
		return nil, err
	case len(pending.Matters) == 0:
		return nil, fmt.Errorf("there is no pending intent that this token may see; %s list --all shows the others", self())
	case len(pending.Matters) > 1 && pending.More:
		return nil, fmt.Errorf("more than one intent is pending; name one of those that %s list shows", self())
	case len(pending.Matters) > 1:
		return nil, fmt.Errorf("more than one intent is pending; name some of these: %s", titles(pending.Matters))
	}
	return pending.Matters, nil
}

// check finds what is wrong before anybody reads a call, and before the first of several is approved.
func (c *approveCmd) check(m api.Matter) error {
	switch {
	case c.Digest != "" && !strings.EqualFold(strings.TrimSpace(c.Digest), string(m.Digest)):
		return fmt.Errorf("--digest is not the digest of %s, so nothing was approved; read it with %s show %s", title(m.Intent), self(), short(m.ID))
	case m.Successor != "":
		return fmt.Errorf("%s is not pending: it was amended to %s; see %s show %[2]s", title(m.Intent), short(m.Successor), self())
	case m.Status != intent.Pending:
		return fmt.Errorf("%s is not pending: its status is %s; see %s show %s", title(m.Intent), inert.Text(string(m.Status)), self(), short(m.ID))
	case m.Step != nil:
		return fmt.Errorf("%s is step %d of a plan, which is approved as one: %s approve %s", title(m.Intent), m.Step.Number, self(), short(m.Step.Plan))
	case c.LeaveOut != nil && m.Plan == nil:
		return fmt.Errorf("--leave-out is for a plan, which %s is not", title(m.Intent))
	case c.amends():
		return revise.Allowed(m)
	}
	return nil
}

// amend returns the changed arguments. A draft with a mistake goes back to the editor, so that no work is lost.
func (c *approveCmd) amend(ctx context.Context, con *console, in api.Intent) (arguments jsontext.Value, _ []intent.Change, err error) {
	arguments = in.Arguments
	for _, assignment := range c.Set {
		if arguments, err = revise.Set(arguments, assignment); err != nil {
			return nil, nil, fmt.Errorf("--set: %w", err)
		}
	}
	for draft := revise.Draft(arguments); ; {
		if c.Edit {
			if draft, err = revise.Edit(ctx, draft); err != nil {
				return nil, nil, err
			}
		}
		arguments, changes, err := revise.Finish(in, draft)
		if errors.Is(err, revise.ErrUnchanged) {
			return nil, nil, errors.New("nothing was changed, so nothing was approved")
		} else if err == nil || !c.Edit || c.Yes {
			return arguments, changes, err
		}
		if err := con.require(ctx, inert.Text(err.Error())+". Edit them again?", err, errors.New("not approved, and still pending")); err != nil {
			return nil, nil, err
		}
	}
}

// checkAttended makes it a step of its own to approve what nobody waits for. An agent can quit while a person reads.
func (c *approveCmd) checkAttended(ctx context.Context, con *console, gate *client.Client, matters []api.Matter) (err error) {
	if c.Anyway {
		return nil
	}
	var unattended []api.Matter
	for _, m := range matters {
		if !c.Yes {
			if m, err = gate.Matter(ctx, string(m.ID)); err != nil {
				return err
			}
		}
		if m.Unattended() {
			unattended = append(unattended, m)
		}
	}
	if unattended == nil {
		return nil
	}
	refused := fmt.Errorf("not approved, since nobody waits for %s any more; to approve all the same, pass --anyway", titles(unattended))
	if c.Yes {
		return refused
	}
	return con.require(ctx, fmt.Sprintf("Nobody waits for %s any more. Approve anyway?", titles(unattended)), refused, refused)
}

// screen is where to show a call, which has to appear where the question about it does.
func (r remote) screen(con *console) io.Writer {
	if r.JSON || con.errTerminal && !con.outTerminal {
		return con.err
	}
	return con.out
}

type denyCmd struct {
	IDs    []string `arg:"" name:"id" sep:"none" help:"The IDs of intents or plans, or their first four or more characters."`
	Reason string   `help:"Why not. The agent is told."`
	remote
}

func (c *denyCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	matters, err := findMatters(ctx, gate, c.IDs)
	if err != nil {
		return err
	}
	return c.cast(ctx, con, gate, matters, client.Vote{Verdict: intent.Deny, Reason: c.Reason})
}

// findMatters fails on one mistyped ID, before anything is decided.
func findMatters(ctx context.Context, gate *client.Client, ids []string) (matters []api.Matter, err error) {
	for _, id := range ids {
		m, err := gate.Matter(ctx, id)
		if err != nil && len(ids) > 1 {
			return nil, fmt.Errorf("nothing was decided, because of %.40q: %w", id, err)
		} else if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(matters, func(other api.Matter) bool { return other.ID == m.ID }) {
			matters = append(matters, m)
		}
	}
	return matters, nil
}

// cast votes on each in turn. One that is refused does not hold up the others.
func (r remote) cast(ctx context.Context, con *console, gate *client.Client, matters []api.Matter, vote client.Vote) (failed error) {
	for _, m := range matters {
		after, err := gate.Cast(ctx, m, vote)
		if err != nil && (len(matters) == 1 || ctx.Err() != nil) {
			return err
		} else if err != nil {
			con.note("nodgate: %s: %s", title(m.Intent), inert.Text(err.Error()))
			failed = exitFailed
			continue
		}
		said := inert.Text(view.Decided(m, after, vote.Verdict))
		if after.Status == intent.Approved || after.Status.MayHaveHadEffect() {
			said += fmt.Sprintf(" For its outcome: %s show %s", self(), short(after.ID))
		}
		if err := r.answer(con, asServed(after), "%s", said); err != nil {
			return err
		}
	}
	return failed
}

// asServed is for --json, which prints what the API returns.
func asServed(m api.Matter) any {
	if m.Plan != nil {
		return m.Plan
	}
	return m.Intent
}

func titles(matters []api.Matter) string {
	var all []string
	for _, m := range matters {
		all = append(all, title(m.Intent))
	}
	return strings.Join(all, ", ")
}

type resolveCmd struct {
	named
	Outcome string `arg:"" enum:"succeeded,failed" help:"What you found at the backend: succeeded, or failed if the call had no effect."`
	Reason  string `required:"" help:"How you know."`
	remote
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

func title(in api.Intent) string { return inert.Text(view.Title(in)) }
