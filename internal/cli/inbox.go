package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/inert"
)

type inboxCmd struct {
	Link inboxLinkCmd `cmd:"" default:"withargs" help:"Print a link that opens the web inbox. This is the default."`
	Code inboxCodeCmd `cmd:"" help:"Make a code that enrols one passkey, with the local issuer's key."`
}

type inboxLinkCmd struct{ remote }

func (c *inboxLinkCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	link, err := gate.InboxLink(ctx)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return sayJSON(con, link)
	case !link.ExpiresAt.IsZero():
		con.note("This link signs in whoever opens it first, as you, until %s.", link.ExpiresAt.Local().Format(time.TimeOnly))
	}
	con.say("%s", inert.Text(link.URL))
	return nil
}

type inboxCodeCmd struct {
	Subject string `arg:"" optional:"" help:"Who is to enrol a passkey. On a personal gateway, you."`
	Tenant  string `help:"Their tenant, if the issuer lists tenants."`
	issuerFlag
}

func (c *inboxCodeCmd) Run(con *console, issuer *identity.Local) error {
	if _, own := c.personalHome(); c.Subject == "" && !own {
		return errors.New("name who is to enrol a passkey")
	}
	c.Subject = cmp.Or(c.Subject, personal.Subject)
	code, err := issuer.EnrolmentCode(c.Tenant, identity.CanonicalID(strings.TrimSpace(c.Subject)), 10*time.Minute)
	if err != nil {
		return err
	}
	con.note("Paste this on the inbox's account page within ten minutes.")
	con.say("%s", code)
	return nil
}
