package intents

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// A scan keeps what it reads, to save reading it again: small records always, and large ones up to maxKept together.
const (
	smallRecord = 16 << 10
	maxKept     = 2 * maxPageSize
)

// listFinal reads INTENTS backwards. For the start of an ID, it reads only what the directory does not know yet.
func (s *Store) listFinal(ctx context.Context, q *Query, below uint64, page *Page) error {
	if len(q.Prefix) < intent.ShortLength || q.Directory == nil {
		return s.scanFinal(ctx, q, 0, below, page)
	}
	known, err := q.Directory.Through(ctx)
	if err == nil {
		err = s.scanFinal(ctx, q, known, below, page)
	}
	if err != nil || page.Next != "" {
		return err
	}
	ids, err := q.Directory.IDs(ctx, q.Viewer.Tenant, q.Prefix)
	for _, id := range ids {
		in, err := s.Get(ctx, intent.Ref{Tenant: q.Viewer.Tenant, ID: id})
		if errors.Is(err, intent.ErrNotFound) {
			continue // It has been purged.
		} else if err != nil {
			return err
		}
		if in.Status.Final() && in.Became().Seq < below && !page.full(q) {
			page.add(q, in)
		}
	}
	return err
}

// scanFinal adds the intents that ended between two sequences.
func (s *Store) scanFinal(ctx context.Context, q *Query, above, below uint64, page *Page) error {
	for windows := 0; below > above+1; windows++ {
		if windows == maxWindows || page.full(q) {
			page.Next = fmt.Sprint(cursorFinal, below)
			return nil
		}
		w := stretch{from: below - min(below-above-1, window), threads: map[string][]log.Record{}}
		if err := s.scan(ctx, q, &w, below); err != nil {
			return err
		}
		for _, ending := range slices.Backward(w.endings) {
			if page.full(q) {
				page.Next = fmt.Sprint(cursorFinal, ending.Seq+1)
				return nil
			}
			page.reads++
			in, err := s.ended(ctx, &w, ending)
			if err != nil && !errors.Is(err, intent.ErrNotFound) {
				return err
			}
			if in != nil && in.Status.Final() && in.Became().Seq == ending.Seq {
				page.add(q, in)
			}
		}
		below = w.from
	}
	return nil
}

// A stretch is some of one tenant's records, from a sequence on.
type stretch struct {
	from uint64
	// threads holds them by subject. Large ones may have no data.
	threads map[string][]log.Record
	bytes   int
	endings []finalRecord
}

// A finalRecord claims to end an intent which the query selects.
type finalRecord struct {
	Seq, origin uint64
	ref         intent.Ref
	// apart is set if the intent's records need not lie side by side.
	apart bool
}

// ended returns the intent that a record claims to end, from the stretch if that has all of it.
func (s *Store) ended(ctx context.Context, w *stretch, ending finalRecord) (_ *intent.Intent, err error) {
	if ending.apart {
		return s.Get(ctx, ending.ref)
	}
	var t thread
	subject := subjectOf(ending.ref)
	records := w.threads[subject]
	if ending.origin < w.from || slices.ContainsFunc(records, func(r log.Record) bool { return r.Data == nil }) {
		t, err = s.loadAt(ctx, subject, ending.origin)
		return t.live(), err
	}
	for _, record := range records {
		if err == nil && ending.origin <= record.Seq && record.Seq <= ending.Seq {
			t, err = s.fold(ctx, t, record)
		}
	}
	return t.live(), err
}

func (s *Store) scan(ctx context.Context, q *Query, w *stretch, below uint64) error {
	own := Subject(q.Viewer.Tenant, "")
	for from := w.from; from < below; {
		// With a narrower filter, the server would count every match in the stream for each request.
		records, err := s.Log.Scan(ctx, log.Everything, from, int(below-from))
		if len(records) == 0 {
			return err
		}
		for _, record := range records {
			if from = record.Seq + 1; from > below || !strings.HasPrefix(record.Subject, own) {
				continue
			}
			if status := intent.Status(record.Header.Get(statusHeader)); status.Final() && (q.Status == "" || q.Status == status) {
				if e := s.Parse(record).Event; e != nil && q.selects(e.About.Intent, Call{e.About.Tenant, e.About.Caller, e.About.Tool}, e.Status) {
					w.endings = append(w.endings, finalRecord{
						Seq: record.Seq, origin: record.Number(originHeader), ref: intent.Ref{Tenant: e.About.Tenant, ID: e.About.Intent},
						apart: e.Status.Resolvable() || e.Status == intent.Permitted || e.Type == intent.EventResolved || e.Type == intent.EventReconciled,
					})
				}
			}
			if w.bytes += len(record.Data); len(record.Data) > smallRecord && w.bytes > maxKept {
				record.Data = nil
			}
			w.threads[record.Subject] = append(w.threads[record.Subject], record)
		}
	}
	return nil
}
