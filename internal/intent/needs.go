package intent

import "slices"

// Needs reports whether the intent awaits p, and p's approval would leave fewer to be given.
// It would not if every place that is left is for a role that p lacks.
func (in *Intent) Needs(p Principal) bool {
	if awaits := in.Awaits(p); !awaits || len(in.Terms.OneFromEach) == 0 {
		return awaits
	}
	missing := func(people []Principal) int {
		return max(in.Terms.Quorum-len(people), len(unseated(in.Terms.OneFromEach, people)))
	}
	var approvers []Principal
	for _, d := range in.Decisions {
		approvers = append(approvers, d.By)
	}
	return missing(append(approvers, p)) < missing(approvers)
}

// AdmitFinding returns the reason why p cannot say what came of the call, if there is one.
func (in *Intent) AdmitFinding(p Principal) error {
	if in.Terms.erased() {
		return Terms{Roles: []string{RoleAdmin}}.Admit(p, in.Caller)
	}
	return in.Terms.Admit(p, in.Caller)
}

// Disputed reports whether the findings that stand contradict each other.
func (in *Intent) Disputed() bool {
	return slices.ContainsFunc(in.Resolutions, func(r Resolution) bool { return r.Status != in.Resolutions[0].Status })
}

// NeedsFinding reports whether the outcome is unknown, and p could give a finding or has one that is disputed.
func (in *Intent) NeedsFinding(p Principal) bool {
	return in.Status == Unknown && in.AdmitFinding(p) == nil &&
		(in.Disputed() || !slices.ContainsFunc(in.Resolutions, func(r Resolution) bool { return r.By.Is(p) }))
}
