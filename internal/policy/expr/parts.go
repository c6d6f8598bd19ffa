package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/parser"
)

// A Path is a variable's name, and the keys that lead to a part of it.
type Path []string

// Within reports whether p is outer, or a part of it.
func (p Path) Within(outer Path) bool {
	return len(p) >= len(outer) && slices.Equal(p[:len(outer)], outer)
}

// Paths lists the parts of variables that the expression takes or asks about. A nil expression has none.
func (x *Expr) Paths() (paths []Path) {
	if x == nil {
		return nil
	}
	for _, at := range x.variablesIn(x.root()) {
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

// Reads lists the parts of variables that the expression takes. Asking with has() takes nothing.
func (x *Expr) Reads() (paths []Path) {
	for _, at := range x.variablesIn(x.root()) {
		if path, taken := extend(Path{at.AsIdent()}, at); taken {
			paths = append(paths, path)
		}
	}
	return paths
}

// Mentions reports whether the expression has the variable in it.
func (x *Expr) Mentions(variable string) bool {
	return slices.ContainsFunc(x.Paths(), func(path Path) bool { return path[0] == variable })
}

var ordering = []string{operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals}

// Weighs lists the parts of variables that the expression compares by size.
func (x *Expr) Weighs() (paths []Path) {
	for _, at := range x.variablesIn(x.root()) {
		for above, ok := at.Parent(); ok; above, ok = above.Parent() {
			if slices.Contains(ordering, above.AsCall().FunctionName()) {
				path, _ := extend(Path{at.AsIdent()}, at)
				paths = append(paths, path)
				break
			}
		}
	}
	return paths
}

// Formulas lists what the expression works out and then compares by size, such as args.count * args.price.
func (x *Expr) Formulas() (sources []string) {
	for _, at := range ast.MatchDescendants(x.root(), ast.KindMatcher(ast.CallKind)) {
		above, ok := at.Parent()
		// A default for an absent field works nothing out.
		if !ok || !slices.Contains(ordering, above.AsCall().FunctionName()) || at.AsCall().FunctionName() == "orValue" || len(x.variablesIn(at)) == 0 {
			continue
		}
		if source, err := parser.Unparse(at, x.ast.NativeRep().SourceInfo()); err == nil {
			sources = append(sources, source)
		}
	}
	return sources
}

// Expects returns the numbers that the expression asks a variable to be, to be among, or to reach.
func (x *Expr) Expects(variable string) (numbers []int) {
	for _, at := range x.variablesIn(x.root()) {
		parent, ok := at.Parent()
		if !ok || at.AsIdent() != variable || !slices.Contains([]string{operators.Equals, operators.In, operators.GreaterEquals}, parent.AsCall().FunctionName()) {
			continue
		}
		for _, literal := range ast.MatchDescendants(parent, ast.KindMatcher(ast.LiteralKind)) {
			if n, ok := literal.AsLiteral().(types.Int); ok {
				numbers = append(numbers, int(n))
			}
		}
	}
	return numbers
}

func (x *Expr) root() ast.NavigableExpr { return ast.NavigateAST(x.ast.NativeRep()) }

func (x *Expr) variablesIn(part ast.NavigableExpr) []ast.NavigableExpr {
	return ast.MatchDescendants(part, func(at ast.NavigableExpr) bool {
		_, declared := x.shapes[at.AsIdent()]
		return declared
	})
}

// extend follows the selections that are made on an expression. taken is false if they end in has().
func extend(path Path, at ast.NavigableExpr) (_ Path, taken bool) {
	parent, ok := at.Parent()
	switch {
	case ok && parent.Kind() == ast.SelectKind:
		if path = append(path, parent.AsSelect().FieldName()); parent.AsSelect().IsTestOnly() {
			return path, false
		}
		return extend(path, parent)
	case ok && slices.Contains([]string{operators.OptSelect, operators.Index, operators.OptIndex}, parent.AsCall().FunctionName()):
		if key, ok := parent.AsCall().Args()[1].AsLiteral().(types.String); ok {
			return extend(append(path, string(key)), parent)
		}
	}
	return path, true
}
