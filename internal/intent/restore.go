package intent

import "time"

// CodeRestored marks an outcome that a restore made unknown.
const CodeRestored Code = "restored"

// Restore ends an intent that was open in a backup. Even a pending one may
// have been approved and run after that was taken, so it must never run now.
func (in *Intent) Restore(now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventRestored, At: now, Outcome: &Outcome{
		Status: Unknown, Code: CodeRestored,
		Message: "The gateway was restored from a backup in which this call was " + string(in.Status) + ". It may have run since.",
	}})
}

func (in *Intent) applyRestore(outcome *Outcome) error {
	if !in.Status.Open() {
		return in.wrongStatus("restored")
	}
	in.end(*outcome)
	return nil
}
