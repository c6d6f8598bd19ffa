package intents

import (
	"context"
	"iter"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/keysheets"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
)

// Retention finds ended intents and removes them. It needs no key.
type Retention struct {
	Store *Store
	// Intents removes from INTENTS, and Sheets from KeysLog.
	Intents, Sheets log.Remover
	KeysLog         log.Log
}

// A Candidate is a record that retention has to look at: notes, or an event of a final intent.
type Candidate struct {
	Seq     uint64
	Subject string
	// Tool is empty for notes.
	Tool string
}

// Candidates reads some of INTENTS after a sequence, and stops at a record that is
// later than through or was stored after until. It returns how far it came.
func (r Retention) Candidates(ctx context.Context, after, through uint64, until time.Time) (found []Candidate, reached uint64, err error) {
	// Most looks find nothing, which one record shows.
	first, err := r.Store.Log.Next(ctx, log.Everything, after+1)
	if first == nil || first.Seq > through || first.At.After(until) {
		return nil, after, err
	}
	records, err := r.Store.Log.Scan(ctx, log.Everything, after+1, window)
	for _, record := range records {
		if record.Seq > through || record.At.After(until) {
			break
		}
		after = record.Seq
		if notes.IsBatch(&record) {
			found = append(found, Candidate{Seq: after, Subject: record.Subject})
		} else if status := intent.Status(record.Header.Get(statusHeader)); status != "" && status.Final() {
			if e := r.Store.Parse(record).Event; e != nil && e.About.Tool != "" {
				found = append(found, Candidate{Seq: after, Subject: record.Subject, Tool: e.About.Tool})
			}
		}
	}
	return found, after, err
}

// Remains are the records of one intent.
type Remains struct {
	// Intent has no text. It is nil if its first event is gone or cannot be read.
	Intent *intent.Intent
	Tool   string
	// EndedAt is when the last event that calls it final was stored, and is zero if none does.
	EndedAt time.Time
	// Last is the last of the records.
	Last uint64

	subject string
	slots   []keysheets.Slot
}

// Remains yields the intents on a candidate's subject, oldest first. An error ends it.
func (r Retention) Remains(ctx context.Context, c Candidate) iter.Seq2[*Remains, error] {
	return r.Store.remains(ctx, c)
}

func (s *Store) remains(ctx context.Context, c Candidate) iter.Seq2[*Remains, error] {
	return func(yield func(*Remains, error) bool) {
		remains := &Remains{subject: c.Subject, Tool: c.Tool}
		for t := (thread{}); ; {
			stored, err := s.Log.Next(ctx, c.Subject, t.revision+1)
			if stored == nil {
				if err != nil || remains.Last > 0 {
					yield(remains, err)
				}
				return
			}
			record := s.Parse(*stored)
			next := t.after(record)
			if remains.Last > 0 && next.origin != t.origin {
				if !yield(remains, nil) {
					return
				}
				remains = &Remains{subject: c.Subject, Tool: c.Tool}
			}
			t, remains.Intent, remains.Last = next, next.intent, record.Seq
			remains.note(record, t)
		}
	}
}

func (r *Remains) note(record Record, t thread) {
	if e := record.Event; e != nil && e.Status.Final() {
		r.EndedAt = record.At
	}
	// Only the intent's own key goes with it, which every event with text names. If its request cannot be read, the others still do.
	if record.Seq == t.origin || t.intent == nil {
		r.slots = append(r.slots, record.slot)
	}
}

// DestroyKeys makes the text of the intents unreadable for good, wherever copies of their records lie.
// It comes before Purge: a crash in between leaves records that lead back here.
func (r Retention) DestroyKeys(ctx context.Context, remains []*Remains) error {
	var slots []keysheets.Slot
	for _, each := range remains {
		slots = append(slots, each.slots...)
	}
	return keysheets.Destroy(ctx, r.KeysLog, r.Sheets, slots)
}

// Purge removes an intent's records, and any before them on its subject.
func (r Retention) Purge(ctx context.Context, remains *Remains) error {
	// Readers wait for the newest record, so the end of the log must never go back.
	end, err := r.Store.End(ctx)
	if err == nil && end <= remains.Last {
		_, err = r.Store.Log.Append(ctx, notes.Empty())
	}
	if err != nil {
		return err
	}
	return r.Intents.Purge(ctx, remains.subject, remains.Last+1)
}

// PurgeNotes removes the batches of notes up to a sequence, short of the log's newest record.
func (r Retention) PurgeNotes(ctx context.Context, through uint64) error {
	end, err := r.Store.End(ctx)
	if err != nil {
		return err
	}
	return r.Intents.Purge(ctx, notes.Filter, min(through+1, end))
}

// Sweeps is how far retention has read INTENTS, for each age at which intents come due.
type Sweeps struct {
	subject  string
	revision uint64
	After    map[string]uint64 `json:"after"`
}

// Sweeps returns the progress under one version of the retention settings. Losing it costs only time.
func (r Retention) Sweeps(ctx context.Context, version string) (*Sweeps, error) {
	subject := "$KV.META.retention." + version
	sweeps, revision, err := log.Hint[Sweeps](ctx, r.Store.Meta, subject)
	if sweeps.subject, sweeps.revision = subject, revision; sweeps.After == nil {
		sweeps.After = map[string]uint64{}
	}
	return &sweeps, err
}

// SaveSweeps returns [log.ErrConflict] if another janitor has saved its progress since.
func (r Retention) SaveSweeps(ctx context.Context, sweeps *Sweeps) (err error) {
	sweeps.revision, err = log.Put(ctx, r.Store.Meta, sweeps.subject, sweeps.revision, sweeps)
	return err
}
