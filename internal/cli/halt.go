package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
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
	Gateway bool    `help:"Every call of every tenant, which takes one of the configuration's operators."`
}

func (s selectors) given() bool { return s.Tool != nil || s.Subject != nil || s.Gateway }

func (s selectors) check() error {
	if s.Gateway && (s.Tool != nil || s.Subject != nil) {
		return errors.New("--gateway is for every call, so it takes no --tool or --subject")
	}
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
	withGate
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

func (c *haltCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	if c.List {
		list, err := client.Get[api.HaltList](ctx, gate, "/v1/halts", nil)
		if err != nil {
			return err
		}
		return c.answer(con, list, "%s", view.Halts(list.Halts))
	}
	scope := c.halt()
	halted, err := client.Post[api.Halted](ctx, gate, "/v1/halts", api.HaltRequest{Tool: scope.Tool, Subject: scope.Subject, Reason: c.Reason, Gateway: c.Gateway})
	if err != nil {
		return err
	}
	where := " in tenant " + inert.Text(halted.Tenant)
	if halted.Gateway {
		where = ""
	}
	return c.answer(con, halted, "Halted %s%s%s. To lift it: %s resume %s\n%s%s",
		view.Scope(halted.Halt), known(halted.Name), where, self(), inert.Text(halted.ID),
		ifUnseen(halted.Subject, halted.Whom), view.UnderWay(halted.UnderWay))
}

// known is what follows a subject that has a name.
func known(name string) string {
	if name == "" {
		return ""
	}
	return " (" + inert.Text(name) + ")"
}

// ifUnseen is a warning that keeps a misspelt subject from passing for a directive that has done its work.
func ifUnseen(subject string, whom api.Whom) string {
	if !whom.NeverSeen {
		return ""
	}
	warning := "Warning: this gateway has never seen " + inert.Text(subject) + ". This holds only for a caller with exactly that subject.\n"
	var near strings.Builder
	for _, p := range whom.Near {
		near.WriteString("  " + inert.Text(p.Subject) + known(p.Name) + "\n")
	}
	if near.Len() == 0 {
		return warning
	}
	return warning + "Did you mean:\n" + near.String()
}

type resumeCmd struct {
	ID *string `arg:"" optional:"" help:"The halt's ID. Without one, the halt that was made with the same --tool and --subject."`
	selectors
	withGate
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
	return h.Tool == c.halt().Tool && (h.Subject == c.halt().Subject || list.On != "") && !control.IsGap(h.ID) && h.Gateway == c.Gateway
}

func (c *resumeCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	list, err := client.Get[api.HaltList](ctx, gate, "/v1/halts", url.Values{"subject": {c.halt().Subject}})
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
	remaining, err := client.Delete[api.HaltList](ctx, gate, "/v1/halts", list.Halts[i].ID)
	if err != nil {
		return err
	}
	return c.answer(con, remaining, "Lifted the halt on %s.\n%s", view.Scope(list.Halts[i]), view.Halts(remaining.Halts))
}

type revokeCmd struct {
	Subject string `arg:"" help:"Their subject, name or email address."`
	Reason  string `required:"" help:"Why."`
	withGate
}

func (c *revokeCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	revoked, err := client.Post[api.Revoked](ctx, gate, "/v1/revocations", control.Revocation{Subject: strings.TrimSpace(c.Subject), Reason: c.Reason})
	if err != nil {
		return err
	}
	return c.answer(con, revoked, "Revoked the tokens, waiting calls and decisions of %s%s in tenant %s. New tokens work, so disable the account at your identity provider too.\n%s%s",
		inert.Text(revoked.Subject), known(revoked.Name), inert.Text(revoked.Tenant), ifUnseen(revoked.Subject, revoked.Whom), view.UnderWay(revoked.UnderWay))
}
