package expr

import (
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// To CEL, "1000" == 1000 is false. A backend may well read the two alike, so a rule
// that refuses one would let the other pass. Here such a comparison is an error, unless
// the rest of it decides the answer either way. Any value can be compared with null.

// comparisons replaces each function of CEL and its extensions that tests values for equality.
var comparisons = map[string]func(a, b ref.Val) verdict{
	operators.Equals:    equal,
	operators.NotEquals: func(a, b ref.Val) verdict { return equal(a, b).not() },
	operators.In:        in,
	"sets.contains":     containsAll,
	"sets.equivalent":   equivalent,
	"sets.intersects":   intersects,
	"hasAll":            containsAll,
	"hasExactly":        equivalent,
	"hasAny":            intersects,
	"hasOnly":           func(a, b ref.Val) verdict { return containsAll(b, a) },
}

// compareStrictly puts the comparisons into a program as it is planned.
func compareStrictly(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || comparisons[call.Function()] == nil {
		return step, nil
	}
	compare := comparisons[call.Function()]
	strict := interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		return compare(args[0], args[1]).value()
	})
	// The optimizer would turn a call of "in" back into CEL's own, so it must not see a call.
	return struct{ interpreter.InterpretableV2 }{strict}, nil
}

// A verdict is true, false, or in doubt because of two values that cannot be compared.
type verdict struct {
	holds bool
	a, b  ref.Val
}

func (v verdict) is(answer bool) bool { return v.a == nil && v.holds == answer }

func (v verdict) not() verdict {
	v.holds = !v.holds
	return v
}

func (v verdict) or(other verdict) verdict {
	if v.is(false) || other.is(true) {
		return other
	}
	return v
}

func (v verdict) and(other verdict) verdict { return v.not().or(other.not()).not() }

func (v verdict) value() ref.Val {
	switch {
	case v.a == nil:
		return types.Bool(v.holds)
	case types.IsError(v.a):
		return v.a
	case types.IsError(v.b):
		return v.b
	}
	return types.NewErr("a value of type %s cannot be compared with one of type %s", v.a.Type().TypeName(), v.b.Type().TypeName())
}

func isNumber(v ref.Val) bool {
	switch v.(type) {
	case types.Int, types.Uint, types.Double:
		return true
	}
	return false
}

func equal(a, b ref.Val) verdict {
	switch {
	case a == types.NullValue || b == types.NullValue:
		return verdict{holds: a == b}
	case isNumber(a) && isNumber(b):
	case types.IsError(a) || a.Type().TypeName() != b.Type().TypeName():
		return verdict{a: a, b: b}
	}
	switch a := a.(type) {
	case traits.Lister:
		if b := b.(traits.Lister); a.Size() == b.Size() {
			others := b.Iterator()
			return all(a, func(item ref.Val) verdict { return equal(item, others.Next()) })
		}
	case traits.Mapper:
		if b := b.(traits.Mapper); a.Size() == b.Size() {
			return all(a, func(key ref.Val) verdict {
				if other, found := b.Find(key); found {
					return equal(a.Get(key), other)
				}
				return in(key, b)
			})
		}
	case *types.Optional:
		if b := b.(*types.Optional); a.HasValue() && b.HasValue() {
			return equal(a.GetValue(), b.GetValue())
		}
	}
	return verdict{holds: a.Equal(b) == types.True}
}

func in(value, collection ref.Val) verdict {
	matches := func(item ref.Val) verdict { return equal(value, item) }
	switch collection := collection.(type) {
	case traits.Lister:
		return some(collection, matches)
	case traits.Mapper:
		// The keys of JSON are all strings, so a string needs no walk through them.
		if _, isJSON := collection.Value().(map[string]any); isJSON && value.Type() == types.StringType {
			return verdict{holds: collection.Contains(value) == types.True}
		}
		return some(collection, matches)
	}
	return verdict{a: value, b: collection}
}

func containsAll(a, b ref.Val) verdict { return overLists(a, b, all) }
func intersects(a, b ref.Val) verdict  { return overLists(a, b, some) }
func equivalent(a, b ref.Val) verdict  { return containsAll(a, b).and(containsAll(b, a)) }

// overLists asks whether all or some of b's items are in a.
func overLists(a, b ref.Val, quantifier func(traits.Iterable, func(ref.Val) verdict) verdict) verdict {
	_, isList := a.(traits.Lister)
	if items, ok := b.(traits.Lister); ok && isList {
		return quantifier(items, func(item ref.Val) verdict { return in(item, a) })
	}
	return verdict{a: a, b: b}
}

func some(items traits.Iterable, test func(ref.Val) verdict) (v verdict) {
	for each := items.Iterator(); !v.is(true) && each.HasNext() == types.True; {
		v = v.or(test(each.Next()))
	}
	return v
}

func all(items traits.Iterable, test func(ref.Val) verdict) verdict {
	return some(items, func(item ref.Val) verdict { return test(item).not() }).not()
}
