// Package janitor erases ended intents once they have been audited and kept for their time: it
// destroys their keys, and then removes their records. It runs beside audit, holds no key,
// and any number may run at once: each removes only records that it has itself found to be due.
package janitor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/pace"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/backup"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A round gathers at most so many endings, in so many reads, between two saves of progress.
const roundEndings, roundBatches = 2000, 200

// A View knows which outcomes their callers have yet to read.
type View = intents.View[struct{}]

// OpenView returns one that has caught up.
func OpenView(ctx context.Context, s *intents.Store) (*View, error) {
	return intents.OpenView(ctx, s, intents.Index[struct{}]{Name: "audit", Unread: true})
}

// A Janitor follows the policy in force.
type Janitor struct {
	Records intents.Retention
	View    *View
	Policy  *policy.Source
	// Audited returns the last record that the audit log is proved to cover.
	Audited func(context.Context) (uint64, error)
	// Purged is told how many intents each round erased.
	Purged func(intents int)
	Log    *slog.Logger
}

// Run sweeps every minute, or as often as the shortest retention, until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	last := time.Now()
	// It wakes more often than it sweeps, so that a reload takes effect at once.
	pace.Every(ctx, time.Second, func(ctx context.Context) {
		if time.Since(last) < min(j.Policy.Current().Retention.AllAges()[0], time.Minute) {
			return
		}
		if err := j.Sweep(ctx, time.Now()); err != nil && ctx.Err() == nil {
			j.Log.Warn("purging ended intents", "error", err)
		}
		last = time.Now()
	})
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
	progress, err := j.Records.Sweeps(ctx, s.rules.Version())
	if err != nil {
		return err
	}
	// The cursors take turns, and a reload ends the sweep: it may have made retention longer.
	for ages := s.rules.AllAges(); len(ages) > 0 && j.Policy.Current().Retention == s.rules; ages = ages[1:] {
		age := ages[0]
		reached, more, err := s.round(ctx, age, progress.After[age.String()])
		if err == nil && reached > progress.After[age.String()] {
			progress.After[age.String()] = reached
			err = j.Records.SaveSweeps(ctx, progress)
		}
		if errors.Is(err, log.ErrConflict) || errors.Is(err, errGiveWay) {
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
	var endings []intents.Candidate
	var lastNotes uint64
	reached, more = after, true
	for batches := 0; more && batches < roundBatches && len(endings) < roundEndings; batches++ {
		found, next, err := s.Records.Candidates(ctx, reached, s.audited, s.now.Add(-age))
		if err != nil {
			return after, false, err
		}
		reached, more = next, next > reached
		for _, c := range found {
			if c.Tool == "" && age == s.rules.Notes() {
				lastNotes = c.Seq
			} else if c.Tool != "" && slices.Contains(s.rules.Ages(c.Tool), age) {
				endings = append(endings, c)
			}
		}
	}
	due, err := s.gather(ctx, endings)
	if err == nil && (len(due) > 0 || lastNotes > 0) {
		err = s.remove(ctx, due, lastNotes)
	}
	return reached, more, err
}

// gather returns each subject's intents, oldest first, up to one that has to stay.
// Those behind it go when it does, since its own ending is a candidate again.
func (s *sweep) gather(ctx context.Context, endings []intents.Candidate) (all []*intents.Remains, err error) {
	gathered := map[string]bool{}
	for _, c := range endings {
		if gathered[c.Subject] {
			continue
		}
		gathered[c.Subject] = true
		for remains, err := range s.Records.Remains(ctx, c) {
			var due bool
			if err == nil {
				due, err = s.due(ctx, remains)
			}
			if err != nil {
				return nil, err
			} else if !due {
				break
			}
			all = append(all, remains)
		}
	}
	return all, nil
}

func (s *sweep) due(ctx context.Context, r *intents.Remains) (bool, error) {
	age := s.now.Sub(r.EndedAt)
	switch {
	case r.Last > s.audited:
		return false, nil
	case r.Intent == nil:
		return age >= s.rules.Ages(r.Tool)[0], nil
	case !r.Intent.Status.Final():
		return false, nil
	}
	unread, err := s.View.Unread(ctx, r.Intent.ID, r.Last)
	return age >= s.rules.Keep(r.Intent, unread), err
}

func (s *sweep) remove(ctx context.Context, due []*intents.Remains, lastNotes uint64) error {
	if err := s.mayRemove(ctx); err != nil {
		return err
	}
	if err := s.Records.DestroyKeys(ctx, due); err != nil {
		return err
	}
	for some := range slices.Chunk(due, 64) {
		err := s.mayRemove(ctx)
		for i := 0; err == nil && i < len(some); i++ {
			err = s.Records.Purge(ctx, some[i])
		}
		if err != nil {
			return err
		}
		s.Purged(len(some))
	}
	if lastNotes == 0 {
		return nil
	}
	return s.Records.PurgeNotes(ctx, lastNotes)
}

func (s *sweep) mayRemove(ctx context.Context) error {
	held, err := backup.UnderWay(ctx, s.Records.Store.Meta, s.now)
	if held || s.Policy.Current().Retention != s.rules {
		return errGiveWay
	}
	return err
}
