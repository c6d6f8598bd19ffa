package store

import (
	"context"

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
		seq = msg.seq
		if e := s.parse(msg).Event; e != nil && e.About.Intent == in.ID {
			if next, err := in.Apply(e); err == nil {
				in = next
			}
		}
	}
	return in, nil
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
	if intent.AsRefusal(err) != nil {
		return folded, nil // It has been purged.
	}
	return in, err
}
