package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A backup holds retention back: an intent that was audited after AUDIT was copied,
// and purged before INTENTS was, would be in neither. The hold is a lease, so a crash ends it.
const (
	holdSubject = metaSubjects + "retention.hold"
	holdLease   = time.Minute
	// holdRenewal leaves most of the lease for slow writes and for clocks that differ.
	holdRenewal = holdLease / 6
)

// RetentionHeld reports whether a backup may be under way at a time.
func (s *Store) RetentionHeld(ctx context.Context, now time.Time) (bool, error) {
	msg, err := s.last(ctx, metaStream, holdSubject)
	return msg != nil && now.Sub(msg.at) < holdLease, err
}

// HoldRetention keeps janitors from removing anything during work, and fails if it cannot be sure that it did.
func (c *Conn) HoldRetention(ctx context.Context, work func(context.Context) error) error {
	js, err := jetstream.New(c.Conn)
	if err != nil {
		return err
	}
	s, renewed := &Store{conn: c, js: js, log: slog.New(slog.DiscardHandler)}, time.Now()
	if err := s.renewHold(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- work(ctx) }()
	for ticks := time.Tick(holdRenewal); ; {
		select {
		case err := <-done:
			if err == nil && time.Since(renewed) >= holdLease {
				return errHoldLapsed
			}
			return err
		case <-ticks:
		}
		started := time.Now()
		if err = s.renewHold(ctx); err == nil && time.Since(renewed) >= holdLease {
			err = errHoldLapsed
		}
		if renewed = started; err != nil {
			cancel()
			<-done //nolint:errcheck // It only reports the cancellation.
			return err
		}
	}
}

var errHoldLapsed = errors.New("this process stalled for a minute, so retention may have removed records meanwhile; try again")

func (s *Store) renewHold(ctx context.Context) error {
	msg, err := s.last(ctx, metaStream, holdSubject)
	if err == nil {
		var revision uint64
		if msg != nil {
			revision = msg.seq
		}
		_, err = s.write(ctx, newWrite(metaStream, holdSubject, revision, []byte("{}")))
	}
	// In a conflict, another backup has just renewed it.
	if err != nil && !errors.Is(err, ErrConflict) {
		return fmt.Errorf("holding retention back: %w", err)
	}
	return nil
}
