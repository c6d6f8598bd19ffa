package intents

import (
	"bytes"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
)

// Remains are the records of one intent.
type Remains struct {
	// Intent has no text. It is nil if its first event is gone or cannot be read.
	Intent        *intent.Intent
	Subject, Tool string
	// EndedAt is when the last event that calls it final was stored, and is zero if none does.
	EndedAt time.Time
	// Last is the subject's last record before another intent begins. Newest is later if the intent was resolved after that.
	Last, Newest uint64

	slots []keysheets.Slot
}

// subjectReaders is how many subjects are read at once. Each scan can hold a few megabytes.
const subjectReaders = 8

// Remains returns the intents on each subject that has a candidate, oldest first.
func (r Retention) Remains(ctx context.Context, endings []Candidate) ([][]*Remains, error) {
	seen := map[string]bool{}
	all := make([][]*Remains, 0, len(endings))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(subjectReaders)
	for _, c := range endings {
		if seen[c.Subject] {
			continue
		}
		seen[c.Subject], all = true, append(all, nil)
		found := &all[len(all)-1]
		group.Go(func() (err error) {
			*found, err = r.Store.remains(ctx, c.Subject, c.records)
			for _, remains := range *found {
				remains.Tool = c.Tool
			}
			return err
		})
	}
	return all, group.Wait()
}

// remains folds a subject. known is some of its records in a row, which spare reading them again.
func (s *Store) remains(ctx context.Context, subject string, known []log.Record) (all []*Remains, err error) {
	var t thread
	for {
		var r Record
		if len(known) > 0 && known[0].After() == t.revision {
			r, known = s.Parse(known[0]), known[1:]
		} else if stored, err := s.Log.Next(ctx, subject, t.revision+1); stored == nil {
			return all, err
		} else {
			r = s.Parse(*stored)
			for len(known) > 0 && known[0].Seq <= r.Seq {
				known = known[1:]
			}
		}
		next := t.after(r)
		if len(all) == 0 || next.origin != t.origin {
			all = append(all, &Remains{Subject: subject})
		}
		t = next
		newest := all[len(all)-1]
		newest.Intent, newest.Last, newest.Newest = t.intent, r.Seq, r.Seq
		if e := r.Event; e != nil && t.intent != nil && e.About.Intent != t.intent.ID {
			resolveEarlier(all, r)
		} else {
			newest.note(r, t)
		}
	}
}

func (r *Remains) note(record Record, t thread) {
	// One that cannot be read may be anything, so it too stays for its time.
	if e := record.Event; e == nil || e.Status.Final() {
		r.EndedAt = record.At
	}
	// Only the intent's own key goes with it, which every event with text names. If its request cannot be read, the others still do.
	if record.Seq == t.origin || t.intent == nil {
		r.slots = append(r.slots, record.slot)
	}
}

// resolveEarlier applies an event of a final intent, which an identical call has followed.
func resolveEarlier(all []*Remains, r Record) {
	for _, earlier := range slices.Backward(all) {
		if in := earlier.Intent; in != nil && in.ID == r.Event.About.Intent {
			if resolved, err := in.Apply(r.Event); err == nil && in.AwaitsFindings() {
				earlier.Intent, earlier.EndedAt, earlier.Newest = resolved, r.At, r.Seq
			}
			return
		}
	}
}

// Recent holds the records that a scan has passed, by subject, until their intent ends. It only saves reads.
type Recent struct {
	records map[string][]log.Record
	bytes   int
}

const maxRecentBytes = 32 << 20

func (r *Recent) add(record log.Record) {
	if r.records == nil || r.bytes > maxRecentBytes {
		*r = Recent{records: map[string][]log.Record{}}
	}
	record.Data = withoutText(record.Data)
	r.records[record.Subject], r.bytes = append(r.records[record.Subject], record), r.bytes+weight(record)
}

func (r *Recent) take(subject string) []log.Record {
	records := r.records[subject]
	delete(r.records, subject)
	for _, record := range records {
		r.bytes -= weight(record)
	}
	return records
}

// weight allows for a record's headers.
func weight(record log.Record) int { return len(record.Data) + 1<<10 }

func withoutText(data []byte) []byte {
	first, _, _ := bytes.Cut(data, []byte("\n"))
	return bytes.Clone(first)
}
