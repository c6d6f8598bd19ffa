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

// selectors name a halt. With none, it is of the whole tenant.
type selectors struct {
	Tool    word `xor:"tool" help:"Only the calls of this tool."`
	Subject word `xor:"subject" help:"Only the calls of this caller: a subject, a name or an email address."`
	Gateway bool `xor:"tool,subject" help:"Every call of every tenant, which takes one of the configuration's operators."`
}

type haltCmd struct {
	selectors
	Reason string `xor:"reason" help:"Why. Agents are told."`
	List   bool   `xor:"tool,subject,reason" help:"List the halts in force instead."`
	remote
}

func (c *haltCmd) Validate() error {
	if !c.List && c.Reason == "" {
		return errors.New("give a --reason, or --list to see the halts in force")
	}
	return nil
}

func (c *haltCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	if c.List {
		list, err := client.Get[api.HaltList](ctx, gate, "/v1/halts", nil)
		if err != nil {
			return err
		}
		return c.answer(con, list, "%s", view.Halts(list.Halts))
	}
	halted, err := client.Post[api.Halted](ctx, gate, "/v1/halts", api.HaltRequest{Tool: string(c.Tool), Subject: string(c.Subject), Reason: c.Reason, Gateway: c.Gateway})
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
func known(name string) string { return view.Aside(inert.Text(name)) }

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
	ID word `arg:"" optional:"" help:"The halt's ID. Without one, the halt that was made with the same --tool and --subject."`
	selectors
	remote
}

func (c *resumeCmd) Validate() error {
	if c.ID != "" && c.selectors != (selectors{}) {
		return errors.New("name the halt by its ID, or by --tool and --subject, but not both")
	}
	return nil
}

func (c *resumeCmd) names(list api.HaltList, h control.Halt) bool {
	if c.ID != "" {
		return strings.EqualFold(string(c.ID), h.ID)
	}
	return h.Tool == string(c.Tool) && (h.Subject == string(c.Subject) || list.On != "") && !control.IsGap(h.ID) && h.Gateway == c.Gateway
}

func (c *resumeCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	list, err := client.Get[api.HaltList](ctx, gate, "/v1/halts", url.Values{"subject": {string(c.Subject)}})
	if err != nil {
		return err
	}
	if control.IsGap(string(c.ID)) {
		// The process that answers may have read the directives before they were lost.
		list.Halts = append(list.Halts, control.Halt{ID: string(c.ID)})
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
	Subject word   `arg:"" help:"Their subject, name or email address."`
	Reason  string `required:"" help:"Why."`
	remote
}

func (c *revokeCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	revoked, err := client.Post[api.Revoked](ctx, gate, "/v1/revocations", control.Revocation{Subject: string(c.Subject), Reason: c.Reason})
	if err != nil {
		return err
	}
	return c.answer(con, revoked, "Revoked the tokens, waiting calls and decisions of %s%s in tenant %s. New tokens work, so disable the account at your identity provider too.\n%s%s",
		inert.Text(revoked.Subject), known(revoked.Name), inert.Text(revoked.Tenant), ifUnseen(revoked.Subject, revoked.Whom), view.UnderWay(revoked.UnderWay))
}
