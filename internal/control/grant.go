package control

import (
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// GrantLifetime is how long a grant waits for its call.
const GrantLifetime = 5 * time.Minute

// A Grant is one approval, given before the call that it is for.
type Grant struct {
	ID      string `json:"id"`
	Tool    string `json:"tool"`
	Subject string `json:"subject"`
	// Call is the fingerprint of the exact call, salted with ID.
	Call     string           `json:"call"`
	By       intent.Principal `json:"by"`
	Reason   string           `json:"reason,omitempty"`
	Deadline time.Time        `json:"deadline"`
	// UsedBy is the one intent that got the approval.
	UsedBy intent.ID `json:"used_by,omitempty"`
}

// MayFit reports whether the grant could be a vote on the intent, which may be an outline.
func (g Grant) MayFit(in *intent.Intent, now time.Time) bool {
	return in.Status == intent.Pending && now.Before(g.Deadline) && (g.UsedBy == "" || g.UsedBy == in.ID) &&
		g.Tool == in.Tool && in.Caller.Named(g.Subject) && !in.DecidedBy(g.By)
}

func (g Grant) keys() []key {
	return []key{byID.key(g.ID), bySubject.key(g.Subject, g.Tool, g.ID), deadlineKey(g.Deadline, g.ID)}
}

// Grants returns the grants that have not run out, used or not.
func (s State) Grants(now time.Time) []Grant {
	return s.grants.where(func(g Grant) bool { return now.Before(g.Deadline) }, byDeadline.key())
}

// GrantsFor returns the grants that could be a vote on the intent, which may be an outline, oldest first.
func (s State) GrantsFor(in *intent.Intent, now time.Time) []Grant {
	found := s.grants.where(func(g Grant) bool { return g.MayFit(in, now) }, bySubject.of(in.Caller, in.Tool)...)
	slices.SortStableFunc(found, func(a, b Grant) int { return a.Deadline.Compare(b.Deadline) })
	return found
}

// GrantFor returns a grant that is good for a vote on the intent, if there is one.
func (s State) GrantFor(in *intent.Intent, now time.Time) (Grant, bool) {
	var found []Grant
	for _, g := range s.GrantsFor(in, now) {
		call := in.Call
		call.Caller.Subject = g.Subject // It may be the caller's alias.
		if g.Call == call.Fingerprint(g.ID) && !in.Terms.StepUp && in.Terms.Admit(g.By, in.Caller) == nil && !s.Void(g.By, now) {
			found = append(found, g)
		}
	}
	if len(found) == 0 {
		return Grant{}, false
	}
	// One that this intent has already taken comes first.
	return found[max(0, slices.IndexFunc(found, func(g Grant) bool { return g.UsedBy == in.ID }))], true
}
