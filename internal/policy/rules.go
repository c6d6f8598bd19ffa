package policy

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

type rule struct {
	config.Rule
	when *expr.Expr
}

func (c compiler) rules(specs []config.Rule, env *expr.Env) (rules []rule) {
	for i, spec := range specs {
		spec.Name = cmp.Or(spec.Name, "rule "+strconv.Itoa(i+1))
		rules = append(rules, rule{Rule: spec, when: c.at(strconv.Itoa(i), "when").expr(env, spec.When, expr.Bool)})
	}
	return rules
}

// Terms returns whose approval a call of a gated tool needs. A call that
// repeats a recent one needs somebody's, unless the tool is repeatable. Any error is a Refusal.
func (t *Tool) Terms(call intent.Call, repeated bool) (intent.Terms, error) {
	a := t.Spec.Approval
	terms := intent.Terms{
		Roles: a.Roles, Quorum: a.Quorum, OneFromEach: a.OneFromEach, AllowSelf: a.AllowSelf, StepUp: a.StepUp,
		DecideWithin: a.DecideWithin, RunWithin: a.RunWithin, Policy: t.Version,
	}
	r, err := t.match(call)
	if err != nil {
		return intent.Terms{}, err
	}
	if r != nil {
		terms.Rule, terms.When, terms.StepUp = r.Name, r.When, or(r.StepUp, terms.StepUp)
		// A rule that says who approves, or how, means that somebody does.
		terms.Quorum = or(r.Quorum, max(terms.Quorum, 1))
		if r.Roles != nil {
			terms.Roles = r.Roles
		}
		if r.OneFromEach != nil || terms.Quorum == 0 {
			terms.OneFromEach = r.OneFromEach
		}
	}
	terms.Quorum = max(terms.Quorum, len(terms.OneFromEach))
	if repeated && !a.Repeatable {
		terms.Quorum = max(terms.Quorum, 1)
	}
	return terms, nil
}

// match returns the first rule whose condition holds, or nil.
func (t *Tool) match(call intent.Call) (*rule, error) {
	if len(t.rules) == 0 {
		return nil, nil
	}
	scope := Scope(call, "")
	for i, r := range t.rules {
		switch holds, err := r.when.Bool(scope); {
		case err != nil:
			refusal := unevaluable(r.Name, err)
			refusal.Rule = r.Name
			return nil, refusal
		case holds && r.Refuse != "":
			return nil, &intent.Refusal{Code: intent.CodeRule, Message: r.Refuse, Rule: r.Name}
		case holds:
			return &t.rules[i], nil
		}
	}
	return nil, nil
}

func unevaluable(what string, err error) *intent.Refusal {
	return intent.Refuse(intent.CodePolicyError, "The policy (%s) cannot be evaluated for this call: %.200s.", what, err.Error())
}

// MayApprove reports whether p holds the roles to approve some call of a gated tool.
func (t *Tool) MayApprove(p intent.Principal) bool {
	return p.Has(t.Spec.Approval.Roles...) || slices.ContainsFunc(t.rules, func(r rule) bool { return r.Roles != nil && p.Has(r.Roles...) })
}

// MaxAllow returns how long an allowance for the tool may last. Zero permits none.
func (t *Tool) MaxAllow() time.Duration {
	if !t.Gated() {
		return 0
	}
	return t.Spec.Approval.MaxAllow
}

// Condition compiles an allowance's condition for a gated tool. It sees what the tool's rules see.
// A call for which it cannot be evaluated waits for a person.
func (t *Tool) Condition(source string) (func(intent.Call) bool, error) {
	when, err := t.conditions.Compile(source, expr.Bool)
	if err != nil {
		return nil, err
	}
	return func(call intent.Call) bool { return holds(when, Scope(call, "")) }, nil
}
