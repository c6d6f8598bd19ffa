package store

import (
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

// An Observer learns what this process records, and never what it only reads. It must not block.
type Observer interface {
	// Appended follows each event. before is nil for an intent's first.
	Appended(before, after *intent.Intent, e *intent.Event)
	Noted(entry.Activity)
}

// Observe sets the store's observer. Call it before anything is written.
func (s *Store) Observe(o Observer) { s.observer = o }

func (s *Store) observe(before, after thread, e *intent.Event) {
	if s.observer == nil || after.intent == before.intent {
		return
	}
	if after.origin != before.origin {
		before.intent = nil
	}
	s.observer.Appended(before.intent, after.intent, e)
}
