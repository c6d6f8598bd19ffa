package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/parser"
)

// Paths lists the parts of variables that the expression takes or asks about. A nil expression has none.
func (x *Expr) Paths() (paths []Path) {
	if x == nil {
		return nil
	}
	for _, at := range x.variables() {
		path, _ := extend(Path{at.AsIdent()}, at)
		paths = append(paths, path)
	}
	return paths
}

// Paths is [Expr.Paths] for all of the template's expressions.
func (t *Template) Paths() (paths []Path) {
	for _, p := range t.parts {
		paths = append(paths, p.expr.Paths()...)
	}
	return paths
}

// Formulas lists what the expression works out and then compares by size, such as args.count * args.price.
func (x *Expr) Formulas() (sources []string) {
	ordering := []string{operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals}
	declared := func(at ast.NavigableExpr) bool {
		_, ok := x.shapes[at.AsIdent()]
		return ok
	}
	for _, at := range ast.MatchDescendants(x.root(), ast.KindMatcher(ast.CallKind)) {
		above, ok := at.Parent()
		// A default for an absent field works nothing out.
		if !ok || !slices.Contains(ordering, above.AsCall().FunctionName()) || at.AsCall().FunctionName() == "orValue" || len(ast.MatchDescendants(at, declared)) == 0 {
			continue
		}
		if source, err := parser.Unparse(at, x.ast.NativeRep().SourceInfo()); err == nil {
			sources = append(sources, source)
		}
	}
	return sources
}
