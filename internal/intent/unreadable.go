package intent

import (
	"slices"
	"time"
)

// CodeUnreadable marks the end of an intent that the store no longer has whole.
const CodeUnreadable Code = "unreadable"

var knownEvents = []EventType{
	EventRequested, EventDecided, EventEscalated, EventVotesVoided, EventWithdrawn, EventExpired, EventRefused, EventClaimed,
	EventAnswered, EventAnsweredLate, EventAccepted, EventJobEnded, EventReported, EventReconciled, EventResolved, EventRestored, EventUnreadable,
}

// Known reports whether this version knows the type. A later one may have added others.
func (t EventType) Known() bool { return slices.Contains(knownEvents, t) }

// Skipping returns the intent after a record of its own that is missing, or cannot be read or applied.
func (in *Intent) Skipping() *Intent {
	next := *in
	next.skipped++
	return &next
}

// Impaired reports whether the intent is open and not known whole. What is missing
// may be a withdrawal or a denial, so the only step that it may take is EndImpaired.
func (in *Intent) Impaired() bool { return in.Status.Open() && (in.skipped > 0 || !in.HasText()) }

// EndImpaired refuses the intent if what was skipped is too little to have started it. Otherwise its outcome is unknown.
func (in *Intent) EndImpaired(now time.Time) (*Event, error) {
	outcome := Outcome{Status: Unknown, Code: CodeUnreadable, Message: "Part of its record cannot be read, and it may have run."}
	if in.Status == Pending && in.skipped <= 1 || in.Status == Approved && in.skipped == 0 {
		outcome.Status, outcome.Message = Refused, "Part of its record cannot be read. Send the call again if it is still wanted."
	}
	return in.propose(Event{Type: EventUnreadable, At: now, Outcome: &outcome})
}

func (in *Intent) applyUnreadable(outcome *Outcome) error {
	if outcome.Status == Refused {
		return in.abandon(*outcome)
	}
	return in.applyRestore(outcome)
}
