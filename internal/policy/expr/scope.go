package expr

import (
	"bytes"
	"maps"
	"math/big"
	"strconv"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/policy/arguments"
)

const tooPrecise = "a number is too large or too precise to compare exactly"

// A Scope holds the values of variables.
type Scope map[string]jsontext.Value

// With returns a copy of the scope with one more variable.
func (s Scope) With(name string, value jsontext.Value) Scope {
	wider := maps.Clone(s)
	wider[name] = value
	return wider
}

// An activation decodes each variable when an expression first uses it.
type activation struct {
	scope   Scope
	shapes  Shapes
	decoded map[string]any
	// inexact stands in for the numbers that CEL cannot hold.
	inexact func(text string) ref.Val
}

func (a *activation) Parent() cel.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	if value, ok := a.decoded[name]; ok {
		return value, true
	}
	raw := a.scope[name]
	if len(raw) == 0 {
		return nil, false
	}
	value, err := a.decode(jsontext.NewDecoder(bytes.NewBuffer(raw)), a.shapes[name])
	if err != nil {
		return types.NewErr("%s is not JSON", name), true
	}
	if a.decoded == nil {
		a.decoded = map[string]any{}
	}
	a.decoded[name] = value
	return value, true
}

func (a *activation) decode(d *jsontext.Decoder, shape arguments.Shape) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for err == nil && d.PeekKind() != '}' {
			if token, err = d.ReadToken(); err == nil {
				key := token.String()
				object[key], err = a.decode(d, shape.Fields[key])
			}
		}
		return object, closed(d, err)
	case '[':
		list, items := []any{}, arguments.Shape{}
		if shape.Items != nil {
			items = *shape.Items
		}
		for err == nil && d.PeekKind() != ']' {
			var item any
			item, err = a.decode(d, items)
			list = append(list, item)
		}
		return list, closed(d, err)
	case '0':
		return a.number(token.String(), shape), nil
	case '"':
		if shape.Type == Time {
			return time.Parse(time.RFC3339Nano, token.String())
		}
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	default:
		return types.NullValue, nil
	}
}

func closed(d *jsontext.Decoder, err error) error {
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

// number never rounds. One that CEL cannot hold is an error in any expression that uses it.
func (a *activation) number(text string, shape arguments.Shape) any {
	if shape.Type != "number" {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return n
		}
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil && shape.Type != "integer" && len(text) < 400 {
		rounded, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
		if exact, ok := new(big.Rat).SetString(text); ok && exact.Cmp(rounded) == 0 {
			return f
		}
	}
	if a.inexact != nil {
		return a.inexact(text)
	}
	return types.NewErr(tooPrecise)
}
