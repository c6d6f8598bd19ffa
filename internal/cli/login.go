package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pkg/browser"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/login"
	"github.com/nodgate/nodgate/internal/inert"
)

type loginCmd struct {
	Issuer string `help:"The issuer to sign in with, if the gateway has several."`
	Fresh  bool   `help:"Authenticate again, to change account or to approve a call that takes step-up."`
	Device bool   `help:"Enter a code in a browser on any machine, instead of opening one here."`
	gatewayFlag
}

func (c *loginCmd) Run(ctx context.Context, con *console) error {
	anybody, err := client.Anonymous(c.address())
	if err != nil {
		return err
	}
	address := anybody.URL()
	offered, err := client.Get[api.Logins](ctx, anybody, "/v1/logins", nil)
	if err != nil {
		return err
	}
	how, err := c.choose(offered.Logins)
	if err != nil {
		return err
	}
	var me api.Identity
	err = login.SignIn(ctx, login.Request{
		Gateway: address, Login: how, Fresh: c.Fresh, Device: c.Device,
		Prompt: func(page, code string) {
			if code != "" {
				con.note("Open %s and enter the code %s\nWaiting for you to sign in...", inert.Text(page), inert.Text(code))
				return
			}
			con.note("Sign in on this page, or stop and use --device if this machine has no browser:\n\n  %s\n", inert.Text(page))
			if con.errTerminal {
				go browser.OpenURL(page) //nolint:errcheck // The address has been printed.
			}
		},
		Check: func(token string) error {
			gate, err := client.New(address, token)
			if err == nil {
				me, err = client.Post[api.Identity](ctx, gate, "/v1/logins", struct{}{})
			}
			return err
		},
	})
	if err == nil {
		con.say("You are signed in to %s as %s%s, in tenant %s.\nRoles: %s\nCommands for it use this sign-in while NODGATE_TOKEN is unset.",
			address, inert.Text(me.Subject), known(me.Name), inert.Text(me.Tenant), inert.Text(cmp.Or(strings.Join(me.Roles, ", "), "none")))
	}
	return err
}

func (c *loginCmd) choose(offered []api.Login) (api.Login, error) {
	var names []string
	for _, how := range offered {
		names = append(names, how.Issuer)
	}
	switch i := slices.Index(names, c.Issuer); {
	case i >= 0:
		return offered[i], nil
	case len(offered) == 0:
		return api.Login{}, errors.New("no issuer of this gateway has sign_in.cli_client_id; register a public client at the provider and name it there, or with the local issuer, use nodgate token --approver")
	case len(offered) == 1 && c.Issuer == "":
		return offered[0], nil
	}
	return api.Login{}, fmt.Errorf("choose with --issuer among %s", strings.Join(names, ", "))
}

type logoutCmd struct{ gatewayFlag }

func (c *logoutCmd) Run(ctx context.Context, con *console) error {
	address, err := client.Address(c.address())
	if err != nil {
		return err
	}
	if token, _ := login.Token(ctx, address); token != "" { // One that cannot be used has only to be forgotten.
		gate, err := client.New(address, token)
		if err == nil {
			_, err = client.Delete[api.Identity](ctx, gate, "/v1/logins", "current")
		}
		if err != nil {
			con.note("The audit log will not show this sign-out: %v", err)
		}
	}
	switch had, err := login.Forget(ctx, address); {
	case err != nil:
		return err
	case had:
		con.say("You are signed out of %s.", address)
	default:
		con.say("You were not signed in to %s.", address)
	}
	return nil
}
