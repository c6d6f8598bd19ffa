package store

import (
	"context"
	"errors"

	"github.com/nodgate/nodgate/internal/intent"
)

// An errored intent is final, so an identical call can follow it on its subject. It can also
// be resolved after that, and those events then lie among the records of the later intents.

// withFindings returns the thread's intent after the findings that were stored once it had a successor.
func (s *Store) withFindings(ctx context.Context, subject string, t thread) (*intent.Intent, error) {
	in := t.intent
	for seq := t.revision; in != nil && in.Status == intent.Errored; {
		msg, err := s.next(ctx, intentsStream, subject, seq+1)
		if msg == nil {
			return in, err
		}
		seq, in = msg.seq, afterFinding(in, s.parse(msg).Event)
	}
	return in, nil
}

// afterFinding returns an errored intent after an event. One that is not its own, or cannot follow, changes nothing.
func afterFinding(in *intent.Intent, e *intent.Event) *intent.Intent {
	if e != nil && e.About.Intent == in.ID {
		if next, err := in.Apply(e); err == nil {
			return next
		}
	}
	return in
}

// eachStep reads a subject once, and shows the intent that each record is about, as it is after that record.
func (s *Store) eachStep(ctx context.Context, subject string, see func(*intent.Intent)) error {
	errored := map[intent.ID]*intent.Intent{}
	for t := (thread{}); ; {
		msg, err := s.next(ctx, intentsStream, subject, t.revision+1)
		if msg == nil {
			return err
		}
		r := s.parse(msg)
		t = t.after(r)
		in := t.intent
		if r.Event != nil && errored[r.Event.About.Intent] != nil {
			in = afterFinding(errored[r.Event.About.Intent], r.Event)
		}
		if in == nil {
			continue
		}
		if delete(errored, in.ID); in.Status == intent.Errored {
			errored[in.ID] = in.Outline()
		}
		see(in)
	}
}

// afterSuperseded returns an intent that has a successor, after an event of its own that has just been stored.
func (s *Store) afterSuperseded(in *intent.Intent, event *intent.Event) (*intent.Intent, error) {
	next, err := in.Apply(event)
	if err == nil {
		s.observe(thread{intent: in}, thread{intent: next}, event)
	}
	return next, err
}

// current corrects what a scan has folded up to a record that claims to end an intent.
// An errored intent may have been resolved since, and the record may be a finding on an earlier intent.
func (x *Intents) current(ctx context.Context, folded *intent.Intent, ending *message) (*intent.Intent, error) {
	ref := folded.Ref()
	if folded.History[len(folded.History)-1].Seq != ending.seq && ending.data != nil {
		if e := x.parse(ending).Event; e != nil {
			ref.ID = e.About.Intent
		}
	}
	if _, valid := intent.ParseID(string(ref.ID)); !valid || ref.ID == folded.ID && folded.Status != intent.Errored {
		return folded, nil
	}
	in, err := x.Get(ctx, ref)
	if errors.Is(err, intent.ErrNotFound) {
		return folded, nil // It has been purged.
	}
	return in, err
}
