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

// purgesPerLook is how many intents go between two looks for a backup or a reload.
const purgesPerLook = 256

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
		last = time.Now()
		// A backlog is worked off a minute at a time, so that what comes due meanwhile does not wait for its end.
		if err := j.Sweep(ctx, last, time.Minute); err != nil && ctx.Err() == nil {
			j.Log.Warn("purging ended intents", "error", err)
		}
	})
}

// Sweep removes what is due at a time. It may leave some of it once it has worked for longer than limit.
//
// An intent can come due only at a few ages. Each age has a cursor that follows the log at that distance.
func (j *Janitor) Sweep(ctx context.Context, now time.Time, limit time.Duration) (err error) {
	s := &sweep{Janitor: j, rules: j.Policy.Current().Retention, now: now, recent: map[string]*intents.Recent{}}
	if s.audited, err = j.Audited(ctx); err != nil {
		return err
	}
	if s.progress, err = j.Records.Sweeps(ctx, s.rules.Version()); err != nil {
		return err
	}
	if err := s.run(ctx, limit); !errors.Is(err, log.ErrConflict) && !errors.Is(err, errGiveWay) {
		return err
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
	audited  uint64
	progress *intents.Sweeps
	// recent is by cursor.
	recent map[string]*intents.Recent
}

func (s *sweep) run(ctx context.Context, limit time.Duration) error {
	started, behind := time.Now(), s.rules.AllAges()
	for len(behind) > 0 {
		var still []time.Duration
		for _, age := range behind {
			if more, err := s.step(ctx, age); err != nil {
				return err
			} else if more {
				still = append(still, age)
			}
		}
		if behind = still; time.Since(started) > limit {
			break
		}
	}
	return s.tidy(ctx)
}

// step does one round of an age. If more is due, a second cursor goes through all of that and
// only destroys keys: removing records takes a synced write for each intent, and text should not wait for those.
func (s *sweep) step(ctx context.Context, age time.Duration) (more bool, err error) {
	records, keys := age.String(), "keys "+age.String()
	if more, err = s.advance(ctx, records, age, s.remove); !more || err != nil {
		return false, err
	}
	s.progress.After[keys] = max(s.progress.After[keys], s.progress.After[records])
	for ahead := true; ahead && err == nil; {
		ahead, err = s.advance(ctx, keys, age, s.destroyKeys)
	}
	return true, err
}

// A haul is what one round has found to be due.
type haul struct {
	intents []*intents.Remains
	// notes holds the last batch on each subject.
	notes map[string]uint64
}

// advance moves a cursor on by one round, once what it passes has been dealt with.
func (s *sweep) advance(ctx context.Context, cursor string, age time.Duration, deal func(context.Context, haul) error) (more bool, err error) {
	if s.recent[cursor] == nil {
		s.recent[cursor] = &intents.Recent{}
	}
	after := s.progress.After[cursor]
	due, reached, more, err := s.round(ctx, s.recent[cursor], age, after)
	if err == nil && len(due.intents)+len(due.notes) > 0 {
		err = deal(ctx, due)
	}
	if err != nil || reached == after {
		return false, err
	}
	s.progress.After[cursor] = reached
	return more, s.Records.SaveSweeps(ctx, s.progress)
}

// round reads some of the records after a sequence that have reached an age.
func (s *sweep) round(ctx context.Context, recent *intents.Recent, age time.Duration, after uint64) (due haul, reached uint64, more bool, err error) {
	var endings []intents.Candidate
	due.notes = map[string]uint64{}
	reached, more = after, true
	for batches := 0; more && batches < roundBatches && len(endings) < roundEndings; batches++ {
		found, next, err := s.Records.Candidates(ctx, recent, reached, s.audited, s.now.Add(-age))
		if err != nil {
			return due, after, false, err
		}
		reached, more = next, next > reached
		for _, c := range found {
			if c.Tool == "" && age == s.rules.Notes() {
				due.notes[c.Subject] = c.Seq
			} else if c.Tool != "" && slices.Contains(s.rules.Ages(c.Tool), age) {
				endings = append(endings, c)
			}
		}
	}
	due.intents, err = s.gather(ctx, endings)
	return due, reached, more, err
}

// gather returns each subject's intents, oldest first, up to one that has to stay.
// Those behind it go when it does, since its own ending is a candidate again.
func (s *sweep) gather(ctx context.Context, endings []intents.Candidate) (all []*intents.Remains, err error) {
	subjects, err := s.Records.Remains(ctx, endings)
	if err != nil {
		return nil, err
	}
	for _, onSubject := range subjects {
		for _, remains := range onSubject {
			if due, err := s.due(ctx, remains); err != nil {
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
	case r.Newest > s.audited:
		return false, nil
	case r.Intent == nil:
		return age >= s.rules.Ages(r.Tool)[0], nil
	case !r.Intent.Status.Final():
		return false, nil
	}
	unread, err := s.View.Unread(ctx, r.Intent.ID, r.Newest)
	return age >= s.rules.Keep(r.Intent, unread), err
}

func (s *sweep) destroyKeys(ctx context.Context, due haul) error {
	if err := s.mayRemove(ctx); err != nil {
		return err
	}
	return s.Records.DestroyKeys(ctx, due.intents, s.mayRemove)
}

func (s *sweep) remove(ctx context.Context, due haul) error {
	if err := s.destroyKeys(ctx, due); err != nil {
		return err
	}
	for some := range slices.Chunk(due.intents, purgesPerLook) {
		through := map[string]uint64{}
		for _, remains := range some {
			through[remains.Subject] = remains.Last
		}
		if err := s.purge(ctx, through); err != nil {
			return err
		}
		s.Purged(len(some))
	}
	return s.purge(ctx, due.notes)
}

func (s *sweep) purge(ctx context.Context, through map[string]uint64) error {
	if err := s.mayRemove(ctx); err != nil {
		return err
	}
	return s.Records.Purge(ctx, through)
}

// tidy destroys, once a day, the keys that no intent has. Where it looks, little is left to read but the intents that have to stay.
func (s *sweep) tidy(ctx context.Context) error {
	if s.now.Sub(s.progress.Tidied).Abs() < 24*time.Hour {
		return nil
	}
	if err := s.Records.DestroySpareKeys(ctx, s.now.Add(-s.rules.Notes()), s.mayRemove); err != nil {
		return err
	}
	s.progress.Tidied = s.now
	return s.Records.SaveSweeps(ctx, s.progress)
}

// mayRemove fails after a reload, which may have made retention longer.
func (s *sweep) mayRemove(ctx context.Context) error {
	held, err := backup.UnderWay(ctx, s.Records.Store.Meta, s.now)
	if held || s.Policy.Current().Retention != s.rules {
		return errGiveWay
	}
	return err
}
