package control

import "slices"

// EveryTenant returns the empty state of the directives that are for every tenant, such as restores.
// Each tenant inherits its halts, and resumes them for itself. Only an operator's halt is resumed there, for all.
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
		switch {
		case slices.Contains(before.Halts, h):
		case h.Gateway:
			s.Halts = append(slices.Clip(s.Halts), h)
		// A start can come upon a gap later in the log than the directive that resumed it.
		case !s.resumedGaps.has(byID.key(h.ID)):
			s = s.stopped(h)
		}
	}
	return s
}
