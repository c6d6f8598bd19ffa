package control

import "slices"

// EveryTenant returns the empty state of the directives that are for every tenant, such as restores.
// Its halts are never resumed there: each tenant inherits them, and resumes them for itself.
func EveryTenant() State { return State{everyTenant: true} }

// Inherit returns a tenant's state after that of every tenant has gone from before to after.
// A tenant that has given no directive has State{}.Inherit(EveryTenant(), after).
func (s State) Inherit(before, after State) State {
	if s.inherited = after.Number; after.compromises > before.compromises {
		s = s.withoutStandingVotes()
	}
	for _, h := range before.Halts {
		if !slices.Contains(after.Halts, h) {
			s.Halts = withoutHalt(s.Halts, h.ID)
		}
	}
	for _, h := range after.Halts {
		// A start can come upon a gap later in the log than the directive that resumed it.
		if !slices.Contains(before.Halts, h) && !s.resumedGaps.has(byID.key(h.ID)) {
			s = s.stopped(h)
		}
	}
	return s
}
