package cli

import (
	"context"

	"github.com/nodgate/nodgate/internal/api/client"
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
	withGate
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
