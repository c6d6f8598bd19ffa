package intent

import "time"

// An Escalation lets more people decide on a call that has waited.
type Escalation struct {
	After time.Duration `json:"after_ns"`
	AnyOf []string      `json:"any_of"`
	// The channels are empty unless those people are told in one of their own.
	SlackChannel      string `json:"slack_channel,omitempty"`
	MattermostChannel string `json:"mattermost_channel,omitempty"`
}

func (t Terms) reached() []Escalation { return t.Escalations[:min(t.Escalated, len(t.Escalations))] }

// escalatedTo returns the role by which an escalation has given p a say, or "".
func (t Terms) escalatedTo(p Principal) string {
	for _, e := range t.reached() {
		if role := p.firstOf(e.AnyOf); role != "" {
			return role
		}
	}
	return ""
}

// After returns the terms of a call that has waited so long.
func (t Terms) After(wait time.Duration) Terms {
	for t.Escalated = 0; t.Escalated < len(t.Escalations) && t.Escalations[t.Escalated].After <= wait; {
		t.Escalated++
	}
	return t
}

// NextEscalation returns when a pending intent is next to be escalated, or zero.
func (in *Intent) NextEscalation() time.Time {
	if in.Status != Pending || in.Terms.Escalated >= len(in.Terms.Escalations) {
		return time.Time{}
	}
	return in.AskedAt.Add(in.Terms.Escalations[in.Terms.Escalated].After)
}

// Escalate takes the next escalation, once that is due. It approves nothing.
func (in *Intent) Escalate(now time.Time) (*Event, error) {
	return in.propose(Event{Type: EventEscalated, At: now})
}

func (in *Intent) applyEscalation(at time.Time) error {
	if due := in.NextEscalation(); !in.Terms.erased() && (due.IsZero() || at.Before(due)) {
		return in.wrongStatus("escalated")
	}
	in.Terms.Escalated++
	return nil
}
