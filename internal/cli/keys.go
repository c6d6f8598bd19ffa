package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/state"
)

type keysCmd struct {
	Rotate keysRotateCmd `cmd:"" help:"Replace a key, or all of them, whether or not the gateway is running."`
}

type keysRotateCmd struct {
	Name        string        `arg:"" help:"One of decision, call, data and audit, or all."`
	Config      string        `short:"c" env:"NODGATE_CONFIG" default:"nodgate.yaml" placeholder:"FILE" help:"The configuration file; nodgate.yaml by default."`
	Compromised bool          `help:"The old key may be in other hands: void what rests on it."`
	Wait        time.Duration `default:"10m" placeholder:"DURATION" help:"How long other processes have to get the new files; 10m by default."`
	Force       bool          `help:"Replace the key after that wait in any case. A process without it stops."`
	JSON        bool          `help:"Write JSON."`
}

func (c *keysRotateCmd) Run(ctx context.Context, con *console) error {
	names := keys.Names
	if name := keys.Name(strings.ToLower(c.Name)); slices.Contains(names, name) {
		names = []keys.Name{name}
	} else if name != "all" {
		return fmt.Errorf("there is no key %q; name one of %v, or all", c.Name, keys.Names)
	}
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	done, err := maintenance.Rotate(ctx, cfg, maintenance.Rotation{
		Keys: names, Compromised: c.Compromised, Wait: c.Wait, Force: c.Force,
		Waiting: func(files, processes []string) {
			con.note("Waiting until these processes have their files of %s: %s", inert.Text(strings.Join(files, ", ")), inert.Text(strings.Join(processes, "; ")))
		},
	}, con.logger(slog.LevelWarn))
	if c.JSON && err == nil {
		return sayJSON(con, done)
	}
	for _, key := range done {
		con.say("Replaced the %s key. The new one is %s.", key.Key, inert.Text(cmp.Or(key.File, "the first that keys.data_command prints")))
	}
	if err == nil {
		con.say("Keep a copy of the new keys. Backups from before now still need the old ones.")
	}
	return err
}

type auditRotateKeyCmd struct {
	Config string `short:"c" env:"NODGATE_CONFIG" default:"nodgate.yaml" placeholder:"FILE" help:"The configuration file; nodgate.yaml by default."`
}

// Run needs no other key, and so works where only the audit service's is at hand.
func (c *auditRotateKeyCmd) Run(con *console) error {
	cfg, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	dir := state.KeysDir(cfg)
	if files, err := dir.Files(keys.Audit); len(files) == 0 {
		return errors.Join(fmt.Errorf("%s has no audit key to replace; run this where the audit service's keys are", dir.Path), err)
	}
	path, err := dir.Add(keys.Audit)
	if err != nil {
		return err
	}
	con.say("Wrote %s. The audit service takes it up within seconds, or when it next starts.", inert.Text(path))
	con.say("Copy it to any other audit replica. Once nodgate audit key lists it, give verifiers that list and delete the older key files.")
	return nil
}
