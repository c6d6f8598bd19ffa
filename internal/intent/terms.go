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
	// AnyOf, unless it is empty, lists roles of which each approver needs one too.
	AnyOf []string `json:"any_of,omitempty"`
	// Exclude names people who have no say, by subject, name, login or email address.
	Exclude []string `json:"exclude,omitempty"`
	// Escalations widen who may decide, in turn. Escalated counts those that have taken effect.
	Escalations []Escalation `json:"escalations,omitempty"`
	Escalated   int          `json:"-"`
	// Computed is set if who may decide was worked out from the call, and so is text.
	Computed bool `json:"computed,omitzero"`
	// Quorum is how many distinct people must approve. Zero needs nobody.
	Quorum int `json:"quorum"`
	// OneFromEach lists roles that must each be held by a different one of those people.
	OneFromEach []string `json:"one_from_each,omitempty"`
	AllowSelf   bool     `json:"allow_self,omitzero"`
	// StepUp makes each approver prove their presence afresh.
	StepUp bool `json:"step_up,omitzero"`
	// Amendable lists the fields that an approver may change, or "*".
	Amendable []string `json:"amendable,omitempty"`
	// Observed is set if the call runs without the people that it would need. It is how many those are.
	Observed     *int          `json:"observed,omitzero"`
	DecideWithin time.Duration `json:"decide_within_ns"`
	RunWithin    time.Duration `json:"run_within_ns"`
	// Policy is the version of the policy that set these terms. Rule and When
	// are the name and the condition of the rule that matched, if one did.
	Policy string `json:"policy"`
	Rule   string `json:"rule,omitempty"`
	When   string `json:"when,omitempty"`
}

// Qualifies reports whether p holds the roles of an approver.
func (t Terms) Qualifies(p Principal) bool { return t.usual(p) || t.escalatedTo(p) != "" }

func (t Terms) usual(p Principal) bool {
	return len(t.Roles)+len(t.AnyOf) > 0 && p.Has(t.Roles...) && (len(t.AnyOf) == 0 || p.firstOf(t.AnyOf) != "")
}

// firstOf returns the first of the roles that p holds, or "".
func (p Principal) firstOf(roles []string) string {
	for _, role := range roles {
		if p.Has(role) {
			return role
		}
	}
	return ""
}

// erased reports whether the terms have lost who may decide, with the rest of their intent's text.
func (t Terms) erased() bool { return t.Computed && len(t.Roles)+len(t.AnyOf) == 0 }

// excludes also holds for somebody whose credential has no email address to compare with one that is excluded.
func (t Terms) excludes(p Principal) bool {
	known := append([]string{p.Subject, p.Alias, p.Name, p.Email}, p.OtherNames...)
	isAddress := func(text string) bool { return strings.Contains(text, "@") }
	return slices.ContainsFunc(t.Exclude, func(excluded string) bool {
		named := func(name string) bool {
			login, _, _ := strings.Cut(name, "@") // A backend often knows ann@example.com as ann.
			return strings.EqualFold(name, excluded) || strings.EqualFold(login, excluded)
		}
		return slices.ContainsFunc(known, named) ||
			// People choose their own names, so one that looks like an address rules nothing out.
			isAddress(excluded) && !isAddress(p.Subject+p.Alias+p.Email)
	})
}

// Who words the roles that an approver needs now, such as "the role Finance and the role Lead or CFO".
func (t Terms) Who() string {
	var parts []string
	if len(t.Roles) == 1 {
		parts = append(parts, "the role "+t.Roles[0])
	} else if len(t.Roles) > 1 {
		parts = append(parts, "the roles "+strings.Join(t.Roles, " and "))
	}
	anyOf := func(roles []string) string { return "the role " + strings.Join(roles, " or ") }
	if len(t.AnyOf) > 0 {
		parts = append(parts, anyOf(t.AnyOf))
	}
	ways := []string{strings.Join(parts, " and ")}
	for _, e := range t.reached() {
		ways = append(ways, anyOf(e.AnyOf))
	}
	return strings.Join(ways, ", or ")
}

