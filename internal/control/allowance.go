package control

import (
	"maps"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

// An Allowance is a standing vote: until its deadline, one person approves each
// of a subject's calls of a tool for which a condition holds.
type Allowance struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Definition is the tool's when the allowance was given. It covers no other.
	Definition string           `json:"definition"`
	Subject    string           `json:"subject"`
	When       string           `json:"when"`
	By         intent.Principal `json:"by"`
	At         time.Time        `json:"at"`
	Deadline   time.Time        `json:"deadline"`
}

// MayFit reports whether the allowance is a vote on the intent, which may be an outline, if its condition holds.
func (a Allowance) MayFit(in *intent.Intent, now time.Time) bool {
	return in.Status == intent.Pending && now.Before(a.Deadline) &&
		a.Tool == in.Tool && a.Definition == in.Definition && a.Subject == in.Caller.Subject &&
		!in.Terms.StepUp && !in.Repeat.Recent(in.AskedAt) && !in.DecidedBy(a.By) && in.Terms.Admit(a.By, in.Caller) == nil
}

// InForce returns the allowances that can still cast a vote.
func (s State) InForce(now time.Time) []Allowance {
	return slices.DeleteFunc(slices.Clone(s.Allowances), func(a Allowance) bool { return !now.Before(a.Deadline) || s.Void(a.By, a.At) })
}

func (s State) disallow(id string) State {
	disallowed := map[string]bool{id: true}
	maps.Copy(disallowed, s.Disallowed)
	s.Disallowed = disallowed
	s.Allowances = slices.DeleteFunc(slices.Clone(s.Allowances), func(a Allowance) bool { return a.ID == id })
	return s
}
