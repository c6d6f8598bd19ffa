// Package control is what people have ordered for a tenant as a whole: halts,
// revocations and grants. Like an intent, it is a fold of events and does no I/O.
package control

import (
	"maps"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/intent"
)

// An Event is one order. Exactly one of its pointers is set.
type Event struct {
	// Number counts the tenant's events from one, so that a signed event cannot be replayed.
	Number uint64           `json:"number"`
	At     time.Time        `json:"at"`
	By     intent.Principal `json:"by"`

	Halt       *Halt       `json:"halt,omitzero"`
	Resume     *Halt       `json:"resume,omitzero"`
	Revocation *Revocation `json:"revocation,omitzero"`
	Grant      *Grant      `json:"grant,omitzero"`
	GrantUse   *Grant      `json:"grant_use,omitzero"`
	Allow      *Allowance  `json:"allow,omitzero"`
	Disallow   *Allowance  `json:"disallow,omitzero"`

	Link           *Link    `json:"link,omitzero"`
	Unlink         *Removal `json:"unlink,omitzero"`
	Passkey        *Passkey `json:"passkey,omitzero"`
	PasskeyRemoval *Removal `json:"passkey_removal,omitzero"`

	Acceptance *catalog.Pin `json:"acceptance,omitzero"`

	// Restore is the one order that is for every tenant. Its author has none.
	Restore *Restore `json:"restore,omitzero"`

	// Seq is the event's place in the log, once it has one.
	Seq uint64 `json:"-"`
}

// A State is one tenant's. Values are shared and never modified.
type State struct {
	Number   uint64
	Halts    []Halt
	Accepted catalog.Accepted
	// Revoked holds the time of each subject's latest revocation.
	Revoked    map[string]time.Time
	Grants     []Grant
	Allowances []Allowance
	// Disallowed holds the IDs of the allowances that were revoked.
	Disallowed map[string]bool

	Links    []Link
	Passkeys []Passkey
}

// InTurn reports whether e is the next event.
func (s State) InTurn(e *Event) bool { return e.Number == s.Number+1 }

// Apply returns the state after e, which changes nothing unless it is next in turn.
func (s State) Apply(e *Event) State {
	if !s.InTurn(e) {
		return s
	}
	s.Number = e.Number
	switch {
	case e.Halt != nil:
		s.Halts = append(slices.Clip(s.Halts), *e.Halt)
	case e.Restore != nil:
		s = s.Restored(e)
	case e.Resume != nil:
		s.Halts = slices.DeleteFunc(slices.Clone(s.Halts), func(h Halt) bool { return h.ID == e.Resume.ID })
	case e.Acceptance != nil:
		s.Accepted = s.Accepted.With(*e.Acceptance)
	case e.Revocation != nil:
		revoked := map[string]time.Time{}
		maps.Copy(revoked, s.Revoked)
		revoked[e.Revocation.Subject] = e.At
		s.Revoked = revoked
	case e.Allow != nil:
		s.Allowances = append(s.InForce(e.At), *e.Allow)
	case e.Disallow != nil:
		s = s.disallow(e.Disallow.ID)
	case e.Grant != nil:
		s.Grants = s.withGrant(*e.Grant, e.At)
	case e.GrantUse != nil:
		s.Grants = s.withGrant(*e.GrantUse, e.At)
	}
	return s.withCredentials(e)
}

// Check returns the reason why an intent may not run now, if there is one.
func (s State) Check(in *intent.Intent) *intent.Refusal {
	if refusal := s.Voided(in); refusal != nil {
		return refusal
	}
	return s.Halted(in.Caller, in.Tool)
}
