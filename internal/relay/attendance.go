package relay

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// Unattended asks the mcp service which calls nobody waits for, and since when.
const Unattended Route[[]Attendee, map[intent.ID]time.Time] = "nodgate.relay.unattended"

// Attended is how the mcp replicas tell each other whose callers they have seen.
const Attended Notice = "nodgate.relay.attended"

// An Attendee is the caller of an intent or a plan.
type Attendee struct {
	Ref     intent.Ref `json:"ref"`
	AskedAt time.Time  `json:"asked_at"`
	// Polling is set if the caller itself is asking how it stands.
	Polling bool `json:"polling,omitzero"`
}

// NewAttendee describes an intent to viewer. The steps of a plan are waited for together.
func NewAttendee(in *intent.Intent, viewer intent.Principal) Attendee {
	// A person who decides on their own agent's call has its subject too.
	a := Attendee{Ref: in.Ref(), AskedAt: in.AskedAt, Polling: viewer.Is(in.Caller) && viewer.Kind == in.Caller.Kind}
	if in.Place != nil {
		a.Ref.ID = in.Place.Plan
	}
	return a
}
