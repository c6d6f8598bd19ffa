package cli

import (
	"context"
	"log/slog"

	"github.com/nodgate/nodgate/internal/cli/credentials"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/state"
)

type credentialsCmd struct {
	Dir       string   `arg:"" optional:"" default:"secrets" help:"The directory to make."`
	NATSHosts []string `name:"nats-hosts" default:"nats-0,nats-1,nats-2,*.nats,localhost,127.0.0.1" placeholder:"HOST" help:"The names and addresses for the NATS servers' certificate."`
}

func (c *credentialsCmd) Run(con *console) error {
	if err := credentials.Generate(c.Dir, c.NATSHosts); err != nil {
		return err
	}
	con.say(`Wrote, in %s, a directory for each holder. Give each only its own:
  nats       the servers' certificate, and the users' public keys
  mcp        a NATS user, the data key and the call key
  approver   a NATS user, the data key and the decision key, which can approve any call
  executor   a NATS user, the data key and the account key; backend secrets are yours to add
  audit      a NATS user and the checkpoint key
  provision  the NATS user that can create and delete streams, for "nodgate provision"
  operator   that user and every key, for "nodgate keys" and "nodgate restore"; keep it off the servers
  system     the NATS user that manages the servers; nodgate does not use it`, c.Dir)
	return nil
}

type provisionCmd struct {
	configFlag
	Fresh    bool `xor:"creation" help:"Make an empty store although there has been one. Its halts, revocations, budgets and business keys are forgotten."`
	Existing bool `xor:"creation" help:"Make no store where there is none, as a job that runs at every start should."`
}

func (c *provisionCmd) Run(ctx context.Context, con *console, cfg *config.Config) error {
	creation := state.IfNeverUsed
	if c.Fresh {
		creation = state.Always
	} else if c.Existing {
		creation = state.Never
	}
	if err := maintenance.Provision(ctx, cfg, creation, con.logger(slog.LevelInfo)); err != nil {
		return err
	}
	con.say("The streams are ready.")
	return nil
}
