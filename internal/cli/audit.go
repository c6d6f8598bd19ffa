package cli

import (
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/inert"
)

type auditCmd struct {
	Tail       auditTailCmd       `cmd:"" help:"Show the latest entries of the audit log."`
	Search     auditSearchCmd     `cmd:"" help:"Find entries, newest first."`
	Report     auditReportCmd     `cmd:"" help:"Show who asked for and who approved each call, by name."`
	Overview   auditOverviewCmd   `cmd:"" help:"Show each tool's volume, approval rates and time to decide."`
	Export     auditExportCmd     `cmd:"" help:"Write the whole log, in a form that can be verified."`
	Receipt    auditReceiptCmd    `cmd:"" help:"Write the proof of who asked, who approved and what happened."`
	Verify     auditVerifyCmd     `cmd:"" help:"Check an export or a receipt, without a server."`
	Checkpoint auditCheckpointCmd `cmd:"" help:"Print the log's latest signed checkpoint."`
	Key        auditKeyCmd        `cmd:"" help:"Print the keys that verify the log."`
	RotateKey  auditRotateKeyCmd  `cmd:"" help:"Replace the key that signs the log."`
}

type auditTailCmd struct {
	Lines  int  `short:"n" default:"20" placeholder:"N" help:"How many entries to show."`
	Follow bool `short:"f" help:"Keep showing entries as they are written."`
	remote
}

func (c *auditTailCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	show := entryWriter(con, c.JSON)
	tail, err := gate.AuditTail(ctx, c.Lines)
	for ; err == nil; tail, err = gate.AuditAfter(ctx, tail.Next) {
		if err := show(tail.Entries); err != nil || !c.Follow {
			return err
		}
	}
	if c.Follow && ctx.Err() != nil {
		return nil //nolint:nilerr // An interrupt is how following ends.
	}
	return err
}

type auditExportCmd struct {
	Origin string `help:"Export the log that a restore closed, instead of the current one."`
	remote
}

func (c *auditExportCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	if !con.outTerminal {
		return gate.AuditExport(ctx, c.Origin, con.out)
	}
	// Its bytes are what is signed, so they cannot be made inert.
	return errors.New("an export is for a file or a pipe; add > audit.jsonl, or read entries with nodgate audit search")
}

type auditReceiptCmd struct {
	ID       string `arg:"" help:"The intent's ID, or its first 8 characters or more."`
	Evidence bool   `help:"Add the arguments, preview, approvers' names and policy text."`
	remote
}

func (c *auditReceiptCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	path := "/v1/audit/receipts/"
	if c.Evidence {
		path = "/v1/audit/evidence/"
	}
	receipt, err := client.Get[proof.Receipt](ctx, gate, path+url.PathEscape(c.ID), nil)
	if err != nil {
		return err
	}
	if receipt.Evidence != nil && receipt.Evidence.Call == nil {
		con.note("The arguments, preview and names are no longer retained.")
	}
	return sayJSON(con, receipt)
}

type auditCheckpointCmd struct{ remote }

func (c *auditCheckpointCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	latest, err := client.Get[api.AuditCheckpoint](ctx, gate, "/v1/audit/checkpoint", nil)
	if err != nil {
		return err
	}
	if c.JSON {
		return sayAs(con, inert.JSONLine, latest)
	}
	con.say("%s", inert.Lines(strings.TrimSuffix(latest.Checkpoint, "\n")))
	return nil
}

type auditKeyCmd struct{ remote }

// ProvideClient needs no token, since the route takes none.
func (c *auditKeyCmd) ProvideClient(ctx context.Context) (*client.Client, error) {
	if _, own := c.personalHome(); own || c.Token != "" {
		return c.remote.ProvideClient(ctx)
	}
	return client.Anonymous(c.address())
}

func (c *auditKeyCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	keys, err := gate.AuditKey(ctx)
	if err != nil {
		return err
	}
	return c.answer(con, map[string][]string{"keys": strings.Fields(keys)}, "%s", inert.Lines(strings.TrimSpace(keys)))
}
