package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nodgate/nodgate/internal/store/log"
)

// A backup holds retention back: an intent that was audited after AUDIT was copied,
// and purged before INTENTS was, would be in neither. The hold is a lease, so a crash ends it.
const (
	holdSubject = "$KV.META.retention.hold"
	holdLease   = time.Minute
	// holdRenewal leaves most of the lease for slow writes and for clocks that differ.
	holdRenewal = holdLease / 6
)

// UnderWay reports whether a backup may be being made at a time.
func UnderWay(ctx context.Context, meta log.Log, now time.Time) (bool, error) {
	record, err := meta.Last(ctx, holdSubject)
	return record != nil && now.Sub(record.At) < holdLease, err
}

// holdRetention keeps janitors from removing anything during work, and fails if it cannot be sure that it did.
func holdRetention(ctx context.Context, meta log.Log, work func(context.Context) error) error {
	renewed := time.Now()
	err := renewHold(ctx, meta)
	if err != nil {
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
		if err = renewHold(ctx, meta); err == nil && time.Since(renewed) >= holdLease {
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

func renewHold(ctx context.Context, meta log.Log) error {
	revision, err := meta.End(ctx, holdSubject)
	if err == nil {
		_, err = log.Put(ctx, meta, holdSubject, revision, struct{}{})
	}
	// In a conflict, another backup has just renewed it.
	if err != nil && !errors.Is(err, log.ErrConflict) {
		return fmt.Errorf("holding retention back: %w", err)
	}
	return nil
}
