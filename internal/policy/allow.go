package policy

import (
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// MaxAllow returns how long an allowance for the tool may last. Zero permits none.
func (t *Tool) MaxAllow() time.Duration {
	if !t.Gated() {
		return 0
	}
	return t.Spec.Approval.MaxAllow
}

// Condition compiles an allowance's condition for a gated tool. It sees what the tool's rules see.
func (t *Tool) Condition(source string) (holds func(intent.Call) bool, err error) {
	when, err := t.conditions.Compile(source, expr.Bool)
	if err != nil {
		return nil, err
	}
	return func(call intent.Call) bool {
		// A call for which it cannot be evaluated waits for a person.
		holds, err := when.Bool(Scope(call, ""))
		return holds && err == nil
	}, nil
}
