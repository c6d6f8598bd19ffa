package maintenance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/accounts"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/embedded"
	"github.com/nodgate/nodgate/internal/upgrade"
	"github.com/nodgate/nodgate/services/audit"
)

// Backup writes the configuration's store to a file, whether or not a gateway is running on it.
func Backup(ctx context.Context, cfg *config.Config, path string, logger *slog.Logger) (backup.Info, error) {
	dir := state.KeysDir(cfg)
	answer, err := askGateway(ctx, cfg, http.MethodGet, "/backup", nil)
	if err == nil {
		defer answer.Close()
		info, err := backup.Save(ctx, path, dir, func(out io.Writer) error { _, err := io.Copy(out, answer); return err })
		if errors.Is(err, backup.ErrDamaged) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the gateway did not send a whole backup; its log says why")
		}
		return info, err
	} else if !errors.Is(err, errNoGateway) {
		return backup.Info{}, err
	}
	conn, err := connectToExisting(cfg, logger)
	if err != nil {
		return backup.Info{}, err
	}
	defer conn.Close()
	// A backup is sealed under the data key, which a store gets by its upgrade.
	if err := upgrade.Store(ctx, conn, dir, logger); err != nil {
		return backup.Info{}, err
	}
	s, err := store.Open(ctx, conn, store.LookOnly)
	if err != nil {
		return backup.Info{}, fmt.Errorf("there is no store to back up; check data_dir and nats in the configuration: %w", err)
	}
	return backup.Save(ctx, path, dir, func(out io.Writer) error { return backup.Write(ctx, out, s, dir) })
}

// connectToExisting leaves no empty store behind where there was none.
func connectToExisting(cfg *config.Config, logger *slog.Logger) (*store.Conn, error) {
	if cfg.NATS == nil && !embedded.Exists(cfg.DataDir) {
		return nil, fmt.Errorf("there is no store in %s; check data_dir, and run this as the gateway's user", cfg.DataDir)
	}
	return connect(cfg, logger)
}

// Restored is what a restore did.
type Restored struct {
	backup.Info
	// Unknown counts the intents that were open in the backup.
	Unknown int `json:"unknown"`
	// Origin is the audit log's new one.
	Origin string `json:"origin"`
	// Replaced lists the keys that have a newer file than the one that the backup has put in force again.
	Replaced []keys.Name `json:"replaced,omitempty"`
}

// Restore fills the configuration's store from a backup. No gateway starts on it unless every step succeeds.
// trusted vouches for a file of format 1.
func Restore(ctx context.Context, cfg *config.Config, path string, trusted bool, logger *slog.Logger) (done Restored, err error) {
	dir := state.KeysDir(cfg)
	file, err := backup.Open(ctx, path, dir)
	if _, missing := errors.AsType[*backup.MissingKeyError](err); missing {
		return done, fmt.Errorf("%w. A backup holds no keys; copy here those that the gateway had when it was taken", err)
	} else if err != nil {
		return done, err
	}
	defer file.Close()
	// Keys with a data key among them have made sealed backups, and a forger would offer the format that has no seal.
	if held, err := dir.Files(keys.Data); file.Format == 1 && !trusted && (len(held) > 0 || dir.FromCommand(keys.Data) || err != nil) {
		return done, errors.Join(fmt.Errorf("%s is of format 1, so nothing shows who made it; if you know that it is your own, add --unauthenticated", path), err)
	}
	for _, name := range []keys.Name{keys.Decision, keys.Audit} {
		if held, err := dir.Private(name); len(held) == 0 || err != nil {
			return done, errors.Join(fmt.Errorf("a backup holds no keys, and the %s key is not here; copy the gateway's keys to %s first", name, dir.Path), err)
		}
	}
	var older *upgrade.Backup
	if file.Format == 1 {
		if older, err = upgrade.CheckBackup(ctx, file.Each, dir); err != nil {
			return done, fmt.Errorf("%s: %w", path, err)
		}
	}
	conn, err := connect(cfg, logger)
	if err != nil {
		return done, err
	}
	defer conn.Close()
	restore, err := backup.BeginRestore(ctx, conn)
	if err != nil {
		return done, err
	}
	if older != nil {
		err = older.Load(ctx, conn)
	} else {
		err = file.Each(func(s backup.Snapshot, data io.Reader) error { return restore.Load(ctx, s, data) })
	}
	if err == nil {
		done, err = disarm(ctx, cfg, conn, file.Info, logger)
	}
	if err == nil {
		err = restore.Finish(ctx)
	}
	if err != nil {
		return done, fmt.Errorf("the restore did not finish, and no gateway starts on this store until one does: %w", err)
	}
	return done, nil
}

// disarm halts every tenant, ends every open intent as unknown, and drops the credentials that may have been withdrawn since.
func disarm(ctx context.Context, cfg *config.Config, conn *store.Conn, from backup.Info, logger *slog.Logger) (done Restored, err error) {
	done.Info = from
	if err := conn.Complete(ctx); err != nil {
		return done, err
	}
	s, err := state.Open(ctx, cfg, conn, state.Options{Needs: keys.Needs{Decision: true, Data: true}, Creation: state.Never, Logger: logger})
	if err != nil {
		return done, err
	}
	if done.Origin, err = audit.OpenOrigin(ctx, s.Audit, AuditKeys(s)); err != nil {
		return done, err
	}
	if err := give(ctx, s, control.Event{Restore: &control.Restore{Checksum: from.Checksum, Taken: from.Taken}}); err != nil {
		return done, err
	}
	// No provider is told, since this may be a drill beside the gateway that still uses those tokens.
	if err := errors.Join(accounts.Forget(ctx, s.Store.Stream(store.Meta)), channels.SignEverybodyOut(ctx, s.Store.Stream(store.Channels))); err != nil {
		return done, err
	}
	if done.Replaced, err = replacedSince(ctx, s); err != nil {
		return done, err
	}
	done.Unknown, err = changeOpen(ctx, s, func(in *intent.Intent) (*intent.Event, error) { return in.Restore(time.Now()) })
	return done, err
}

func replacedSince(ctx context.Context, s *state.State) (names []keys.Name, err error) {
	inUse, err := keys.InUse(ctx, s.Store.Log(store.Keys))
	for _, name := range keys.All {
		held, _ := s.Keys.Dir.Fingerprints(ctx, name) // Those that a restore needs have been read.
		if slices.Index(held, inUse[name]) > 0 {
			names = append(names, name)
		}
	}
	return names, err
}
