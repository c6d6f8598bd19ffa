package control

import (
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
		a.Tool == in.Tool && a.Definition == in.Definition && in.Caller.Named(a.Subject) &&
		!in.Terms.StepUp && !in.Repeat.NeedsPerson(in.AskedAt) && !in.DecidedBy(a.By) && in.Terms.Admit(a.By, in.Caller) == nil
}

func (a Allowance) keys() []key {
	return []key{byID.key(a.ID), bySubject.key(a.Subject, a.Tool, a.ID), byAuthor.key(a.By.Subject, a.ID), deadlineKey(a.Deadline, a.ID)}
}

// Allowance returns the allowance with the ID, unless it was revoked. It may have run out.
func (s State) Allowance(id string) (Allowance, bool) { return s.allowances.get(byID.key(id)) }

// Allowances returns all that can still cast a vote, oldest first.
func (s State) Allowances(now time.Time) []Allowance { return s.inForce(now, byID.key()) }

// AllowancesBy returns those that a person gave.
func (s State) AllowancesBy(p intent.Principal, now time.Time) []Allowance {
	return s.inForce(now, byAuthor.of(p)...)
}

// AllowancesFor returns those that are a vote on the intent, which may be an outline, if their conditions hold.
func (s State) AllowancesFor(in *intent.Intent, now time.Time) []Allowance {
	return slices.DeleteFunc(s.inForce(now, bySubject.of(in.Caller, in.Tool)...), func(a Allowance) bool { return !a.MayFit(in, now) })
}

func (s State) inForce(now time.Time, prefixes ...key) []Allowance {
	found := s.allowances.where(func(a Allowance) bool { return now.Before(a.Deadline) && !s.Void(a.By, a.At) }, prefixes...)
	slices.SortStableFunc(found, func(a, b Allowance) int { return a.At.Compare(b.At) })
	return found
}
