package cli

import (
	"context"
	"io"
	"slices"

	"github.com/nodgate/nodgate/internal/cli/doctor"
	"github.com/nodgate/nodgate/internal/inert"
)

type doctorCmd struct {
	processFlags
	Token                 string   `env:"NODGATE_TOKEN" placeholder:"TOKEN" help:"A token to judge, or - to read it from standard input."`
	NATSMonitor           []string `name:"nats-monitor" placeholder:"URL" help:"The NATS servers' monitoring URLs, to see whether they sync."`
	NATSSystemCredentials string   `name:"nats-system-credentials" placeholder:"FILE" help:"Credentials of the NATS system account, for the same."`
	format
}

func (c *doctorCmd) Run(ctx context.Context, con *console) error {
	if err := c.likeServed(); err != nil {
		return err
	}
	if c.Token == "-" {
		// One byte more than a token may have, so that a longer one is refused and not cut.
		token, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(con.in, 64<<10+1)) })
		if err != nil {
			return err
		}
		c.Token = string(token)
	}
	findings := doctor.Examine(ctx, doctor.Options{
		File: c.Config, Services: c.services(), Token: c.Token, Monitors: c.NATSMonitor, SystemCredentials: c.NATSSystemCredentials,
	})
	if ctx.Err() != nil {
		return ctx.Err()
	}
	healthy := !slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Result == doctor.Failed })
	if c.JSON {
		if err := sayJSON(con, struct {
			OK       bool             `json:"ok"`
			Findings []doctor.Finding `json:"findings"`
		}{healthy, findings}); err != nil {
			return err
		}
	} else {
		for _, f := range findings {
			if con.say("%-9s  %s: %s", f.Result, inert.Text(f.Check), inert.Text(f.Detail)); f.Fix != "" {
				con.say("%9s  fix: %s", "", inert.Text(f.Fix))
			}
		}
	}
	if !healthy {
		return exitFailed
	}
	return nil
}
