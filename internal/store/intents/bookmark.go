package intents

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
	"unique"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

const (
	// BookmarkSubjects is followed by an index's name.
	BookmarkSubjects = "$KV.META.bookmark."
	bookmarkEvery    = 10 * time.Second
	// longCatchUp is how many records a start has to read before it saves a bookmark at once.
	longCatchUp = 500
	// maxStragglers bounds a bookmark's size, and the single reads that it causes at start.
	maxStragglers  = 2000
	restoreReaders = 64
	checkHeader    = "Nodgate-Check"
)

// A bookmark lets a view start without reading INTENTS from the beginning. Losing it costs only time.
type bookmark struct {
	// After is where reading starts. The other fields hold what still matters from before.
	After uint64 `json:"after"`
	// Origins holds, by subject, where each item's intent began.
	Origins map[string]uint64    `json:"origins"`
	Unread  map[intent.ID]ending `json:"unread"`
	// Directive is the sequence of the last one that its writer knew.
	Directive uint64 `json:"directive,omitzero"`
}

func (v *View[T]) maintain(ctx context.Context) {
	v.forgetStale(time.Now())
	if err := errors.Join(v.ForgetPurged(ctx), v.SaveBookmark(ctx)); err != nil && ctx.Err() == nil {
		v.store.Logger.Warn("saving a bookmark", "view", v.index.Name, "error", err)
	}
}

func (v *View[T]) bookmark(stragglers int) bookmark {
	// Whatever the view has taken in beyond this is read again, to the same effect.
	mark := bookmark{After: v.Seq(), Origins: map[string]uint64{}, Unread: map[intent.ID]ending{}}
	var oldest []*Item[T]
	var starts []uint64
	for item := range v.byOrigin.Scan {
		if oldest, starts = append(oldest, item), append(starts, item.Origin); len(oldest) > stragglers {
			break
		}
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, e := range v.unread {
		starts = append(starts, e.Seq)
	}
	if len(starts) > stragglers {
		slices.Sort(starts)
		mark.After = min(mark.After, max(starts[stragglers], 1)-1)
	}
	for _, item := range oldest {
		if item.Origin <= mark.After {
			mark.Origins[subjectOf(item.Ref())] = item.Origin
		}
	}
	for id, e := range v.unread {
		if e.Seq <= mark.After {
			mark.Unread[id] = e
		}
	}
	return mark
}

// SaveBookmark records where the next view of this index can begin reading.
func (v *View[T]) SaveBookmark(ctx context.Context) error {
	for stragglers := maxStragglers; ; stragglers /= 2 {
		mark := v.bookmark(stragglers)
		mark.Directive = v.store.Directives.Last()
		if err := v.save(ctx, mark); !errors.Is(err, log.ErrRejected) || stragglers == 0 {
			return err
		}
	}
}

// check vouches for a bookmark, since a false one would hide open intents from the view.
// With a keychain it finds a forgery, and without one only damage.
func (s *Store) check(mark *log.Record) string {
	sum := intent.Hash("bookmark", mark.Subject, string(mark.Data))
	if s.Chain == nil {
		return sum
	}
	return s.Chain.Name(sum)
}

func (s *Store) bookmarkWrite(subject string, revision uint64, mark bookmark) (log.Write, error) {
	data, err := log.Encode(mark)
	w := log.NewWrite(subject, revision, data)
	w.Header.Set(checkHeader, s.check(&w.Record))
	return w, err
}

func (v *View[T]) save(ctx context.Context, mark bookmark) error {
	subject := BookmarkSubjects + v.index.Name
	if mark.After == v.bookmarked.Load() || v.index.Name == "" {
		return nil
	}
	// One that is further on is written over too. That costs little, and mends one that is wrong.
	revision, err := v.store.Meta.End(ctx, subject)
	if err != nil {
		return err
	}
	w, err := v.store.bookmarkWrite(subject, revision, mark)
	if err != nil {
		return err
	}
	if _, err := v.store.Meta.Append(ctx, w); err != nil && !errors.Is(err, log.ErrConflict) {
		return err
	}
	v.bookmarked.Store(mark.After)
	return nil
}

// restore fills a new view from the bookmark.
func (v *View[T]) restore(ctx context.Context) error {
	s := v.store
	if v.index.Name == "" {
		return nil
	}
	stored, err := s.Meta.Last(ctx, BookmarkSubjects+v.index.Name)
	if stored == nil && err == nil && s.Chain != nil { // Its check takes the keychain.
		stored, err = s.Meta.Last(ctx, commonBookmark)
	}
	if stored == nil {
		return err
	}
	mark, err := log.Decode[bookmark](stored.Data)
	if err != nil || stored.Header.Get(checkHeader) != s.check(stored) {
		s.Logger.Warn("a bookmark fails its check, so this start reads all of INTENTS", "view", v.index.Name)
		return nil //nolint:nilerr // A damaged bookmark costs only time.
	}
	end, err := s.End(ctx)
	if err != nil || mark.After > end {
		return err
	}
	// The view will not pass the directives from before the bookmark, and a deposed leader could leave out a halt.
	if err := s.Directives.Load(ctx); err != nil || s.Directives.Last() < mark.Directive {
		return err
	}
	maps.Copy(v.unread, mark.Unread)
	// Each intent takes a round trip for every event, which adds up to minutes on a busy cluster.
	loads, ctx := errgroup.WithContext(ctx)
	loads.SetLimit(restoreReaders)
	for subject, from := range mark.Origins {
		loads.Go(func() error {
			for read := s.reread; ; read = s.Log.Next {
				record, err := read(ctx, subject, from)
				if record == nil || record.Seq > mark.After {
					return err
				}
				v.apply(ctx, s.Parse(*record))
				from = record.Seq + 1
			}
		})
	}
	if err := loads.Wait(); err != nil {
		return err
	}
	v.progress.Raise(mark.After)
	v.bookmarked.Store(mark.After)
	s.Directives.See(ctx, &log.Record{Seq: mark.After})
	return nil
}

// ForgetPurged corrects a view that was so far behind that the ending of one of its intents was purged unread.
func (v *View[T]) ForgetPurged(ctx context.Context) error {
	v.mu.Lock()
	gap := v.gap
	v.gap = 0
	v.mu.Unlock()
	for item := range v.before(gap) {
		if item.Revision >= gap {
			continue
		}
		first, err := v.store.reread(ctx, subjectOf(item.Ref()), item.Origin)
		if err != nil {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.gap = max(v.gap, gap)
			return fmt.Errorf("looking for purged intents: %w", err)
		}
		v.changing.Lock()
		if (first == nil || first.Seq != item.Origin) && v.Find(item.ID.Key()) == item {
			gone := *item
			gone.standing = unique.Make(standing{call: item.Call(), status: intent.Expired}) // Only a final intent is purged, and how it ended is gone with it.
			v.change(item, &gone, false)
		}
		v.changing.Unlock()
	}
	return nil
}
