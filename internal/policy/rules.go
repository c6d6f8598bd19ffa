package policy

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

var clockShapes = expr.Shapes{"now": {Type: expr.Time}}

type rule struct {
	config.Rule

	when  *expr.Expr
	panel panel
	// place is the file, line, key and name.
	place string
	// weighs is compiled on first use, since only plans need it.
	weighs func() map[string]*expr.Expr
}

// approval compiles who decides on a tool's calls.
func (c compiler) approval(t *Tool, env *expr.Env) {
	a := t.Spec.Approval
	t.conditions = env.With(clockShapes)
	t.panel = c.panel(config.Rule{Roles: a.Roles, AnyOf: a.AnyOf, OneFromEach: a.OneFromEach, Exclude: a.Exclude, Escalate: a.Escalate}, panel{}, env)
	for i, spec := range a.Rules {
		c := c.at("rules", strconv.Itoa(i))
		spec.Name = cmp.Or(spec.Name, "rule "+strconv.Itoa(i+1))
		r := rule{Rule: spec, when: c.at("when").expr(t.conditions, spec.When, expr.Bool), panel: c.panel(spec, t.panel, env)}
		r.place = c.cfg.Problem(errors.New(spec.Name), c.path...).Error()
		r.weighs = sync.OnceValue(func() map[string]*expr.Expr { return weighed(r.when, env) })
		t.rules = append(t.rules, r)
	}
	if a.Amend != nil {
		t.amend = c.at("amend").amend(t, env)
	}
	if a.RequireReason {
		c.at("require_reason").ok(t.askWhy())
	}
	t.sayItWaits()
}

// Terms returns whose approval a request that was made at one time needs at another. Any error is a Refusal.
func (t *Tool) Terms(request *intent.Request, askedAt, now time.Time) (intent.Terms, error) {
	a, panel := t.Spec.Approval, t.panel
	terms := intent.Terms{Quorum: a.Quorum, AllowSelf: a.AllowSelf, StepUp: a.StepUp, DecideWithin: a.DecideWithin, RunWithin: a.RunWithin, Policy: t.Version}
	r, err := t.match(request.Call, now)
	if err != nil {
		return intent.Terms{}, err
	}
	if r != nil {
		terms.Rule, terms.When, terms.StepUp, panel = r.Name, r.When, or(r.StepUp, terms.StepUp), r.panel
		// A rule that says who approves, or how, means that somebody does.
		if terms.Quorum = or(r.Quorum, max(terms.Quorum, 1)); terms.Quorum == 0 {
			panel.seats = roleList{}
		}
	}
	if err := panel.seat(&terms, request.Call); err != nil {
		return intent.Terms{}, unevaluable("who may decide", err)
	}
	terms.Quorum = max(terms.Quorum, len(terms.OneFromEach))
	for i := 0; request.Amends != nil && i < len(terms.Escalations); i++ {
		terms.Escalations[i].After = max(terms.Escalations[i].After-time.Duration(request.Amends.WaitedMS)*time.Millisecond, 0)
	}
	// Somebody has to see a repeat, and the steps of a plan together. An amendment without a vote would
	// escape what holds for voters: exclusions, step-up, revocation and the directory.
	if request.Repeat.NeedsPerson(askedAt) && !a.Repeatable || request.Place != nil || request.Amends != nil {
		terms.Quorum = max(terms.Quorum, 1)
	}
	if a.Observe {
		terms.Observed, terms.Quorum = new(terms.Quorum), 0
	}
	if request.Place != nil {
		return request.Place.Stretch(terms), nil
	}
	if a.Amend != nil {
		terms.Amendable = a.Amend.Fields
	}
	return terms, nil
}

// match returns the first rule whose condition holds, or nil. One that refuses comes with its Refusal.
func (t *Tool) match(call intent.Call, now time.Time) (*rule, error) {
	if len(t.rules) == 0 {
		return nil, nil
	}
	scope := scopeAt(call, now)
	for i, r := range t.rules {
		switch holds, err := r.when.Bool(scope); {
		case err != nil:
			refusal := unevaluable(r.Name, err)
			refusal.Rule = r.Name
			return nil, refusal
		case holds && r.Refuse != "":
			return &t.rules[i], &intent.Refusal{Code: intent.CodeRule, Message: r.Refuse, Rule: r.Name}
		case holds:
			return &t.rules[i], nil
		}
	}
	return nil, nil
}

func scopeAt(call intent.Call, now time.Time) expr.Scope {
	scope := Scope(call, "")
	scope["now"] = encode(now.UTC())
	return scope
}

func unevaluable(what string, err error) *intent.Refusal {
	return intent.Refuse(intent.CodePolicyError, "The policy (%s) cannot be evaluated for this call: %.200s.", what, err.Error())
}

// MayApprove reports whether p could hold the roles to approve some call of a gated tool.
func (t *Tool) MayApprove(p intent.Principal) bool {
	return t.panel.mayAdmit(p) || slices.ContainsFunc(t.rules, func(r rule) bool { return r.panel.mayAdmit(p) })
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
	return func(call intent.Call) bool { return holds(when, scopeAt(call, time.Now())) }, nil
}
