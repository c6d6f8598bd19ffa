package expr

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Any is the Want of an expression that may have any type.
var Any Want

// A Value is an expression whose result goes into a request. It gives the same bytes whenever its variables are the same.
type Value struct{ *Expr }

// Value compiles an expression for a request.
func (e *Env) Value(source string, want Want) (*Value, error) {
	x, err := e.Compile(source, want)
	if err != nil {
		return nil, err
	}
	// CEL goes through a map's keys in random order.
	for _, loop := range ast.MatchDescendants(x.root(), ast.KindMatcher(ast.ComprehensionKind)) {
		over := x.ast.NativeRep().GetType(loop.AsComprehension().IterRange().ID())
		if over.Kind() != types.ListKind && loop.Type().Kind() != types.BoolKind {
			return nil, errors.New("goes through something that may be an object, whose order could differ on a retry; declare it in input as an array")
		}
	}
	return &Value{x}, nil
}

func (x *Expr) root() ast.NavigableExpr { return ast.NavigateAST(x.ast.NativeRep()) }

// JSON evaluates the expression. The result is nil for an optional without a value, such as args.?note.
func (v *Value) JSON(scope Scope) (jsontext.Value, error) {
	result, _, err := v.program.Eval(&activation{scope: scope, shapes: v.shapes, inexact: func(text string) ref.Val { return opaqueNumber(text) }})
	if err != nil {
		return nil, err
	}
	if optional, ok := result.(*types.Optional); ok {
		if !optional.HasValue() {
			return nil, nil
		}
		result = optional.GetValue()
	}
	return toJSON(result)
}

func toJSON(value ref.Val) (_ jsontext.Value, err error) {
	switch value := value.(type) {
	case opaqueNumber:
		return jsontext.Value(value), nil
	case types.Null:
		return jsontext.Value("null"), nil
	case types.String, types.Bool:
		return json.Marshal(value.Value())
	case traits.Lister:
		var items []jsontext.Value
		for each := value.Iterator(); each.HasNext() == types.True; {
			item, err := toJSON(each.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return json.Marshal(items)
	case traits.Mapper:
		members := map[string]jsontext.Value{}
		for each := value.Iterator(); each.HasNext() == types.True; {
			key, ok := each.Next().(types.String)
			if !ok {
				return nil, errors.New("a key is not a string")
			}
			if members[string(key)], err = toJSON(value.Get(key)); err != nil {
				return nil, err
			}
		}
		return json.Marshal(members, json.Deterministic(true))
	}
	if text, ok := decimal(value); ok {
		return jsontext.Value(text), nil
	}
	return nil, fmt.Errorf("JSON cannot hold this %s; convert it with string()", value.Type().TypeName())
}

// An opaqueNumber is one that CEL cannot hold. It can be moved about and keeps every digit, but nothing can be computed from it.
type opaqueNumber string

var opaqueType = types.NewOpaqueType("number too precise for CEL")

func (n opaqueNumber) ConvertToNative(reflect.Type) (any, error) { return nil, errors.New(tooPrecise) }
func (n opaqueNumber) ConvertToType(ref.Type) ref.Val            { return types.NewErr(tooPrecise) }
func (n opaqueNumber) Equal(other ref.Val) ref.Val               { return types.Bool(other == ref.Val(n)) }
func (n opaqueNumber) Type() ref.Type                            { return opaqueType }
func (n opaqueNumber) Value() any                                { return n }

// A Path is a variable's name, and the keys that lead to a part of it.
type Path []string

// Within reports whether p is outer, or a part of it.
func (p Path) Within(outer Path) bool {
	return len(p) >= len(outer) && slices.Equal(p[:len(outer)], outer)
}

// Reads lists the parts of variables that the expression takes. Asking with has() takes nothing.
func (x *Expr) Reads() (paths []Path) {
	for _, at := range x.variables() {
		if path, taken := extend(Path{at.AsIdent()}, at); taken {
			paths = append(paths, path)
		}
	}
	return paths
}

// checkPaths covers has() too, where a wrong key is no error and leaves a rule that never matches.
func (x *Expr) checkPaths(check func(Path) error) (err error) {
	for _, at := range x.variables() {
		path, _ := extend(Path{at.AsIdent()}, at)
		if spelling := x.shapes[path[0]].Spelling; spelling != nil {
			err = cmp.Or(err, spelling().Check(path[1:]))
		}
		if check != nil {
			err = cmp.Or(err, check(path))
		}
	}
	return err
}

// Expects returns the numbers that the expression asks a variable to be, to be among, or to reach.
func (x *Expr) Expects(variable string) (numbers []int) {
	for _, at := range x.variables() {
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

func (x *Expr) variables() []ast.NavigableExpr {
	return ast.MatchDescendants(x.root(), func(at ast.NavigableExpr) bool {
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

// Mentions reports whether the expression has the variable in it.
func (x *Expr) Mentions(variable string) bool {
	return len(ast.MatchDescendants(x.root(), func(at ast.NavigableExpr) bool { return at.AsIdent() == variable })) > 0
}

// zonedGetter matches the functions of a timestamp that take a time zone.
var zonedGetter = regexp.MustCompile(`^get(FullYear|Month|Date|DayOf\w+|Hours|Minutes|Seconds)$`)

// checkZones finds a misspelt time zone, which would otherwise refuse every call.
func (x *Expr) checkZones() error {
	for _, at := range ast.MatchDescendants(x.root(), ast.KindMatcher(ast.CallKind)) {
		if call := at.AsCall(); zonedGetter.MatchString(call.FunctionName()) && len(call.Args()) == 1 {
			zone, literal := call.Args()[0].AsLiteral().(types.String)
			if _, err := time.LoadLocation(string(zone)); literal && err != nil && !strings.Contains(string(zone), ":") {
				return fmt.Errorf("%q is not a time zone; write one such as Europe/Berlin, or +01:00", zone)
			}
		}
	}
	return nil
}

// Weighs lists the parts of variables that the expression compares by size.
func (x *Expr) Weighs() (paths []Path) {
	ordering := []string{operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals}
	for _, at := range x.variables() {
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
