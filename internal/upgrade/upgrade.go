// Package upgrade turns a format 1 store, or a backup of one, into today's format.
//
// Sequences are signed and retention goes by records' times, so both have to stay. Only NATS's
// snapshots can set them: each stream is copied, sealed on the way, deleted, and restored from the copy.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Store upgrades a store that needs it, or finishes an upgrade that was interrupted at any point.
func Store(ctx context.Context, conn *store.Conn, dir keys.Dir, logger *slog.Logger) error {
	if due, err := isDue(ctx, conn); !due {
		return err
	}
	if conn.APIPrefix != "" {
		return fmt.Errorf("%w, and this NATS user may not upgrade it; %s", store.ErrOlderFormat, howToUpgrade)
	}
	err := conn.CheckServers(ctx)
	if err == nil {
		err = run(ctx, conn, dir, logger)
	}
	if errors.Is(err, errKeyMissing) {
		return fmt.Errorf("%w, and %w; %s", store.ErrOlderFormat, err, howToUpgrade)
	} else if err != nil {
		return fmt.Errorf("upgrading the store from format 1: %w", err)
	}
	return nil
}

const howToUpgrade = "stop every gateway, and run nodgate provision once as the NATS user that made the streams, " +
	"with decision.key, decision.pub, call.key, the newest audit.N.key and a data key in its keys directory"

// isDue goes by DECISIONS, which is the first stream to be marked and the last to be opened.
func isDue(ctx context.Context, conn *store.Conn) (bool, error) {
	info, err := conn.Info(ctx, store.Decisions)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("stream %s: %w", store.Decisions, err)
	}
	marks := info.Config.Metadata
	return marks[store.TaskKey] == "" && (marks[store.FormatKey] == format1 || marks[store.UpgradeKey] != ""), nil
}

// An upgrader owns the journal.
type upgrader struct {
	*journal
	conn   *store.Conn
	dir    keys.Dir
	logger *slog.Logger
}

func run(ctx context.Context, shared *store.Conn, dir keys.Dir, logger *slog.Logger) (err error) {
	u := &upgrader{dir: dir, logger: logger}
	if u.conn, err = shared.Single(); err != nil {
		return err
	}
	defer u.conn.Conn.Close()
	if u.journal, err = takeJournal(ctx, u.conn, logger); err != nil {
		return err
	}
	if due, err := isDue(ctx, u.conn); err != nil {
		return err
	} else if !due {
		return remove(ctx, u.conn, workStream) // Another process has done it meanwhile.
	}
	if u.Copies == nil {
		if err := u.prepare(ctx); err != nil {
			return err
		}
	}
	for _, copied := range u.Copies[u.Loaded:] {
		if err := u.replace(ctx, copied); err != nil {
			return fmt.Errorf("replacing %s, which the next start or nodgate provision goes on with: %w", copied.Config.Name, err)
		}
	}
	return u.finish(ctx)
}

// step names a point between two changes.
func (u *upgrader) step(name, stream string) {
	u.logger.Debug("upgrading the store", "step", name, "stream", stream)
}

// prepare makes the copies. If it cannot, it leaves the store as the older version can run on it.
func (u *upgrader) prepare(ctx context.Context) error {
	found, err := u.conn.Survey(ctx)
	if err != nil {
		return err
	}
	var older, newer int
	for _, name := range rewritten {
		if info := found[name]; info != nil && info.Config.Metadata[store.FormatKey] == format1 {
			older++
		} else if info != nil {
			newer++
		}
	}
	switch {
	case !store.Used(found), newer == len(rewritten) && found[store.Decisions].Config.Metadata[store.UpgradeKey] != "":
		return nil // Only the streams' settings are left to change.
	case older < len(rewritten):
		return errors.Join(log.Damaged("some of its streams are missing, or have another format"), remove(ctx, u.conn, workStream))
	}
	if err := u.copyAll(ctx, found); err != nil {
		if u.Copies = nil; u.save(ctx) == nil && u.reopen(ctx, found) == nil {
			err = fmt.Errorf("%w. The store is as it was", err)
		}
		return err
	}
	return nil
}

