package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/audit/entry"
)

type replayCmd struct {
	File  string `arg:"" help:"The candidate configuration."`
	From  string `default:"168h" placeholder:"TIME" help:"The earliest call, as a time or an age, written as for audit search."`
	Until string `placeholder:"TIME" help:"The time before which to stop; now by default."`
	All   bool   `help:"List every call that would be judged differently, as --json does, instead of the 20 commonest kinds."`
	remote
}

func (c *replayCmd) Run(ctx context.Context, con *console, gate *client.Client) error {
	now := time.Now()
	from, fromErr := entry.ParseTime("--from", c.From, now)
	until, untilErr := entry.ParseTime("--until", cmp.Or(c.Until, "now"), now)
	if err := errors.Join(fromErr, untilErr); err != nil {
		return err
	} else if !from.Before(until) {
		return errors.New("the period ends before it begins; give a --from that is earlier than --until, and than now")
	}
	bench, err := loadBench(c.File)
	if err != nil {
		return err
	}
	query := url.Values{"from": {from.Format(time.RFC3339Nano)}}
	if c.Until != "" {
		query.Set("until", until.Format(time.RFC3339Nano)) // Otherwise this machine's clock has no say in where the log ends.
	}
	if until.After(now) {
		until = now
	}
	for replay := bench.Replay(from, until); ; {
		page, err := client.Get[api.StoredCalls](ctx, gate, "/v1/replay/calls", query)
		if err != nil {
			return err
		}
		if replay.Add(page); page.Next == "" {
			report := replay.Report()
			return c.answer(con, report, "%s", report.Text(c.All))
		}
		query.Set("cursor", page.Next)
	}
}
