package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/nodgate/nodgate/internal/intent"
)

// A Candidate is a record that retention has to look at: notes, or an event of a final intent.
type Candidate struct {
	Seq uint64
	// Tool is empty for notes.
	Tool    string
	subject string
}

// Candidates reads one batch of INTENTS after a sequence, and stops at a record that is
// later than through or was stored after until. It returns how far it came.
func (s *Store) Candidates(ctx context.Context, after, through uint64, until time.Time) (found []Candidate, reached uint64, err error) {
	// Most looks find nothing, which one record shows.
	first, err := s.next(ctx, intentsStream, ">", after+1)
	if first == nil || first.seq > through || first.at.After(until) {
		return nil, after, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	batch, err := jetstreamext.GetBatch(ctx, s.js, intentsStream, 128,
		jetstreamext.GetBatchSeq(after+1), jetstreamext.GetBatchMaxBytes(maxPageSize), jetstreamext.GetBatchSubject(">"))
	if err != nil {
		return nil, after, err
	}
	for raw, err := range batch {
		if errors.Is(err, jetstreamext.ErrNoMessages) || err == nil && (raw.Sequence > through || raw.Time.After(until)) {
			break
		} else if err != nil {
			return nil, after, err
		}
		after = raw.Sequence
		switch status := intent.Status(raw.Header.Get(statusHeader)); {
		case strings.HasPrefix(raw.Subject, notesSubjects):
			found = append(found, Candidate{Seq: after, subject: raw.Subject})
		case strings.HasPrefix(raw.Subject, intentSubjects) && status != "" && status.Final():
			if e := s.parse(&message{subject: raw.Subject, seq: after, data: raw.Data}).Event; e != nil && e.About.Tool != "" {
				found = append(found, Candidate{Seq: after, Tool: e.About.Tool, subject: raw.Subject})
			}
		}
	}
	return found, after, nil
}

// Remains are the records of the oldest intent on a subject.
type Remains struct {
	// Intent is nil if its first event is gone, as after a crash in the middle of Erase.
	Intent *intent.Intent
	Tool   string
	// EndedAt is when the last event that calls it final was stored, and is zero if none does.
	EndedAt time.Time
	// Last is the last of the records.
	Last uint64
	// Followed is set if a later intent shares the subject.
	Followed bool

	subject string
	records []remain
}

type remain struct {
	seq uint64
	// telling is set if the record can hold arguments, a result or a person's words.
	telling bool
}

// Oldest returns the oldest intent on a candidate's subject, or nil.
func (s *Store) Oldest(ctx context.Context, c Candidate) (*Remains, error) {
	r, t := &Remains{subject: c.subject, Tool: c.Tool}, thread{}
	for {
		msg, err := s.next(ctx, intentsStream, c.subject, r.Last+1)
		if err != nil || msg == nil && r.Last == 0 {
			return nil, err
		} else if msg == nil {
			return r, nil
		}
		record := s.parse(msg)
		next := t.after(record)
		if r.Followed = r.Last > 0 && next.origin != t.origin; r.Followed {
			return r, nil
		}
		e := record.Event
		if e != nil && e.Status.Final() {
			r.EndedAt = msg.at
		}
		t, r.Intent, r.Last = next, next.intent, msg.seq
		r.records = append(r.records, remain{seq: msg.seq, telling: e == nil ||
			e.Request != nil || e.Outcome != nil || e.Resolution != nil || e.Decision != nil && e.Decision.Reason != ""})
	}
}

// Unseen reports whether an outcome is waiting for its caller, as far as the view knows.
func (x *Intents) Unseen(ctx context.Context, r *Remains) (bool, error) {
	if err := x.reach(ctx, r.Last); err != nil {
		return true, err
	}
	x.view.mu.Lock()
	defer x.view.mu.Unlock()
	_, unread := x.view.unread[r.Intent.ID]
	return unread, nil
}

// Erase removes the records, and overwrites on disk those that tell anything. NATS
// rewrites a whole file for each, and stores nothing meanwhile, so rest follows every step.
//
// The first event goes first. A crash then leaves records that are no intent, and the ending that leads back here.
func (s *Store) Erase(ctx context.Context, r *Remains, rest func(worked time.Duration)) error {
	if err := s.keepEnd(ctx, r.Last); err != nil {
		return err
	}
	for _, record := range r.records {
		if err := s.remove(ctx, record, rest); err != nil {
			return err
		}
	}
	return nil
}

// Drop is Erase without the overwriting. The bytes stay on disk until NATS compacts their file.
func (s *Store) Drop(ctx context.Context, r *Remains, rest func(worked time.Duration)) error {
	if r.Followed {
		// A purge would read every file that holds one of the later intents.
		for i := range r.records {
			r.records[i].telling = false
		}
		return s.Erase(ctx, r, rest)
	}
	if err := s.keepEnd(ctx, r.Last); err != nil {
		return err
	}
	// The bound spares an intent that has been made on the subject since it was read.
	return s.manage(ctx, "PURGE", removal{Filter: r.subject, Seq: r.Last + 1}, rest)
}

// DropNotes removes a candidate that is notes, unless it is the stream's newest record.
func (s *Store) DropNotes(ctx context.Context, c Candidate, rest func(worked time.Duration)) error {
	if end, err := s.End(ctx); err != nil || c.Seq >= end || !strings.HasPrefix(c.subject, notesSubjects) {
		return err
	}
	return s.remove(ctx, remain{seq: c.Seq}, rest)
}

// keepEnd sees to it that a later record than seq exists. Readers wait for the
// newest record, and a bookmark beyond it means lost data, so End must never go back.
func (s *Store) keepEnd(ctx context.Context, seq uint64) error {
	end, err := s.End(ctx)
	if err == nil && end <= seq {
		_, err = s.write(ctx, newWrite(intentsStream, notesSubjects+rand.Text(), 0, []byte("{}")))
	}
	return err
}

type removal struct {
	Seq     uint64 `json:"seq"`
	Filter  string `json:"filter,omitempty"`
	NoErase bool   `json:"no_erase,omitzero"`
}

func (s *Store) remove(ctx context.Context, record remain, rest func(time.Duration)) error {
	err := s.manage(ctx, "MSG.DELETE", removal{Seq: record.seq, NoErase: !record.telling}, rest)
	if err == nil {
		return nil
	}
	// Another janitor, or an attempt whose answer was lost, may have come first.
	if msg, readErr := s.get(ctx, intentsStream, query{From: record.seq}); msg == nil && readErr == nil {
		return nil
	}
	return err
}

func (s *Store) manage(ctx context.Context, verb string, what removal, rest func(time.Duration)) error {
	request, err := encode(what)
	if err != nil {
		return err
	}
	return s.persist(ctx, func(attempt context.Context) error {
		started := time.Now()
		reply, err := s.conn.RequestWithContext(attempt, s.conn.api("STREAM."+verb+"."+intentsStream), request)
		if rest(time.Since(started)); err != nil {
			return err
		}
		answer, err := decode[struct {
			Error *jetstream.APIError `json:"error"`
		}](reply.Data)
		if err == nil && answer.Error != nil {
			return answer.Error
		}
		return err
	})
}

// Sweeps is how far retention has read INTENTS, for each age at which intents come due.
type Sweeps struct {
	subject  string
	revision uint64
	After    map[string]uint64 `json:"after"`
}

// Sweeps returns the progress under one version of the retention settings. Losing it costs only time.
func (s *Store) Sweeps(ctx context.Context, version string) (*Sweeps, error) {
	subject := metaSubjects + "retention." + version
	msg, err := s.last(ctx, metaStream, subject)
	if msg == nil {
		return &Sweeps{subject: subject, After: map[string]uint64{}}, err
	}
	sweeps, err := decode[Sweeps](msg.data)
	if err != nil || sweeps.After == nil {
		sweeps.After = map[string]uint64{}
	}
	sweeps.subject, sweeps.revision = subject, msg.seq
	return sweeps, nil
}

// SaveSweeps returns ErrConflict if another janitor has saved its progress since.
func (s *Store) SaveSweeps(ctx context.Context, sweeps *Sweeps) error {
	data, err := encode(sweeps)
	if err == nil {
		sweeps.revision, err = s.write(ctx, newWrite(metaStream, sweeps.subject, sweeps.revision, data))
	}
	return err
}

// forgetPurged corrects a view that was so far behind that the ending of one of its intents was purged unread.
func (x *Intents) forgetPurged(ctx context.Context) error {
	x.view.mu.Lock()
	suspects := map[string]slot{}
	for subject, e := range x.view.threads {
		if e.revision < x.view.gap && !e.common.Status.Final() {
			suspects[subject] = e
		}
	}
	gap := x.view.gap
	x.view.mu.Unlock()
	for subject, e := range suspects {
		msg, err := x.next(ctx, intentsStream, subject, e.origin)
		if err != nil {
			return fmt.Errorf("looking for purged intents: %w", err)
		}
		x.view.mu.Lock()
		if (msg == nil || msg.seq != e.origin) && x.view.threads[subject].origin == e.origin {
			x.view.uncount(partyOf(e.common.Caller), subject)
			x.view.remove(subject)
		}
		x.view.mu.Unlock()
	}
	x.view.mu.Lock()
	defer x.view.mu.Unlock()
	if x.view.gap == gap {
		x.view.gap = 0
	}
	return nil
}