// InPerson returns the reason why p's credential cannot carry a decision, if there is one.
func (p Principal) InPerson() error {
	switch {
	case p.Kind != Person:
		return Refuse(CodeNotAPerson, "Only a person can decide, and this token belongs to an %s.", p.Kind)
	case !p.ApproverClient:
		return Refuse(CodeWrongClient, "This token was issued to a client that is not among the issuer's approver_clients.")
	}
	return nil
}

// Admit returns the reason why approver has no say in a call of caller's, if there is one.
func (t Terms) Admit(approver, caller Principal) error {
	switch {
	case approver.Tenant != caller.Tenant:
		return ErrNotFound
	case approver.Kind == Person && approver.Is(caller) && !t.AllowSelf:
		return Refuse(CodeSelfApproval, "You asked for this call, so somebody else has to decide on it.")
	case approver.InPerson() != nil:
		return approver.InPerson()
	case !t.Qualifies(approver):
		return Refuse(CodeMissingRole, "Deciding on this call takes %s.", t.Who())
	case t.excludes(approver):
		return Refuse(CodeExcluded, "The policy excludes you from deciding on this call, or cannot tell that it does not. Somebody else has to decide.")
	}
	return nil
}

// MetBy reports whether the decisions are enough for a call of caller's to run.
func (t Terms) MetBy(decisions []Decision, caller Principal) bool {
	denied := slices.ContainsFunc(decisions, func(d Decision) bool { return d.Verdict != Approve })
	return !denied && t.Lacking(decisions, caller).People == 0
}

// A Lack is who has yet to approve.
type Lack struct {
	People int `json:"people"`
	// OneFromEach lists roles that no approval so far stands for.
	OneFromEach []string `json:"one_from_each,omitempty"`
}

// Lacking returns what the approvals among the decisions leave to be done.
func (t Terms) Lacking(decisions []Decision, caller Principal) Lack {
	var people []Principal
	for _, d := range decisions {
		if d.Verdict == Approve && (d.StepUp != "" || !t.StepUp) {
			people = append(people, d.By)
		}
	}
	return t.lack(people, caller)
}

func (t Terms) quorate(voters []Principal, caller Principal) bool {
	return t.lack(voters, caller).People == 0
}

func (t Terms) lack(voters []Principal, caller Principal) Lack {
	if t.Observed != nil {
		return Lack{}
	}
	var people []Principal
	for _, p := range voters {
		if t.Admit(p, caller) == nil && !slices.ContainsFunc(people, p.Is) {
			people = append(people, p)
		}
	}
	roles := unseated(t.OneFromEach, people)
	return Lack{People: max(t.Quorum-len(people), len(roles)), OneFromEach: roles}
}

// unseated gives as many roles as it can to different people who hold them, and returns the rest.
func unseated(roles []string, people []Principal) []string {
	seated := map[int]string{}
	var place func(role string, asked map[int]bool) bool
	place = func(role string, asked map[int]bool) bool {
		for i, p := range people {
			if asked[i] || !p.Has(role) {
				continue
			}
			asked[i] = true
			if other, taken := seated[i]; !taken || place(other, asked) {
				seated[i] = role
				return true
			}
		}
		return false
	}
	return slices.DeleteFunc(slices.Clone(roles), func(role string) bool { return place(role, map[int]bool{}) })
}

// RolesOf returns the roles by virtue of which an approver counts.
func (t Terms) RolesOf(p Principal) []string {
	roles := []string{t.escalatedTo(p)}
	if t.usual(p) {
		roles = append(slices.Clone(t.Roles), p.firstOf(t.AnyOf))
	}
	return slices.DeleteFunc(append(roles, t.OneFromEach...), func(role string) bool { return !p.Has(role) })
}
