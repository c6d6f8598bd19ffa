package store

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// An entry is a thread as the view knows it.
type viewed struct {
	thread
	// outline is set if the intent is only an outline.
	outline bool
}

// A slot is how the view keeps an entry. Scans go by common where they can, and unpack only what they need.
type slot struct {
	revision, origin uint64
	// common has the intent's status, tool and terms and who its caller is, and may lack all else.
	common *intent.Intent
	own    intent.Packed
	// heaviness is what the slot takes of heavyBudget.
	heaviness int32
	outline   bool
}

func newSlot(e viewed) slot {
	return slot{revision: e.revision, origin: e.origin, common: e.intent, outline: e.outline, heaviness: int32(heaviness(e.intent))} //nolint:gosec // No record is that large.
}

// keptWhole is how many of the newest intents are left unpacked, since they may well be decided at once.
const keptWhole = 128

// packOldest follows the arrival of a new intent.
func (v *view) packOldest(arrived string) {
	if v.newest = append(v.newest, arrived); len(v.newest) <= keptWhole {
		return
	}
	subject := v.newest[0]
	v.newest = v.newest[1:]
	if s := v.threads[subject]; s.common != nil && !s.packed() && s.common.Status == intent.Pending && len(s.common.History) == 1 {
		shared := v.commons.use(s.common.Likeness())
		s.common, s.own = s.common.Pack(*shared)
		*shared, v.threads[subject] = s.common, s
	}
}

func (s slot) entry() viewed {
	return viewed{thread: thread{revision: s.revision, origin: s.origin, intent: s.own.Unpack(s.common, s.origin)}, outline: s.outline}
}

func (s slot) packed() bool { return s.own != intent.Packed{} }

func (s slot) deadline() time.Time {
	if s.packed() {
		return s.own.AskedAt.Add(s.common.Terms.DecideWithin)
	}
	return s.common.Deadline
}

// since is when the intent came to have its status.
func (s slot) since() time.Time {
	if s.packed() {
		return s.own.AskedAt
	}
	return s.common.Became().At
}
