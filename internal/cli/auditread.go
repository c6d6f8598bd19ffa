package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/inert"
)

type auditExportCmd struct {
	Origin string `help:"Export the log that a restore closed, instead of the current one."`
	withGate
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
	withGate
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

type auditCheckpointCmd struct{ withGate }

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

func (c *auditKeyCmd) Run(ctx context.Context, con *console) error {
	c.Token = cmp.Or(c.Token, "none") // The route takes none, and a client always sends one.
	return c.withClient(func(gate *client.Client) error {
		keys, err := gate.AuditKey(ctx)
		if err != nil {
			return err
		}
		return c.answer(con, map[string][]string{"keys": strings.Fields(keys)}, "%s", inert.Lines(strings.TrimSpace(keys)))
	})
}
