package policy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
	"github.com/nodgate/nodgate/internal/policy/fields"
)

// amend is what an approver may change.
type amend struct {
	// fields is nil for all, and when for any change to them.
	fields fields.Set
	when   *expr.Expr
}

func (c compiler) amend(t *Tool, env *expr.Env) *amend {
	spec := t.Spec.Approval.Amend
	a := &amend{when: c.at("when").expr(env.With(expr.Shapes{"amended": t.args}), spec.When, expr.Bool)}
	if slices.Contains(spec.Fields, "*") {
		return a
	}
	a.fields = c.at("fields").fields(spec.Fields)
	for name := range a.fields {
		if _, declared := t.args.Fields[name]; !declared && t.args.Fields != nil {
			c.at("fields").ok(fmt.Errorf("%q is not an argument; declare it in input, or remove it", name))
		}
	}
	return a
}

// Amend returns the call that an approver's arguments make of an intent's. Any error is a Refusal.
func (t *Tool) Amend(in *intent.Intent, raw []byte) (intent.Call, error) {
	if t.amend == nil {
		return intent.Call{}, intent.Refuse(intent.CodeInvalid, "Calls of %s cannot be amended. To allow that, set its approval.amend.", t.Name)
	}
	call, err := t.Readmit(intent.Call{Caller: in.Caller, Arguments: raw, Why: in.Why})
	if err != nil {
		return call, err
	}
	// The condition goes by the agent's own arguments, or a chain of amendments could pass any bound step by step.
	spec, scope := t.Spec.Approval.Amend, Scope(in.Call, "")
	scope["args"], scope["amended"] = in.AsAmended().Was, call.Arguments
	// Both are canonical, and stay so without the fields.
	before, beforeErr := t.amend.fields.Omit(in.Arguments)
	after, afterErr := t.amend.fields.Omit(call.Arguments)
	switch {
	case bytes.Equal(call.Arguments, in.Arguments):
		return call, intent.Refuse(intent.CodeInvalid, "These are the call's own arguments. Change one, or approve the call.")
	case t.amend.fields != nil && (beforeErr != nil || afterErr != nil || !bytes.Equal(before, after)):
		return call, intent.Refuse(intent.CodeInvalid, "Only %s can be changed.", strings.Join(spec.Fields, ", "))
	case t.amend.when != nil && !holds(t.amend.when, scope):
		return call, intent.Refuse(intent.CodeInvalid, "The change has to meet the condition %s.", spec.When)
	}
	return call, nil
}
