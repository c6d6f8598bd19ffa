package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/store/log"
)

// ExtentSubject is where META has the Extent.
const ExtentSubject = "$KV.META.extent"

// An Extent is how far the store once reached. A start holds the store against it, which finds
// records lost from the end of a stream. Losing it hides such a loss, and never invents one.
type Extent struct {
	// Streams holds the last sequence of each.
	Streams map[string]uint64 `json:"streams"`
	// Directives holds the number of the last directive on each subject.
	Directives map[string]uint64 `json:"directives"`
}

// Extent returns the one that was last saved.
func (s *Store) Extent(ctx context.Context) (Extent, error) {
	extent, _, err := log.Hint[Extent](ctx, s.Log(Meta), ExtentSubject)
	return extent, err
}

// SaveExtent records how far the streams reach now.
func (s *Store) SaveExtent(ctx context.Context, directives map[string]uint64) error {
	saved, revision, err := log.Hint[Extent](ctx, s.Log(Meta), ExtentSubject)
	if err != nil {
		return err
	}
	now := Extent{Directives: directives}
	if now.Streams, err = s.lengths(ctx); err != nil {
		return err
	}
	now.Streams, now.Directives = furthest(now.Streams, saved.Streams), furthest(now.Directives, saved.Directives)
	if maps.Equal(now.Streams, saved.Streams) && maps.Equal(now.Directives, saved.Directives) {
		return nil
	}
	if _, err = log.Put(ctx, s.Log(Meta), ExtentSubject, revision, now); errors.Is(err, log.ErrConflict) {
		return nil
	}
	return err
}

// Complete makes the streams that a restore has not filled. DECISIONS is then shorter than it once was, on purpose.
func (c *Conn) Complete(ctx context.Context) error {
	if err := c.provision(ctx, Create); err != nil {
		return err
	}
	meta := log.NewStream(c.JetStream, Meta, c.Replicas)
	saved, revision, err := log.Hint[Extent](ctx, meta, ExtentSubject)
	if delete(saved.Streams, Decisions); err == nil {
		_, err = log.Put(ctx, meta, ExtentSubject, revision, saved)
	}
	return err
}

func furthest(a, b map[string]uint64) map[string]uint64 {
	both := map[string]uint64{}
	maps.Copy(both, a)
	for name, n := range b {
		both[name] = max(both[name], n)
	}
	return both
}

func (s *Store) lengths(ctx context.Context) (map[string]uint64, error) {
	lengths := map[string]uint64{}
	for _, name := range guarded {
		info, err := s.Info(ctx, name)
		if err != nil {
			return nil, err
		}
		lengths[name] = info.State.LastSeq
	}
	return lengths, nil
}

// CheckWhole returns [log.ErrDamaged] if a stream is shorter than it once was. audited is a record of INTENTS that the audit log covers.
// In a cluster, a server that has just come back can answer with what it knew before, so a loss has to last.
func (s *Store) CheckWhole(ctx context.Context, once Extent, audited uint64) error {
	reached := furthest(once.Streams, map[string]uint64{Intents: audited})
	for giveUp := time.Now().Add(log.Patience); ; {
		lengths, err := s.lengths(ctx)
		for name, length := range lengths {
			if length < reached[name] {
				err = log.Damaged("%s ends at record %d, and once reached %d", name, length, reached[name])
			}
		}
		if !errors.Is(err, log.ErrDamaged) || s.Replicas <= 1 || time.Now().After(giveUp) {
			return err
		}
		if !pace.Sleep(ctx, 250*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}
