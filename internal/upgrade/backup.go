package upgrade

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A Backup is one in format 1 that a gateway's keys vouch for, as far as anything in it is signed.
type Backup struct {
	each Snapshots
	keys oldKeys
	dir  keys.Dir
}

// Snapshots passes each stream of a backup to load. It can be called more than once.
type Snapshots func(load func(backup.Snapshot, io.Reader) error) error

// CheckBackup refuses a backup that is another gateway's, or has a directive or a batch of the audit log that is not as it was signed.
func CheckBackup(ctx context.Context, each Snapshots, dir keys.Dir) (*Backup, error) {
	source := Source(func(stream string, read func(io.Reader) error) error {
		return each(func(s backup.Snapshot, snapshot io.Reader) error {
			if s.Stream != stream {
				return nil
			}
			return read(snapshot)
		})
	})
	old, err := findKeys(ctx, source, dir)
	if errors.Is(err, errKeyMissing) {
		return nil, fmt.Errorf("it is another gateway's backup, or it has been changed, or %w", err)
	} else if err != nil {
		return nil, err
	}
	// Anybody can write down a fingerprint, so only a signature shows whose it is.
	if old.auditor == nil {
		return nil, errors.New("it has no audit log, so nothing shows that it is this gateway's")
	}
	var batches uint64
	err = source.read(store.Audit, func(r *log.Record) error {
		if batches++; r.Seq != batches || decodeBatch(r) == nil || !batchSigned(r, old.auditors) {
			return fmt.Errorf("batch %d is missing, or is not as the audit key signed it", batches)
		}
		return nil
	})
	if err == nil {
		err = source.read(store.Intents, func(r *log.Record) error {
			if directives.Holds(r) && old.directive(r) == nil {
				return fmt.Errorf("record %d is a directive that the decision key did not sign", r.Seq)
			}
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("it has been changed, or was made of a store that had been: %w", err)
	}
	return &Backup{each: each, keys: old, dir: dir}, nil
}

// Load fills a restore that has begun on conn. It is sealed on the way, so no text reaches NATS in the clear.
func (b *Backup) Load(ctx context.Context, conn *store.Conn) error {
	w, err := newRewriter(ctx, conn, b.keys, b.dir)
	if err != nil {
		return err
	}
	return b.each(func(s backup.Snapshot, snapshot io.Reader) error {
		return pipe(func(out io.Writer) error { _, err := w.rewrite(ctx, s.Stream, out, snapshot); return err },
			func(sealed io.Reader) error {
				return backup.Load(ctx, conn, conn.Config(s.Stream), s.State, sealed)
			})
	})
}
