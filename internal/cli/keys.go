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

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/state"
)

type keysCmd struct {
	Rotate  keysRotateCmd  `cmd:"" help:"Replace a key, or all of them, whether or not the gateway is running."`
	Recover keysRecoverCmd `cmd:"" help:"Go on without a key that is lost, after saying what that costs."`
}

// replacing is the flags of the commands that replace keys.
type replacing struct {
	configFlag
	Compromised bool          `help:"The old key may be in other hands: void what rests on it."`
	Secrets     string        `placeholder:"DIR" help:"A cluster's directory from nodgate credentials. Each new file is copied to its holders there."`
	Wait        time.Duration `default:"10m" placeholder:"DURATION" help:"How long other processes have to get the new files. After that the command fails, and no key has been replaced."`
	Force       bool          `help:"Replace the key after that wait in any case. A process without it stops."`
	format
}

func (c replacing) prepare(con *console, words ...string) (*config.Config, maintenance.Rotation, error) {
	r := maintenance.Rotation{Compromised: c.Compromised, Secrets: c.Secrets, Wait: c.Wait, Force: c.Force}
	r.Waiting = func(files []keys.Share, processes []string) {
		con.note("Waiting for %s.", inert.Text(strings.Join(processes, "; ")))
		for _, share := range files {
			con.note("  %s", goesTo(share))
		}
	}
	for _, word := range words {
		switch name := keys.Name(strings.ToLower(word)); {
		case slices.Contains(keys.All, name):
			r.Keys = append(r.Keys, name)
		case name == "all":
			r.Keys, r.All = append(r.Keys, keys.Names...), true
		default:
			return nil, r, fmt.Errorf("there is no key %q; the keys are decision, call, data, audit and account", word)
		}
	}
	if err := c.likeServed(); err != nil {
		return nil, r, err
	}
	cfg, err := config.Load(c.Config)
	if err == nil && cfg.NATS == nil && c.Secrets != "" {
		err = errors.New("--secrets is for a cluster, and this gateway's store is embedded")
	}
	return cfg, r, err
}

func goesTo(share keys.Share) string {
	return inert.Text(share.File) + " goes to " + english.WordSeries(share.Holders, "and")
}

func (c replacing) sayReplaced(con *console, cfg *config.Config, done []maintenance.Rotated) {
	for _, key := range done {
		con.say("Replaced the %s key. The new one is %s.", key.Key, inert.Text(cmp.Or(key.File, "the first that keys.data_command prints")))
		if cfg.NATS != nil {
			for _, share := range key.Shares() {
				con.say("  %s", goesTo(share))
			}
		}
		if key.Key == keys.Audit {
			con.say("Give verifiers the new output of nodgate audit key.")
		}
	}
}

type keysRotateCmd struct {
	Name string `arg:"" help:"One of decision, call, data, audit and account, or all."`
	replacing
}

func (c *keysRotateCmd) Run(ctx context.Context, con *console) error {
	cfg, rotation, err := c.prepare(con, c.Name)
	if err != nil {
		return err
	}
	done, err := maintenance.Rotate(ctx, cfg, rotation, con.logger(slog.LevelWarn))
	if c.JSON && err == nil {
		return sayJSON(con, done)
	}
	if c.sayReplaced(con, cfg, done); err == nil {
		con.say("Keep a copy of the new keys. Backups from before now still need the old ones.")
	}
	return err
}

type keysRecoverCmd struct {
	Name []string `arg:"" help:"One of decision, call, data, audit and account, or both call and data."`
	replacing
	Yes bool `short:"y" help:"Accept what is lost without being asked."`
}

func (c *keysRecoverCmd) Run(ctx context.Context, con *console) error {
	cfg, rotation, err := c.prepare(con, c.Name...)
	if err != nil {
		return err
	}
	done, err := maintenance.Recover(ctx, cfg, maintenance.Recovery{
		Rotation: rotation, Confirm: func(losses []string) error { return c.confirm(ctx, con, losses) },
	}, con.logger(slog.LevelWarn))
	if c.JSON && err == nil {
		return sayJSON(con, done)
	}
	if c.sayReplaced(con, cfg, done.Replaced); err != nil {
		return err
	}
	if done.Restored {
		con.say("Wrote the key's file again, from the store. Nothing was lost.")
		return nil
	}
	if done.Ended > 0 {
		con.say("Ended %s.", english.Plural(done.Ended, "open intent", ""))
	}
	con.say("Keep a copy of the new keys, and take a new backup.")
	return nil
}

func (c *keysRecoverCmd) confirm(ctx context.Context, con *console, losses []string) error {
	con.note("If there is a copy of the key anywhere, put that back instead. Going on without it cannot be undone:")
	for _, loss := range losses {
		con.note("  - %s", inert.Text(loss))
	}
	if c.Yes {
		return nil
	}
	unchanged := errors.New("nothing was changed; answer yes, or pass --yes")
	return con.require(ctx, "Go on?", unchanged, unchanged)
}

type auditRotateKeyCmd struct{ configFlag }

// Run needs no other key, and so works where only the audit service's is at hand.
func (c *auditRotateKeyCmd) Run(con *console, cfg *config.Config) error {
	dir := state.KeysDir(cfg)
	if files, err := dir.Files(keys.Audit); len(files) == 0 {
		return errors.Join(fmt.Errorf("%s has no audit key to replace; run this where the audit service's keys are", dir.Path), err)
	}
	path, err := dir.Add(keys.Audit)
	if err != nil {
		return err
	}
	con.say("Wrote %s. The audit service takes it up within seconds of every replica having it, or when it next starts.", inert.Text(path))
	con.say("Copy it to any other audit replica. Once nodgate audit key lists it, give verifiers that list and delete the older key files.")
	return nil
}
