package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/intent"
)

const (
	bookmarkSubject = metaSubjects + "bookmark"
	// maxStragglers bounds a bookmark's size, and the single reads that it causes at start.
	maxStragglers  = 2000
	restoreReaders = 64
)

// A bookmark lets a process build its view without reading INTENTS from the
// beginning. Losing it costs only time.
type bookmark struct {
	// After is where reading starts. The other fields hold what still matters from before.
	After    uint64               `json:"after"`
	Subjects []string             `json:"subjects"`
	Unread   map[intent.ID]unread `json:"unread"`
	// Reached is how long some other streams were. A start refuses one that has become shorter.
	Reached map[string]uint64 `json:"reached,omitempty"`
}

func (v *view) bookmark() bookmark {
	v.mu.Lock()
	defer v.mu.Unlock()
	var starts []uint64
	for _, e := range v.threads {
		if !e.common.Status.Final() {
			starts = append(starts, e.origin)
		}
	}
	for _, u := range v.unread {
		starts = append(starts, u.Seq)
	}
	mark := bookmark{After: v.seq, Unread: map[intent.ID]unread{}}
	if len(starts) > maxStragglers {
		slices.Sort(starts)
		mark.After = min(v.seq, starts[maxStragglers]-1)
	}
	for subject, e := range v.threads {
		if !e.common.Status.Final() && e.origin <= mark.After {
			mark.Subjects = append(mark.Subjects, subject)
		}
	}
	for id, u := range v.unread {
		if u.Seq <= mark.After {
			mark.Unread[id] = u
		}
	}
	return mark
}

// forgetStale drops the outcomes that have waited out the repeat window.
func (v *view) forgetStale(now time.Time) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.unread, func(_ intent.ID, u unread) bool { return now.Sub(u.At) >= intent.RepeatWindow })
}

// SaveBookmark records where the next process to start can begin reading.
func (x *Intents) SaveBookmark(ctx context.Context) error {
	mark := x.view.bookmark()
	saved, revision, err := x.readBookmark(ctx)
	if err != nil || mark.After <= saved.After {
		return err
	}
	if mark.Reached, err = x.lengths(ctx); err != nil {
		return err
	}
	data, err := encode(mark)
	if err != nil {
		return err
	}
	if _, err = x.write(ctx, newWrite(metaStream, bookmarkSubject, revision, data)); errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}

func (s *Store) readBookmark(ctx context.Context) (mark *bookmark, revision uint64, err error) {
	msg, err := s.last(ctx, metaStream, bookmarkSubject)
	if msg == nil {
		return &bookmark{}, 0, err
	}
	mark, err = decode[bookmark](msg.data)
	return mark, msg.seq, err
}

// restore fills a new view from the bookmark.
func (x *Intents) restore(ctx context.Context) error {
	mark, _, err := x.readBookmark(ctx)
	if err != nil {
		return err
	}
	if err := x.checkWhole(ctx, mark); err != nil {
		return err
	}
	if err := x.restoreControls(ctx, mark.After); err != nil {
		return err
	}
	x.view.seq = mark.After
	maps.Copy(x.view.unread, mark.Unread)
	// Each intent takes a round trip for every event, which adds up to minutes on a busy cluster.
	loads, ctx := errgroup.WithContext(ctx)
	loads.SetLimit(restoreReaders)
	for _, subject := range mark.Subjects {
		loads.Go(func() error {
			t, err := x.load(ctx, subject, thread{})
			if err == nil && t.intent != nil {
				x.view.mu.Lock()
				defer x.view.mu.Unlock()
				x.view.put(subject, viewed{thread: t})
			}
			return err
		})
	}
	return loads.Wait()
}
