// Package control is what people have ordered for a tenant as a whole: halts,
// revocations and grants. Like an intent, it is a fold of events and does no I/O.
package control

import (
	"cmp"
	"reflect"
	"time"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/intent"
)

// An Event is one directive. Exactly one of its pointers is set, unless a later version wrote it.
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

	Disconnect *Disconnect `json:"disconnect,omitzero"`

	Acceptance *catalog.Pin `json:"acceptance,omitzero"`

	// These directives are for every tenant. Their author has none.
	Restore  *Restore  `json:"restore,omitzero"`
	Rotation *Rotation `json:"rotation,omitzero"`

	// Seq is the event's place in the log, once it has one.
	Seq uint64 `json:"-"`
}

// known reports whether this version knows the kind of directive.
func (e *Event) known() bool {
	kind := *e
	kind.Number, kind.At, kind.By, kind.Seq = 0, time.Time{}, intent.Principal{}, 0
	return !reflect.ValueOf(&kind).Elem().IsZero()
}

// A State is one tenant's. Values are shared and never modified.
type State struct {
	// Number is that of the last directive, which may be in a gap. The next directive has the one after it.
	Number   uint64
	Halts    []Halt
	Accepted catalog.Accepted

	// applied is the number of the last directive that took effect.
	applied uint64
	// highest and latest are the greatest number and date of any signed directive.
	highest     uint64
	latest      time.Time
	everyTenant bool
	// inherited is the Number of the directives for every tenant.
	inherited   uint64
	resumedGaps table[directiveID]
	// compromises counts the decision keys that were replaced as compromised.
	compromises int

	revoked     table[revoked]
	grants      table[Grant]
	allowances  table[Allowance]
	disallowed  table[directiveID]
	links       table[Link]
	passkeys    table[Passkey]
	disconnects table[Disconnect]
}

// Apply returns the state after a directive whose signature is good. A replay changes
// nothing. Any other directive that is out of turn applies, and halts the tenant for the gap.
func (s State) Apply(e *Event) State {
	if e.Number == 0 || s.Replays(e) {
		return s
	}
	s = s.counted(e)
	switch {
	case e.Halt != nil:
		s.Halts = append(withoutHalt(s.Halts, e.Halt.ID), *e.Halt)
	case e.Restore != nil:
		s = s.stopped(e.Restore.halt(e.At))
	case e.Rotation != nil:
		s = s.rotated(e.Rotation, e.At)
	case e.Resume != nil:
		s = s.resumed(e.Resume.ID)
	case e.Acceptance != nil:
		s.Accepted = s.Accepted.With(*e.Acceptance)
	case e.Revocation != nil:
		s = s.withRevocation(e)
	case e.Allow != nil:
		s.allowances = s.allowances.withoutExpired(e.At, func(a Allowance) time.Time { return a.Deadline }).with(*e.Allow)
	case e.Disallow != nil:
		s.allowances, s.disallowed = s.allowances.without(byID.key(e.Disallow.ID)), s.disallowed.with(directiveID(e.Disallow.ID))
	case e.Grant != nil || e.GrantUse != nil:
		s.grants = s.grants.withoutExpired(e.At, func(g Grant) time.Time { return g.Deadline }).with(*cmp.Or(e.Grant, e.GrantUse))
	case e.Link != nil:
		link := *e.Link
		link.Person, link.at = e.By, e.At
		s.links = s.links.withoutExpired(e.At, func(l Link) time.Time { return l.Expires }).with(link)
	case e.Unlink != nil:
		s.links = s.links.without(byID.key(e.Unlink.ID))
	case e.Disconnect != nil:
		s.disconnects = s.disconnects.withoutExpired(e.At, func(d Disconnect) time.Time { return d.Expires }).with(*e.Disconnect)
	case e.Passkey != nil:
		passkey := *e.Passkey
		passkey.Subject, passkey.At = e.By.Subject, e.At
		s.passkeys = s.passkeys.with(passkey)
	case e.PasskeyRemoval != nil:
		s.passkeys = s.passkeys.without(byID.key(e.PasskeyRemoval.ID))
	}
	return s
}

// Check returns the reason why an intent may not run now, if there is one. was holds its tool's earlier names.
func (s State) Check(in *intent.Intent, was ...string) *intent.Refusal {
	if refusal := s.Voided(in); refusal != nil {
		return refusal
	}
	return s.Halted(in.Caller, in.Tool, was...)
}
