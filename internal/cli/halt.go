package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/inert"
)

// selectors name a halt. They are pointers so that an empty variable in a script is not taken for the whole tenant.
type selectors struct {
	Tool    *string `help:"Only the calls of this tool."`
	Subject *string `help:"Only the calls of this caller: a subject, a name or an email address."`
}

func (s selectors) given() bool { return s.Tool != nil || s.Subject != nil }

func (s selectors) check() error {
	for _, value := range []*string{s.Tool, s.Subject} {
		if value != nil && strings.TrimSpace(*value) == "" {
			return errors.New("--tool and --subject cannot be empty; for the whole tenant, leave both out")
		}
	}
	return nil
}

func (s selectors) halt() (h control.Halt) {
	if s.Tool != nil {
		h.Tool = strings.TrimSpace(*s.Tool)
	}
	if s.Subject != nil {
		h.Subject = strings.TrimSpace(*s.Subject)
	}
	return h
}

type haltCmd struct {
	selectors
	Reason string `help:"Why. Agents are told."`
	List   bool   `help:"List the halts in force instead."`
	remote
}

func (c *haltCmd) Validate() error {
	switch {
	case c.List && (c.given() || c.Reason != ""):
		return errors.New("--list halts nothing, so it takes no --tool, --subject or --reason")
	case !c.List && c.Reason == "":
		return errors.New("give a --reason, or --list to see the halts in force")
	}
	return c.check()
}

func (c *haltCmd) Run(ctx context.Context, con *console) error {
	return c.withClient(func(gate *client.Client) error {
		if c.List {
			list, err := gate.Halts(ctx)
			if err != nil {
				return err
			}
			return c.inForce(con, list)
		}
		scope := c.halt()
		halted, err := gate.Halt(ctx, api.HaltRequest{Tool: scope.Tool, Subject: scope.Subject, Reason: c.Reason})
		if err != nil {
			return err
		}
		if c.JSON {
			return sayJSON(con, halted)
		}
		con.say("Halted %s%s in tenant %s. To lift it: %s resume %s", view.Scope(halted.Halt), known(halted.Name), inert.Text(halted.Tenant), self(), inert.Text(halted.ID))
		warnIfUnseen(con.out, halted.Subject, halted.Whom)
		return view.UnderWay(con.out, halted.UnderWay)
	})
}

// known is what follows a subject that has a name.
func known(name string) string {
	if name == "" {
		return ""
	}
	return " (" + inert.Text(name) + ")"
}

// warnIfUnseen keeps a misspelt subject from passing for a directive that has done its work.
func warnIfUnseen(w io.Writer, subject string, whom api.Whom) {
	if !whom.NeverSeen {
		return
	}
	lines := []string{"Warning: this gateway has never seen " + inert.Text(subject) + ". This holds only for a caller with exactly that subject."}
	if len(whom.Near) > 0 {
		lines = append(lines, "Did you mean:")
	}
	for _, p := range whom.Near {
		lines = append(lines, "  "+inert.Text(p.Subject)+known(p.Name))
	}
	_, _ = fmt.Fprintln(w, strings.Join(lines, "\n")) // The directive stands whether or not this is read.
}

func (r remote) inForce(con *console, list api.HaltList) error {
	if r.JSON {
		return sayJSON(con, list)
	}
	return view.Halts(con.out, list.Halts)
}

type resumeCmd struct {
	ID *string `arg:"" optional:"" help:"The halt's ID. Without one, the halt that was made with the same --tool and --subject."`
	selectors
	remote
}

func (c *resumeCmd) Validate() error {
	if c.ID != nil && c.given() {
		return errors.New("name the halt by its ID, or by --tool and --subject, but not both")
	}
	return c.check()
}

func (c *resumeCmd) names(list api.HaltList, h control.Halt) bool {
	if c.ID != nil {
		return strings.EqualFold(strings.TrimSpace(*c.ID), h.ID)
	}
	return h.Tool == c.halt().Tool && (h.Subject == c.halt().Subject || list.On != "") && !control.IsGap(h.ID)
}

func (c *resumeCmd) Run(ctx context.Context, con *console) error {
	return c.withClient(func(gate *client.Client) error {
		list, err := gate.HaltsOn(ctx, c.halt().Subject)
		if err != nil {
			return err
		}
		if c.ID != nil && control.IsGap(*c.ID) {
			// The process that answers may have read the directives before they were lost.
			list.Halts = append(list.Halts, control.Halt{ID: *c.ID})
		}
		i := slices.IndexFunc(list.Halts, func(h control.Halt) bool { return c.names(list, h) })
		if i < 0 {
			return fmt.Errorf("no such halt is in force; find its ID with %s halt --list", self())
		}
		remaining, err := gate.Resume(ctx, list.Halts[i].ID)
		if err != nil {
			return err
		}
		if !c.JSON {
			con.say("Lifted the halt on %s.", view.Scope(list.Halts[i]))
		}
		return c.inForce(con, remaining)
	})
}

type revokeCmd struct {
	Subject string `arg:"" help:"Their subject, name or email address."`
	Reason  string `required:"" help:"Why."`
	remote
}

func (c *revokeCmd) Run(ctx context.Context, con *console) error {
	return c.withClient(func(gate *client.Client) error {
		revoked, err := gate.Revoke(ctx, strings.TrimSpace(c.Subject), c.Reason)
		if err != nil {
			return err
		}
		if c.JSON {
			return sayJSON(con, revoked)
		}
		con.say("Revoked the tokens, waiting calls and decisions of %s%s in tenant %s. New tokens work, so disable the account at your identity provider too.",
			inert.Text(revoked.Subject), known(revoked.Name), inert.Text(revoked.Tenant))
		warnIfUnseen(con.out, revoked.Subject, revoked.Whom)
		return view.UnderWay(con.out, revoked.UnderWay)
	})
}
