package cli

import (
	"context"

	"github.com/nodgate/nodgate/internal/auditlog"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/client"
	"github.com/nodgate/nodgate/internal/inert"
)

type auditCmd struct {
	Tail auditTailCmd `cmd:"" help:"Show the latest entries of the audit log."`
}

type auditTailCmd struct {
	Lines  int  `short:"n" default:"20" help:"How many entries to show."`
	Follow bool `short:"f" help:"Keep showing entries as they are written."`
	remote
}

func (c *auditTailCmd) Run(ctx context.Context, con *console) error {
	table, header := &view.Table{Out: con.out}, [][]string{view.AuditHeader}
	show := func(entries []auditlog.Entry) error {
		rows := header
		header = nil
		for _, entry := range entries {
			if !c.JSON {
				rows = append(rows, view.AuditRow(entry))
			} else if err := sayAs(con, inert.JSONLine, entry); err != nil {
				return err
			}
		}
		if c.JSON {
			return nil
		}
		return table.Write(rows...)
	}
	return c.withClient(func(gate *client.Client) error {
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
	})
}
