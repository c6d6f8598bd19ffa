package intent

import (
	"slices"
	"strings"
	"time"
)

// Terms say whose approval a call needs, and how soon.
type Terms struct {
	// Roles are all required of each approver.
	Roles []string `json:"roles"`
	// Quorum is how many distinct people must approve. Zero needs nobody.
	Quorum       int           `json:"quorum"`
	AllowSelf    bool          `json:"allow_self,omitzero"`
	DecideWithin time.Duration `json:"decide_within_ns"`
	RunWithin    time.Duration `json:"run_within_ns"`
	// Policy is the version of the policy that set these terms.
	Policy string `json:"policy"`
}

// Qualifies reports whether p holds the roles of an approver.
func (t Terms) Qualifies(p Principal) bool { return len(t.Roles) > 0 && p.Has(t.Roles...) }

// Admit returns the reason why approver has no say in a call of caller's, if there is one.
func (t Terms) Admit(approver, caller Principal) error {
	switch {
	case approver.Tenant != caller.Tenant:
		return ErrNotFound
	case approver.Kind != Person:
		return Refuse(CodeNotAPerson, "Only a person can decide, and this token belongs to an %s.", approver.Kind)
	case approver.Is(caller) && !t.AllowSelf:
		return Refuse(CodeSelfApproval, "You asked for this call, so somebody else has to decide on it.")
	case !approver.ApproverClient:
		return Refuse(CodeWrongClient, "This token was issued to a client that is not among the issuer's approver_clients.")
	case !t.Qualifies(approver):
		return Refuse(CodeMissingRole, "Deciding on this call takes the roles %s.", strings.Join(t.Roles, " and "))
	}
	return nil
}

// MetBy reports whether the decisions are enough for a call of caller's to run.
func (t Terms) MetBy(decisions []Decision, caller Principal) bool {
	var people []Principal
	for _, d := range decisions {
		if d.Verdict != Approve {
			return false
		}
		if t.Admit(d.By, caller) == nil && !slices.ContainsFunc(people, d.By.Is) {
			people = append(people, d.By)
		}
	}
	return len(people) >= t.Quorum
}
