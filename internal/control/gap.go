package control

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// A gap is a run of directives that a process should have and cannot apply. Any of
// them may have been a halt or a revocation, so a gap halts the tenant. The halt's ID
// is made of the missing numbers, and its resumption clears it on every later replay too.

// gapID matches such IDs. Those with "all" are of the directives for every tenant.
var gapID = regexp.MustCompile(`^gap-(all-)?(?:[1-9][0-9]{0,19}-)?([1-9][0-9]{0,19})$`)

// IsGap reports whether a halt's ID is that of a gap in the directives.
func IsGap(id string) bool { return gapID.MatchString(id) }

// Unreadable returns the state after a record that cannot be read or verified, which is taken for the next directive.
func (s State) Unreadable(now time.Time) State { return s.Reached(s.Number+1, now) }

// Reached returns the state of a tenant whose directives are known to have gone as far as
// number. If they now end before it, the rest are a gap, and the next directive follows number.
func (s State) Reached(number uint64, now time.Time) State {
	if number <= s.Number {
		return s
	}
	if s.Number > s.applied {
		// No directive has come since the last gap, so this is more of the same one.
		s.Halts = withoutHalt(s.Halts, s.gap(s.applied+1, s.Number, now).ID)
	}
	s.Number = number
	return s.stopped(s.gap(s.applied+1, number, now))
}

// Stamp makes e the next directive.
func (s State) Stamp(e *Event) {
	if e.Number = s.Number + 1; s.Replays(e) {
		e.At = s.latest.Add(time.Nanosecond) // Its number was used before, and this clock is behind.
	}
}

// Replays reports whether e is a copy of an earlier directive. One with a used number that is
// dated after all others is not: its writer had lost some directives, and counted from the rest.
func (s State) Replays(e *Event) bool { return e.Number <= s.highest && !e.At.After(s.latest) }

// counted gives e its place among the directives, after a gap if it is not the next.
func (s State) counted(e *Event) State {
	if e.Number <= s.applied {
		// Counting goes on from here, so that all processes agree on the next number again.
		s = s.stopped(s.gap(e.Number, s.applied, e.At))
		s.Number, s.applied = e.Number-1, e.Number-1
	}
	if e.At.After(s.latest) {
		s.latest = e.At
	}
	s.highest = max(s.highest, e.Number)
	if !e.known() {
		return s.Reached(e.Number, e.At)
	}
	s = s.Reached(e.Number-1, e.At)
	s.Number, s.applied = max(s.Number, e.Number), e.Number
	return s
}

func (s State) gap(first, last uint64, at time.Time) Halt {
	numbers, which := strconv.FormatUint(first, 10), fmt.Sprintf("Directive %d", first)
	if last > first {
		numbers, which = fmt.Sprintf("%d-%d", first, last), fmt.Sprintf("Directives %d to %d", first, last)
	}
	id, whose := "gap-"+numbers, "of this tenant"
	if s.everyTenant {
		id, whose = "gap-all-"+numbers, "for every tenant"
	}
	return Halt{ID: id, By: "nodgate", At: at, Reason: fmt.Sprintf(
		"%s %s cannot be found or read, so a halt or a revocation may be lost. An administrator has to redo what is missing from the audit log, and then run: nodgate resume %s",
		which, whose, id)}
}

// Gaps returns the halts in force that stand for missing directives.
func (s State) Gaps() []Halt {
	return slices.DeleteFunc(slices.Clone(s.Halts), func(h Halt) bool { return !IsGap(h.ID) })
}

// Resumable returns the halt that an ID names. A gap need not be in force here:
// a process that read the directives before they were lost does not see what a later one does.
func (s State) Resumable(id string) (Halt, bool) {
	if i := slices.IndexFunc(s.Halts, func(h Halt) bool { return h.ID == id }); i >= 0 {
		return s.Halts[i], true
	}
	parts := gapID.FindStringSubmatch(id)
	if parts == nil || s.resumedGaps.has(byID.key(id)) {
		return Halt{}, false
	}
	given := s.Number
	if parts[1] != "" {
		given = s.inherited
	}
	// Nobody clears a gap in directives that are yet to be given.
	last, err := strconv.ParseUint(parts[2], 10, 64)
	return Halt{ID: id}, err == nil && last <= given
}

func (s State) resumed(id string) State {
	before := len(s.Halts)
	if s.Halts = withoutHalt(s.Halts, id); !IsGap(id) {
		return s
	}
	if s.resumedGaps = s.resumedGaps.with(directiveID(id)); len(s.Halts) == before {
		// Another process saw the gap, and what that voided must not come back here.
		return s.withoutStandingVotes()
	}
	return s
}

// stopped halts a tenant whose directives are in doubt.
func (s State) stopped(h Halt) State {
	s.Halts = append(withoutHalt(s.Halts, h.ID), h)
	return s.withoutStandingVotes()
}

// withoutStandingVotes voids the grants, which may have been used, and the allowances, which may have been revoked.
func (s State) withoutStandingVotes() State {
	for a := range s.allowances.under(byID.key()) {
		s.disallowed = s.disallowed.with(directiveID(a.ID))
	}
	s.grants, s.allowances = table[Grant]{}, table[Allowance]{}
	return s
}

func withoutHalt(halts []Halt, id string) []Halt {
	return slices.DeleteFunc(slices.Clone(halts), func(h Halt) bool { return h.ID == id })
}
