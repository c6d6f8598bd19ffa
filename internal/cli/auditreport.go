package cli

import (
	"context"
	"net/url"
	"strings"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/report"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/intent"
)

type auditReportCmd struct {
	Words []string `arg:"" optional:"" help:"Words to find in a call's summary, arguments or ID. Exact matches come first."`
	Limit int      `short:"n" placeholder:"N" help:"How many calls to show; all of them without it."`
	auditListing
}

func (c *auditReportCmd) Validate() error { return c.check(c.Limit) }

func (c *auditReportCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	show := rowWriter(con, c.JSON, view.ReportHeader, view.ReportRow)
	if c.CSV {
		show = csvWriter(con, report.CSVHeader, (*report.Call).CSV)
	}
	var first *api.CallReport
	err := c.list(con, c.Limit, func(query url.Values) (int, string, error) {
		query.Set("q", strings.Join(c.Words, " "))
		page, err := client.Get[api.CallReport](ctx, gate, "/v1/reports/calls", query)
		if err != nil {
			return 0, "", err
		} else if first == nil {
			first = &page
			c.explain(con, page.Meant)
		}
		return len(page.Calls), page.Next, show(page.Calls)
	})
	if err == nil && first.Behind {
		return errAuditBehind
	}
	return err
}

// errAuditBehind follows the output, so that no script takes a part for the whole.
var errAuditBehind = intent.Refuse(intent.CodeAuditBehind, "%s", api.AuditBehind)

type auditOverviewCmd struct {
	From string `placeholder:"TIME" default:"30d" help:"The earliest time, in UTC: such as 2026-03, 7d or 'last month'."`
	auditRange
	remote
}

func (c *auditOverviewCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	query, err := c.query(c.From)
	if err != nil {
		return err
	}
	o, err := client.Get[api.Overview](ctx, gate, "/v1/reports/overview", query)
	if err != nil {
		return err
	}
	if o.Cut {
		con.note("The range has too many calls. These figures go back to %s UTC.", entry.FormatTime(o.From))
	}
	err = c.answer(con, o, "%s", view.Overview(o.Overview))
	if err == nil && o.Behind {
		return errAuditBehind
	}
	return err
}
