package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/pace"
)

const (
	accountsPath = "/v1/accounts"
	// connectWithin is as long as the gateway waits for a provider's answer.
	connectWithin = 10 * time.Minute
)

type accountsCmd struct {
	List    accountsListCmd    `cmd:"" default:"withargs" help:"List the backends at which calls run as you. This is the default."`
	Connect accountsConnectCmd `cmd:"" help:"Connect your account at a backend, in the browser."`
	Remove  accountsRemoveCmd  `cmd:"" help:"Remove your account at a backend. Your calls that wait there will not run."`
}

type accountsListCmd struct{ remote }

func (c *accountsListCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	list, err := client.Get[api.AccountList](ctx, gate, accountsPath, nil)
	if err != nil {
		return err
	} else if c.JSON || len(list.Accounts) == 0 {
		return c.answer(con, list, "No backend of this gateway has people connect their accounts.")
	}
	rows := [][]string{{"BACKEND", "STATUS", "ACCOUNT", "SINCE"}}
	for _, account := range list.Accounts {
		since := "-"
		if !account.ConnectedAt.IsZero() {
			since = account.ConnectedAt.Local().Format(time.DateTime)
		}
		rows = append(rows, []string{inert.Text(account.Backend), inert.Text(strings.ReplaceAll(string(account.Status), "_", " ")), inert.Text(cmp.Or(account.Name, "-")), since})
	}
	return con.print(view.Columns("", rows))
}

type accountsConnectCmd struct {
	Backend string `arg:"" help:"The backend's name, as nodgate accounts lists it."`
	remote
}

func (c *accountsConnectCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	before, err := findAccount(ctx, gate, c.Backend)
	if err != nil {
		return err
	}
	link, err := client.Post[api.InboxLink](ctx, gate, accountsPath+"/"+url.PathEscape(before.Backend)+"/links", struct{}{})
	if err != nil {
		return err
	}
	con.note("To connect your account at %s, open this page:\n\n  %s\n", inert.Text(before.Backend), inert.Text(link.URL))
	if !link.ExpiresAt.IsZero() {
		con.note("It signs in whoever opens it first, as you, until %s.", link.ExpiresAt.Local().Format(time.TimeOnly))
	}
	for giveUp := time.Now().Add(connectWithin); time.Now().Before(giveUp); {
		if !pace.Sleep(ctx, time.Second/2) {
			return ctx.Err()
		}
		if now, err := findAccount(ctx, gate, c.Backend); err != nil {
			return err
		} else if now.ConnectedAt.After(before.ConnectedAt) {
			return c.answer(con, now, "Connected. Your agents' calls to %s now run as %s.", inert.Text(now.Backend), inert.Text(cmp.Or(now.Name, "you")))
		}
	}
	return errors.New("no account was connected within ten minutes; run this again")
}

func findAccount(ctx context.Context, gate *client.Client, backend string) (api.Account, error) {
	list, err := client.Get[api.AccountList](ctx, gate, accountsPath, nil)
	if err != nil {
		return api.Account{}, err
	}
	if i := slices.IndexFunc(list.Accounts, func(a api.Account) bool { return a.Backend == strings.TrimSpace(backend) }); i >= 0 {
		return list.Accounts[i], nil
	}
	return api.Account{}, fmt.Errorf("people connect no accounts at a backend %q; nodgate accounts lists those at which they do", backend)
}

type accountsRemoveCmd struct {
	Backend string `arg:"" help:"The backend's name, as nodgate accounts lists it."`
	remote
}

func (c *accountsRemoveCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	account, err := findAccount(ctx, gate, c.Backend)
	if err != nil {
		return err
	}
	list, err := client.Delete[api.AccountList](ctx, gate, accountsPath, account.Backend)
	if err != nil {
		return err
	}
	return c.answer(con, list, "Removed. No call runs under your account at %s until you connect it again.", inert.Text(account.Backend))
}
