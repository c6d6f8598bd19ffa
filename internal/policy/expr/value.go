package expr

import (
	"errors"
	"fmt"
	"reflect"

	"cel.dev/cel-go/common/ast"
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
