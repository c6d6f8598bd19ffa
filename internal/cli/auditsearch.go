package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/cli/view"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// auditRange is the flags that every question to the log takes, besides where it starts.
type auditRange struct {
	Tool  string `help:"A tool's name."`
	Until string `placeholder:"TIME" help:"The time before which to stop."`
}

// query fixes the times, so that an age means the same on every page.
func (c auditRange) query(from string) (url.Values, error) {
	query, now := url.Values{"tool": {c.Tool}}, time.Now()
	for _, end := range [][2]string{{"from", from}, {"until", c.Until}} {
		at, err := entry.ParseTime("--"+end[0], end[1], now)
		if err != nil {
			return nil, err
		} else if !at.IsZero() {
			query.Set(end[0], at.Format(time.RFC3339Nano))
		}
	}
	return query, nil
}

// auditListing is the flags that a search and a report share.
type auditListing struct {
	Intent    string `placeholder:"ID" help:"An intent's ID, or its first 8 characters or more."`
	Principal string `placeholder:"WHO" help:"Somebody who took part: a name, an email address or a subject."`
	Verdict   string `help:"A vote: approve, deny or amend."`
	Outcome   string `placeholder:"STATUS" help:"A status, such as succeeded, denied or refused."`
	From      string `placeholder:"TIME" help:"The earliest time, in UTC: such as '2026-03-01 13:00', 2026-03, 7d or 'last month'."`
	auditRange
	Cursor string `help:"Go on from where an earlier list stopped."`
	CSV    bool   `help:"Write CSV."`
	remote
}

// list calls page until that has shown limit rows, or with zero all of them.
func (c *auditListing) list(con *console, limit int, page func(url.Values) (rows int, next string, err error)) error {
	const most = 2500
	query, err := c.query(c.From)
	if err != nil {
		return err
	}
	maps.Copy(query, url.Values{"intent": {c.Intent}, "principal": {c.Principal}, "verdict": {c.Verdict}, "outcome": {c.Outcome}, "cursor": {c.Cursor}})
	for shown := 0; ; {
		query.Set("limit", strconv.Itoa(min(most, cmp.Or(limit, shown+most)-shown)))
		rows, next, err := page(query)
		if err != nil || next == "" {
			return err
		}
		if shown += rows; limit > 0 && shown >= limit {
			con.note("There may be more; go on with --cursor %s, or raise --limit.", inert.Text(next))
			return nil
		}
		query.Set("cursor", next)
	}
}

func (c *auditListing) check(limit int) error {
	if limit < 0 {
		return errors.New("--limit must be 0 or more")
	}
	if c.CSV && c.JSON {
		return errors.New("choose one of --csv and --json")
	}
	return nil
}

// explain says whom --principal was taken for, unless it is simply their subject, and what --outcome leaves out.
func (c *auditListing) explain(con *console, meant *api.Meant) {
	if strings.EqualFold(c.Outcome, string(intent.Approved)) {
		con.note("%s For every approval, use --verdict approve.", api.ApprovedIsAStatus)
	}
	switch {
	case meant == nil:
	case meant.Unseen:
		con.note("Nobody is known as %s, so it is taken for a subject.", inert.Text(meant.Subject))
		for _, near := range meant.Near {
			con.note("Did you mean %s?", inert.Text(near.String()))
		}
	case meant.Subject != c.Principal:
		con.note("Showing %s.", inert.Text(meant.String()))
	}
}

type auditSearchCmd struct {
	Event []string `help:"An event, such as decided or call_refused; or several, with commas."`
	Limit int      `short:"n" default:"100" placeholder:"N" help:"How many entries to show; 0 for all."`
	auditListing
}

func (c *auditSearchCmd) Validate() error { return c.check(c.Limit) }

func (c *auditSearchCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	meant, err := c.whom(ctx, con, gate)
	if err != nil {
		return err
	}
	c.explain(con, meant)
	show := entryWriter(con, c.JSON)
	if c.CSV {
		show = csvWriter(con, entry.CSVHeader, func(e entry.Entry) []string { return e.CSV() })
	}
	return c.list(con, c.Limit, func(query url.Values) (int, string, error) {
		if query.Set("event", strings.Join(c.Event, ",")); meant != nil {
			query.Set("principal", meant.Subject)
			query.Set("alias", meant.Alias)
		}
		found, err := client.Get[api.AuditEntries](ctx, gate, "/v1/audit/entries", query)
		if err == nil {
			err = show(found.Entries)
		}
		return len(found.Entries), found.Next, err
	})
}

// whom asks the approver service, which has the names. Without it, a search by subject still works.
func (c *auditSearchCmd) whom(ctx context.Context, con *console, gate *client.Client) (*api.Meant, error) {
	if strings.TrimSpace(c.Principal) == "" {
		return nil, nil
	}
	meant, err := client.Get[*api.Meant](ctx, gate, "/v1/reports/people", url.Values{"name": {c.Principal}})
	if failure, ok := errors.AsType[*client.Error](err); ok && (failure.Status == http.StatusNotFound || failure.Status >= http.StatusInternalServerError) {
		con.note("The approver service, which has the names, did not answer, so %s is taken for a subject.", inert.Text(c.Principal))
		return nil, nil
	}
	return meant, err
}

func entryWriter(con *console, asJSON bool) func([]entry.Entry) error {
	return rowWriter(con, asJSON, view.AuditHeader, view.AuditRow)
}

// rowWriter returns a function that adds items to a table, or to JSON Lines.
func rowWriter[T any](con *console, asJSON bool, header []string, row func(T) []string) func([]T) error {
	table, rows := &view.Table{}, [][]string{header}
	return func(items []T) error {
		for _, item := range items {
			if !asJSON {
				rows = append(rows, row(item))
			} else if err := sayAs(con, inert.JSONLine, item); err != nil {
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

func csvWriter[T any](con *console, header []string, row func(T) []string) func([]T) error {
	out, rows := csv.NewWriter(con.out), [][]string{header}
	return func(items []T) error {
		for _, item := range items {
			rows = append(rows, row(item))
		}
		defer func() { rows = nil }()
		return out.WriteAll(rows)
	}
}