func (u *upgrader) copyAll(ctx context.Context, found map[string]*jetstream.StreamInfo) error {
	// An earlier attempt may have left copies and keys. Nothing rests on them yet.
	if err := errors.Join(u.log.Purge(ctx, log.Everything, u.revision), remove(ctx, u.conn, store.Keys)); err != nil {
		return err
	}
	if err := errors.Join(checkUnused(ctx, u.conn), checkRoom(ctx, u.conn, found)); err != nil {
		return err
	}
	old, err := findKeys(ctx, func(stream string, read func(io.Reader) error) error {
		_, err := u.snapshot(ctx, stream, read)
		return err
	}, u.dir)
	if err != nil {
		return err
	}
	u.logger.Info("upgrading the store from format 1; if this is interrupted, the next start goes on with it", "records", found[store.Intents].State.Msgs)
	if err := u.close(ctx, found); err != nil {
		return err
	}
	w, err := newRewriter(ctx, u.conn, old, u.dir)
	if err != nil {
		return err
	}
	u.step("made", store.Keys)
	for _, name := range rewritten {
		copied, err := u.copy(ctx, w, found[name].Config)
		if err != nil {
			return fmt.Errorf("sealing a copy of %s: %w", name, err)
		}
		u.Copies = append(u.Copies, copied)
		u.step("copied", name)
	}
	if u.Bookmark, err = w.survey.Bookmark(w.largest / 2); err != nil { // It has to fit into the journal.
		return err
	}
	// This is the commit point. After it, only the copies and KEYS count.
	u.Tally = w.tally
	return u.save(ctx)
}

// close keeps gateways of either version from starting, and one that has been overlooked from writing.
// The older version refuses the format. TaskKey is not used, since a restore deletes a store that has it.
func (u *upgrader) close(ctx context.Context, found map[string]*jetstream.StreamInfo) error {
	for _, name := range slices.Concat([]string{store.Decisions}, rewritten) {
		config := closed(found[name].Config)
		if name == store.Decisions {
			config.Metadata = u.conn.Config(name).Metadata
			config.Metadata[store.UpgradeKey] = format1
		}
		if err := update(ctx, u.conn, config); err != nil {
			return fmt.Errorf("closing %s: %w", name, err)
		}
		u.step("closed", name)
	}
	return nil
}

// reopen undoes all that comes before the commit point.
func (u *upgrader) reopen(ctx context.Context, found map[string]*jetstream.StreamInfo) error {
	for _, name := range slices.Concat(rewritten, []string{store.Decisions}) {
		config := found[name].Config
		config.Subjects, config.Metadata = u.conn.Config(name).Subjects, maps.Clone(config.Metadata)
		config.Metadata[store.FormatKey] = format1
		delete(config.Metadata, store.UpgradeKey)
		if err := update(ctx, u.conn, config); err != nil {
			return err
		}
	}
	return errors.Join(remove(ctx, u.conn, store.Keys), remove(ctx, u.conn, workStream))
}

func (u *upgrader) snapshot(ctx context.Context, stream string, read func(io.Reader) error) (taken backup.Snapshot, err error) {
	err = pipe(func(out io.Writer) error {
		return backup.Copy(ctx, u.conn.Conn, stream, func(s backup.Snapshot) (io.Writer, error) { taken = s; return out, nil })
	}, read)
	return taken, err
}

func (u *upgrader) copy(ctx context.Context, w *rewriter, old jetstream.StreamConfig) (copied sealedCopy, err error) {
	var stored int64
	taken, err := u.snapshot(ctx, old.Name, func(snapshot io.Reader) (err error) {
		copied.Subject, err = u.keep(ctx, w.largest, func(out io.Writer) (err error) {
			stored, err = w.rewrite(ctx, old.Name, out, snapshot)
			return err
		})
		return err
	})
	if err != nil {
		return copied, err
	}
	if old.MaxBytes > 0 && stored > old.MaxBytes {
		return copied, fmt.Errorf("it takes %d bytes once it is sealed; raise its max_bytes", stored)
	}
	state, err := log.Decode[jetstream.StreamState](taken.State)
	copied.Config, copied.State, copied.LastSeq = settingsAfter(u.conn, old), taken.State, state.LastSeq
	return copied, err
}

