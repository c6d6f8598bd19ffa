package policy

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy/expr"
)

// Reconcile asks the backend what became of a call whose outcome is unknown.
type Reconcile struct {
	*Operation
	succeeded, failed *expr.Expr
	absent            []int
}

func (c compiler) reconcile(t *Tool) *Reconcile {
	spec, env := t.Spec.Reconcile, t.previewed().With(intentShapes)
	return &Reconcile{
		Operation: c.ask(t, spec.Operation, spec.ToolCall, env), absent: spec.Absent,
		succeeded: c.at("succeeded").verdict(env, spec.Succeeded, spec.Operation, spec.Absent, "list it under absent"),
		failed:    c.at("failed").verdict(env, spec.Failed, spec.Operation, nil, "remove that, since the call could still be on its way"),
	}
}

// verdict compiles a condition on the answer to a look-up, and refuses one that waits for a status which it is never shown.
func (c compiler) verdict(env *expr.Env, source string, op config.Operation, shown []int, fix string) *expr.Expr {
	condition := c.expr(env.With(answerShapes), source, expr.Bool)
	if condition == nil || op.Outcome != nil {
		return condition
	}
	for _, status := range condition.Expects("status") {
		if status >= http.StatusMultipleChoices && !slices.Contains(shown, status) {
			c.ok(fmt.Errorf("asks for status %d, and such an answer settles nothing; %s", status, fix))
		}
	}
	return condition
}

// Judge returns Succeeded or Failed if the answer is definite, and otherwise
// Unknown. "Not found" can show a deletion, but never a failure: the call may be on its way still.
func (r *Reconcile) Judge(scope expr.Scope, answer intent.Outcome) intent.Status {
	scope = withAnswer(scope, answer)
	switch succeeded, failed := holds(r.succeeded, scope), holds(r.failed, scope); {
	case succeeded && !failed && (answer.Status == intent.Succeeded || slices.Contains(r.absent, answer.HTTPStatus)):
		return intent.Succeeded
	case failed && !succeeded && answer.Status == intent.Succeeded:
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
