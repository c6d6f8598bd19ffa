package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
)

type auditSearchCmd struct {
	Intent    string `placeholder:"ID" help:"An intent's ID, or its first 8 characters or more."`
	Principal string `placeholder:"SUBJECT" help:"A subject that acted, or that the entry is about."`
	Tool      string `help:"A tool's name."`
	Outcome   string `placeholder:"STATUS" help:"A status, such as succeeded, denied or refused."`
	From      string `placeholder:"TIME" help:"The earliest time: RFC 3339, a date in UTC, or an age such as 24h."`
	Until     string `placeholder:"TIME" help:"The time before which to stop."`
	Limit     int    `short:"n" default:"100" help:"How many entries to show; 0 for all."`
	Cursor    string `help:"Go on from where an earlier search stopped."`
	CSV       bool   `help:"Write CSV."`
	withGate
}

func (c *auditSearchCmd) Validate() error {
	if c.Limit < 0 {
		return errors.New("--limit must be 0 or more")
	}
	if c.CSV && c.JSON {
		return errors.New("choose one of --csv and --json")
	}
	return nil
}

func (c *auditSearchCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	const page = 5000
	query := url.Values{
		"intent": {c.Intent}, "principal": {c.Principal}, "tool": {c.Tool}, "outcome": {c.Outcome},
		"from": {c.From}, "until": {c.Until}, "cursor": {c.Cursor},
	}
	show := entryWriter(con, c.JSON)
	if c.CSV {
		show = csvWriter(con)
	}
	for shown := 0; ; {
		query.Set("limit", strconv.Itoa(min(page, cmp.Or(c.Limit, shown+page)-shown)))
		found, err := client.Get[api.AuditEntries](ctx, gate, "/v1/audit/entries", query)
		if err == nil {
			err = show(found.Entries)
		}
		if err != nil || found.Next == "" {
			return err
		}
		if shown += len(found.Entries); c.Limit > 0 && shown >= c.Limit {
			con.note("There may be more; go on with --cursor %s, or raise --limit.", inert.Text(found.Next))
			return nil
		}
		query.Set("cursor", found.Next)
	}
}

// entryWriter returns a function that adds entries to a table, or to JSON Lines.
func entryWriter(con *console, asJSON bool) func([]entry.Entry) error {
	table, rows := &view.Table{}, [][]string{view.AuditHeader}
	return func(entries []entry.Entry) error {
		for _, logged := range entries {
			if !asJSON {
				rows = append(rows, view.AuditRow(logged))
			} else if err := sayAs(con, inert.JSONLine, logged); err != nil {
				return err
			}
		}
		if asJSON {
			return nil
		}
		defer func() { rows = nil }()
		return con.print(table.Add(rows))
	}
}

func csvWriter(con *console) func([]entry.Entry) error {
	out, rows := csv.NewWriter(con.out), [][]string{entry.CSVHeader}
	return func(entries []entry.Entry) error {
		for _, logged := range entries {
			rows = append(rows, logged.CSV())
		}
		defer func() { rows = nil }()
		return out.WriteAll(rows)
	}
}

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
