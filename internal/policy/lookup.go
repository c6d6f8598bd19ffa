package policy

import (
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// Reconcile asks the backend what became of a call whose outcome is unknown.
type Reconcile struct {
	*Operation
	succeeded, failed *expr.Expr
}

func (c compiler) reconcile(t *Tool) *Reconcile {
	spec, judging := t.Spec.Reconcile, expr.NewEnv(t.callShapes(), intentShapes, answerShapes)
	return &Reconcile{
		Operation: c.ask(t, spec.Operation, spec.ToolCall, expr.NewEnv(t.callShapes(), intentShapes)),
		succeeded: c.at("succeeded").expr(judging, spec.Succeeded, expr.Bool),
		failed:    c.at("failed").expr(judging, spec.Failed, expr.Bool),
	}
}

// Judge returns Succeeded or Failed if the answer is definite, and otherwise
// Unknown. An error never is, not even "not found": the call may be on its way still.
func (r *Reconcile) Judge(scope expr.Scope, answer intent.Outcome) intent.Status {
	if answer.Status != intent.Succeeded {
		return intent.Unknown
	}
	scope = withAnswer(scope, answer)
	switch succeeded, failed := holds(r.succeeded, scope), holds(r.failed, scope); {
	case succeeded && !failed:
		return intent.Succeeded
	case failed && !succeeded:
		return intent.Failed
	}
	return intent.Unknown
}

// holds is false for a condition that is absent or cannot be evaluated.
func holds(condition *expr.Expr, scope expr.Scope) bool {
	if condition == nil {
		return false
	}
	result, err := condition.Bool(scope)
	return err == nil && result
}

// A Directory knows who holds which roles now, whatever their tokens said.
type Directory struct {
	*Operation
	check *expr.Expr
}

func (c compiler) directory(spec config.Directory, backend *Backend) *Directory {
	shapes := expr.Shapes{"principal": principal, "roles": texts}
	return &Directory{
		Operation: c.lookup(spec.Operation, backend, expr.NewEnv(shapes), nil),
		check:     c.at("check").expr(expr.NewEnv(shapes, answerShapes), spec.Check, expr.Bool),
	}
}

// Scope returns the variables for asking whether p holds the roles.
func (*Directory) Scope(p intent.Principal, roles []string) expr.Scope {
	return expr.Scope{"principal": describe(p), "roles": encode(roles)}
}

// Confirms reports whether the answer says yes.
func (d *Directory) Confirms(scope expr.Scope, answer intent.Outcome) bool {
	return answer.Status == intent.Succeeded && holds(d.check, withAnswer(scope, answer))
}
