package store

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrDamaged means that records which had been acknowledged are gone. What is left
// could show a withdrawn intent as approved, or a spent decision as unspent.
var ErrDamaged = errors.New("the store has lost data")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s. Running on it could repeat a call; keep it for inspection, and use nodgate restore to make a new store from a backup",
		ErrDamaged, fmt.Sprintf(format, args...))
}

// lengths returns the last sequence of each stream that a bookmark vouches for, besides INTENTS.
func (s *Store) lengths(ctx context.Context) (map[string]uint64, error) {
	lengths := map[string]uint64{}
	for _, name := range []string{decisionsStream, ledgerStream} {
		if err := s.persist(ctx, func(ctx context.Context) error {
			stream, err := s.js.Stream(ctx, name)
			if err == nil {
				lengths[name] = stream.CachedInfo().State.LastSeq
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return lengths, nil
}

// checkWhole holds the streams against what the bookmark and the audit log say of them.
// In a cluster, a server that has just come back can answer with what it knew before, so a loss has to last.
func (s *Store) checkWhole(ctx context.Context, mark *bookmark) error {
	for giveUp := time.Now().Add(patience); ; {
		err := s.compare(ctx, mark)
		if !errors.Is(err, ErrDamaged) || s.conn.Replicas <= 1 || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// compare reads the witnesses first, since other processes go on writing.
func (s *Store) compare(ctx context.Context, mark *bookmark) error {
	head, err := s.AuditHead(ctx)
	if errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
		return err
	}
	end, err := s.End(ctx)
	if err != nil {
		return err
	}
	if read := max(mark.After, head.Through); read > end {
		return damaged("%s ends at record %d, and record %d was once read from it", intentsStream, end, read)
	}
	lengths, err := s.lengths(ctx)
	for name, length := range lengths {
		if length < mark.Reached[name] {
			return damaged("%s ends at record %d, and once reached %d", name, length, mark.Reached[name])
		}
	}
	return err
}
