package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/maintenance"
)

type backupFlags struct {
	File string `arg:"" help:"The backup."`
	configFlag
	format
}

type backupCmd struct {
	backupFlags
	Force bool `help:"Replace the file, once the new backup is whole."`
}

func (c *backupCmd) Run(ctx context.Context, con *console, cfg *config.Config) error {
	switch old, err := os.Lstat(c.File); {
	case c.File == "-" || err == nil && !old.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; name one, such as nodgate.backup", c.File)
	case err == nil && !c.Force:
		return fmt.Errorf("%s exists; choose another name, or add --force", c.File)
	}
	info, err := maintenance.Backup(ctx, cfg, c.File, con.logger(slog.LevelWarn))
	if err != nil {
		return err
	}
	if c.JSON {
		return sayJSON(con, info)
	}
	con.say("Wrote %s, %s. It is sealed under the data key with the fingerprint %s.", inert.Text(c.File), humanize.IBytes(uint64(info.Bytes)), info.DataKey) //nolint:gosec // No size is negative.
	con.say("It holds no keys. A restore needs that one and the others in the keys directory of %s, so keep a copy of them.", inert.Text(cfg.DataDir))
	return nil
}

type restoreCmd struct {
	backupFlags
	Unauthenticated bool `help:"Accept a backup of format 1, which anybody could have made, although these keys are newer."`
}

func (c *restoreCmd) Run(ctx context.Context, con *console, cfg *config.Config) error {
	done, err := maintenance.Restore(ctx, cfg, c.File, c.Unauthenticated, con.logger(slog.LevelWarn))
	if err != nil {
		return err
	}
	if c.JSON {
		return sayJSON(con, done)
	}
	con.say("Restored the backup of %s. The audit log goes on as %s.", done.Taken.Format(time.RFC3339), inert.Text(done.Origin))
	con.say("%s now unknown. Grants and allowances are void, and every tenant is halted.", english.Plural(done.Unknown, "open intent is", "open intents are"))
	con.say("People have to sign in again, and to connect their MCP clients and accounts.")
	if done.Format == 1 {
		con.say("The file is of format 1: it is not encrypted, and only its directives and audit log could be checked against the keys.")
		con.say("The store is sealed. Keep a copy of its data key with the other keys, take a new backup, and then destroy this one.")
	}
	for _, name := range done.Replaced {
		con.say("The backup has put an older %[1]s key in force again. Run nodgate keys rotate %[1]s, with --compromised if that key has leaked.", name)
	}
	con.say("Start the gateway. Each tenant's administrator then repeats the revocations and halts made since the backup,")
	con.say("checks the backends for calls made since, and runs: nodgate resume %s", control.RestoreHalt)
	return nil
}
