package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/inert"
)

// selectors name a halt. They are pointers so that an empty variable in a script is not taken for the whole tenant.
type selectors struct {
	Tool    *string `help:"Only the calls of this tool."`
	Subject *string `help:"Only the calls of this caller."`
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
		h.Subject = identity.CanonicalID(strings.TrimSpace(*s.Subject))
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
		con.say("Halted %s. To lift it: %s resume %s", view.Scope(halted.Halt), self(), inert.Text(halted.ID))
		return view.UnderWay(con.out, halted.UnderWay)
	})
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

func (c *resumeCmd) names(h control.Halt) bool {
	if c.ID != nil {
		return strings.EqualFold(strings.TrimSpace(*c.ID), h.ID)
	}
	return h.Tool == c.halt().Tool && h.Subject == c.halt().Subject && !control.IsGap(h.ID)
}

func (c *resumeCmd) Run(ctx context.Context, con *console) error {
	return c.withClient(func(gate *client.Client) error {
		list, err := gate.Halts(ctx)
		if err != nil {
			return err
		}
		if c.ID != nil && control.IsGap(*c.ID) {
			// The process that answers may have read the orders before they were lost.
			list.Halts = append(list.Halts, control.Halt{ID: *c.ID})
		}
		i := slices.IndexFunc(list.Halts, c.names)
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
	Subject string `arg:"" help:"The oid or sub in their tokens, as show prints it."`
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
		con.say("Revoked the tokens, waiting calls and decisions of %s. New tokens work, so disable the account at your identity provider too.", inert.Text(revoked.Subject))
		return view.UnderWay(con.out, revoked.UnderWay)
	})
}
