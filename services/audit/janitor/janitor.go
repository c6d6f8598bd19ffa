// Package janitor removes ended intents from INTENTS once they have been audited
// and kept for their time. It runs beside audit, and any number may run at once:
// each removes only records that it has itself found to be due, by their sequence.
package janitor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
)

const (
	defaultRound = 1000
	// roundBatches bounds what is read between two saves of progress.
	roundBatches = 200
	// After each removal the janitor rests this many times as long as that took, since writes waited for it.
	restAfterErase = 9
	restAfterDrop  = 2
)

// A Janitor follows the policy in force.
type Janitor struct {
	Intents *store.Intents
	Policy  *policy.Source
	// Audited returns the last record that the audit log is proved to cover.
	Audited func(context.Context) (uint64, error)
	// Round is how many intents are gathered at a time, if not the default. A janitor that finds
	// so many due is behind, and drops them without overwriting, which is many times faster.
	Round int
	// Purged is told how many intents each round removed.
	Purged func(overwritten, dropped int)
	Log    *slog.Logger
}

// Run sweeps every minute, or as often as the shortest retention, until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	// It wakes more often than it sweeps, so that a reload takes effect at once.
	for ticks, last := time.Tick(time.Second), time.Now(); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		if time.Since(last) < min(j.Policy.Current().Retention.AllAges()[0], time.Minute) {
			continue
		}
		if err := j.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			j.Log.Warn("purging ended intents", "error", err)
		}
		last = time.Now()
	}
}

// Sweep removes what is due at a time.
//
// An intent can come due only at a few ages. Each age has a cursor that follows
// the log at that distance, so no record is read more than once for each.
func (j *Janitor) Sweep(ctx context.Context, now time.Time) error {
	current := j.Policy.Current()
	audited, err := j.Audited(ctx)
	if err != nil {
		return err
	}
	s := &sweep{Janitor: j, rules: current.Retention, now: now, audited: audited}
	progress, err := j.Intents.Sweeps(ctx, s.rules.Version())
	if err != nil {
		return err
	}
	// The cursors take turns, and a reload ends the sweep: it may have made retention longer.
	for ages := s.rules.AllAges(); len(ages) > 0 && j.Policy.Current().Retention == s.rules; ages = ages[1:] {
		age := ages[0]
		reached, more, err := s.round(ctx, age, progress.After[age.String()])
		if err == nil && reached > progress.After[age.String()] {
			progress.After[age.String()] = reached
			err = j.Intents.SaveSweeps(ctx, progress)
		}
		if errors.Is(err, store.ErrConflict) || errors.Is(err, errGiveWay) {
			return nil
		} else if err != nil {
			return err
		}
		if more {
			ages = append(ages, age)
		}
	}
	return nil
}

// errGiveWay ends a sweep without saving its round, which the next one does again.
var errGiveWay = errors.New("the policy has changed, or a backup is under way")

type sweep struct {
	*Janitor
	rules *policy.Retention
	now   time.Time
	// audited is the last record that the audit log covers.
	audited uint64
}

// round deals with some of the records after a sequence that have reached an age.
func (s *sweep) round(ctx context.Context, age time.Duration, after uint64) (reached uint64, more bool, err error) {
	var endings, notes []store.Candidate
	reached, more = after, true
	size := cmp.Or(s.Round, defaultRound)
	for batches := 0; more && batches < roundBatches && len(endings) < size; batches++ {
		found, next, err := s.Intents.Candidates(ctx, reached, s.audited, s.now.Add(-age))
		if err != nil {
			return after, false, err
		}
		reached, more = next, next > reached
		for _, c := range found {
			if c.Tool == "" && age == s.rules.Notes() {
				notes = append(notes, c)
			} else if c.Tool != "" && slices.Contains(s.rules.Ages(c.Tool), age) {
				endings = append(endings, c)
			}
		}
	}
	for _, c := range endings {
		if err := s.clear(ctx, c, len(endings) >= size); err != nil {
			return after, false, err
		}
	}
	for _, c := range notes {
		if err := s.mayRemove(ctx); err != nil {
			return after, false, err
		}
		if err := s.Intents.DropNotes(ctx, c, rest(ctx, restAfterDrop)); err != nil {
			return after, false, err
		}
	}
	return reached, more, nil
}

// clear removes a subject's intents, oldest first, up to one that has to stay.
// Those behind it go when it does, since its own ending is a candidate again.
func (s *sweep) clear(ctx context.Context, c store.Candidate, behind bool) error {
	for {
		remains, err := s.Intents.Oldest(ctx, c)
		if remains == nil {
			return err
		}
		if due, err := s.due(ctx, remains); !due || err != nil {
			return err
		}
		if err := s.mayRemove(ctx); err != nil {
			return err
		}
		if behind {
			if err = s.Intents.Drop(ctx, remains, rest(ctx, restAfterDrop)); err == nil {
				s.Purged(0, 1)
			}
		} else if err = s.Intents.Erase(ctx, remains, rest(ctx, restAfterErase)); err == nil {
			s.Purged(1, 0)
		}
		if err != nil || !remains.Followed {
			return err
		}
	}
}

// mayRemove comes before each removal.
func (s *sweep) mayRemove(ctx context.Context) error {
	held, err := s.Intents.RetentionHeld(ctx, s.now)
	if held || s.Policy.Current().Retention != s.rules {
		return errGiveWay
	}
	return err
}

func (s *sweep) due(ctx context.Context, r *store.Remains) (bool, error) {
	age := s.now.Sub(r.EndedAt)
	switch {
	case r.Last > s.audited:
		return false, nil
	case r.Intent == nil:
		return age >= s.rules.Ages(r.Tool)[0], nil
	case !r.Intent.Status.Final():
		return false, nil
	}
	unread, err := s.Intents.Unseen(ctx, r)
	return age >= s.rules.Keep(r.Intent, unread), err
}

func rest(ctx context.Context, times int) func(worked time.Duration) {
	return func(worked time.Duration) {
		select {
		case <-time.After(min(time.Duration(times)*worked, time.Second)):
		case <-ctx.Done():
		}
	}
}