// abandonedAfter is when an external server has given up on a restore whose sender is gone. Until then it may delete a stream of that name.
const abandonedAfter = 6 * time.Second

// replace can be repeated until the journal says that it is done, since the copy stays until then.
func (u *upgrader) replace(ctx context.Context, copied sealedCopy) error {
	name := copied.Config.Name
	if u.Loading && u.conn.Embedded == nil && !pace.Sleep(ctx, abandonedAfter) {
		return context.Cause(ctx)
	}
	u.step("replacing", name)
	u.Loading = false
	if err := u.save(ctx); err != nil {
		return err
	}
	if err := remove(ctx, u.conn, name); err != nil {
		return err
	}
	u.step("deleted", name)
	u.Loading = true
	err := u.save(ctx)
	if err == nil {
		err = pipe(func(out io.Writer) error { return u.writeKept(ctx, copied.Subject, out) },
			func(snapshot io.Reader) error {
				return backup.Load(ctx, u.conn, copied.Config, copied.State, snapshot)
			})
	}
	if err == nil {
		err = awaitReplicas(ctx, u.conn, copied)
	}
	if err != nil {
		return err
	}
	u.step("loaded", name)
	u.Loaded, u.Loading = u.Loaded+1, false
	if err := u.save(ctx); err != nil {
		return err
	}
	return u.log.Purge(ctx, copied.Subject, math.MaxInt64)
}

// finish gives the other streams today's settings. DECISIONS comes last, and opens the store.
func (u *upgrader) finish(ctx context.Context) error {
	found, err := u.conn.Survey(ctx)
	if err != nil {
		return err
	}
	for name, info := range found {
		if name != store.Decisions && info.Config.Metadata[store.FormatKey] == format1 {
			err = errors.Join(err, update(ctx, u.conn, settingsAfter(u.conn, info.Config)))
		}
		if u.conn.Embedded != nil {
			err = errors.Join(err, u.conn.Embedded.SetAcknowledged(name, info.State.LastSeq))
		}
	}
	if err != nil {
		return err
	}
	if u.Copies != nil {
		_, _ = log.NewStream(u.conn.JetStream, store.Meta, u.conn.Replicas).Append(ctx, u.Bookmark) // Without it, the first start is only slower.
		u.report()
	}
	u.step("reported", "")
	// The journal goes first, since no process would come back for it once the store is open.
	if err := remove(ctx, u.conn, workStream); err != nil {
		return err
	}
	u.step("deleted", workStream)
	return update(ctx, u.conn, settingsAfter(u.conn, found[store.Decisions].Config))
}

func (u *upgrader) report() {
	dataKey := "the key that keys.data_command prints"
	if files, _ := u.dir.Files(keys.Data); len(files) > 0 && !u.dir.FromCommand(keys.Data) { // Opening the store reports an error.
		dataKey = files[0]
	}
	u.logger.Warn("upgraded the store to format 2, and sealed all of its arguments, previews, results, reasons, receipt salts and budget amounts. "+
		"Backups from before, snapshots of the disk and its freed blocks still hold them in the clear. "+
		"Keep a copy of the data key with the other keys, and give it to every mcp, approver and executor process",
		"data_key", dataKey, "intents", u.Tally.Intents, "directives", u.Tally.Directives, "reservations", u.Tally.Reservations, "audit_batches", u.Tally.Batches)
	if u.Tally.ForgedDirectives+u.Tally.Unreadable > 0 {
		u.logger.Warn("the store had records that format 1 could not read or verify, and they still count for nothing",
			"forged_directives", u.Tally.ForgedDirectives, "other_records", u.Tally.Unreadable)
	}
}
