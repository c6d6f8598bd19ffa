package cli

import (
	"context"
	"log/slog"

	"github.com/nodgate/nodgate/internal/cli/credentials"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/gateway"
)

type credentialsCmd struct {
	Dir       string   `arg:"" optional:"" default:"secrets" help:"The directory to make; secrets by default."`
	NATSHosts []string `name:"nats-hosts" default:"nats-0,nats-1,nats-2,*.nats,localhost,127.0.0.1" placeholder:"HOST" help:"The names and addresses of the NATS servers; by default those that Compose and Kubernetes use, and loopback."`
}

func (c *credentialsCmd) Run(con *console) error {
	if err := credentials.Generate(c.Dir, c.NATSHosts); err != nil {
		return err
	}
	con.say(`Wrote, in %s, a directory for each holder. Give each only its own:
  nats       the servers' certificate, and the users' public keys
  mcp        a NATS user and the call key
  approver   a NATS user and the decision key, which can approve any call
  executor   a NATS user; backend secrets are yours to add
  audit      a NATS user and the checkpoint key
  provision  the NATS user that can create and delete streams, for "nodgate provision"
  system     the NATS user that manages the servers; nodgate does not use it`, c.Dir)
	return nil
}

type provisionCmd struct {
	Config string `short:"c" env:"NODGATE_CONFIG" default:"nodgate.yaml" placeholder:"FILE" help:"The configuration file; nodgate.yaml by default."`
}

func (c *provisionCmd) Run(ctx context.Context, con *console) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	if err := gateway.Provision(ctx, cfg, con.logger(slog.LevelInfo)); err != nil {
		return err
	}
	con.say("The streams are ready.")
	return nil
}
