package gateway

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/services/audit"
)

// serveBackups lets nodgate backup reach the embedded store, which has no port.
func (g *Gateway) serveBackups() {
	if g.cfg.NATS != nil {
		return
	}
	listener, err := backup.Listen(g.cfg.DataDir)
	if err != nil {
		g.opts.Log.Info("backups need the gateway stopped, since their socket cannot be opened; a shorter data_dir may help", "error", err)
		return
	}
	g.background(func(ctx context.Context) { backup.Serve(ctx, listener, g.conn, g.opts.Log) })
}

// Backup writes the configuration's store to a file, whether or not a gateway is running on it.
func Backup(ctx context.Context, cfg *config.Config, path string, log *slog.Logger) (backup.Info, error) {
	var unreached error
	if cfg.NATS == nil {
		running, err := new(net.Dialer).DialContext(ctx, "unix", backup.Socket(cfg.DataDir))
		if err == nil {
			return backup.Receive(ctx, path, running)
		}
		unreached = err
		if _, err := os.Stat(filepath.Join(cfg.DataDir, "jetstream")); err != nil {
			return backup.Info{}, fmt.Errorf("there is no store to back up; check data_dir, and run this as the gateway's user: %w", err)
		}
	}
	conn, err := connectAsOwner(cfg, log)
	if err != nil && unreached != nil {
		err = fmt.Errorf("%w\nno gateway answers on the backup socket either: %w", err, unreached)
	}
	if err != nil {
		return backup.Info{}, err
	}
	defer conn.Close()
	return backup.Save(path, func(out io.Writer) error { return backup.Write(ctx, out, conn) })
}

// Restored is what a restore did.
type Restored struct {
	backup.Info
	// Unknown counts the intents that were open in the backup.
	Unknown int `json:"unknown"`
	// Origin is the audit log's new one.
	Origin string `json:"origin"`
}

// Restore fills the configuration's store from a backup. No gateway starts on it unless every step succeeds.
func Restore(ctx context.Context, cfg *config.Config, path string, log *slog.Logger) (done Restored, err error) {
	file, err := backup.Open(path)
	if err != nil {
		return done, err
	}
	defer file.Close()
	keys := keyring{dir: filepath.Join(cfg.DataDir, "keys")}
	if _, err = os.Stat(keys.path("decision.key")); err == nil {
		_, err = keys.audit(false)
	}
	if err != nil {
		return done, fmt.Errorf("a backup holds no keys; copy the gateway's keys to %s first: %w", keys.dir, err)
	}
	conn, err := connectAsOwner(cfg, log)
	if err != nil {
		return done, err
	}
	defer conn.Close()
	restore, err := store.BeginRestore(ctx, conn)
	if err != nil {
		return done, err
	}
	if done, err = fill(ctx, restore, file, keys, log); err != nil {
		return done, fmt.Errorf("the restore did not finish, and no gateway starts on this store until one does: %w", err)
	}
	return done, nil
}

func fill(ctx context.Context, restore *store.Restore, file *backup.File, keys keyring, log *slog.Logger) (done Restored, err error) {
	done.Info = file.Info
	if err := file.Each(func(s store.Snapshot, data io.Reader) error { return restore.Load(ctx, s, data) }); err != nil {
		return done, err
	}
	if keys.store, err = restore.Open(ctx, log); err != nil {
		return done, err
	}
	key, err := keys.decisionPrivate(ctx)
	if err != nil {
		return done, err
	}
	if done.Origin, err = audit.OpenOrigin(ctx, keys.store, keys.audit); err != nil {
		return done, err
	}
	if done.Unknown, err = keys.store.Disarm(ctx, key, control.Restore{Checksum: file.Checksum, Taken: file.Taken}); err != nil {
		return done, err
	}
	return done, restore.Finish(ctx)
}
