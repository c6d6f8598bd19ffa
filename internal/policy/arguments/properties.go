package arguments

import (
	"encoding/json"
	"math/big"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Required reports whether the schema requires a top-level property, whichever branch is taken.
func (s *Schema) Required(name string) bool { return s.property(name)&absent == 0 }

// Nests reports whether a top-level property is declared as one that can be an object or an array.
func (s *Schema) Nests(name string) bool {
	possible := s.property(name) &^ absent
	return possible != anyType && possible&(arrayType|objectType) != 0
}

// A typeSet is what a property can be, which includes not being there.
type typeSet uint8

const (
	nullType typeSet = 1 << iota
	booleanType
	integerType
	fractionType
	textType
	arrayType
	objectType
	absent
	anyType = absent - 1
)

var typeSets = map[string]typeSet{
	"null": nullType, "boolean": booleanType, "integer": integerType, "number": integerType | fractionType,
	"string": textType, "array": arrayType, "object": objectType,
}

func (s *Schema) property(name string) typeSet {
	return combine(s.root, nil, func(s *jsonschema.Schema) typeSet {
		possible := anyType
		if declared := s.Properties[name]; declared != nil {
			possible = combine(declared, nil, ownTypes)
		}
		if !slices.Contains(s.Required, name) {
			possible |= absent
		}
		return possible
	})
}

// combine intersects what a schema, its $ref and its allOf permit, and unites alternatives.
func combine(s *jsonschema.Schema, above []*jsonschema.Schema, own func(*jsonschema.Schema) typeSet) typeSet {
	if slices.Contains(above, s) {
		return anyType | absent
	}
	above = append(above, s)
	possible := own(s)
	for _, part := range add(add(nil, s.Ref), s.AllOf...) {
		possible &= combine(part, above, own)
	}
	for _, branches := range [][]*jsonschema.Schema{s.AnyOf, s.OneOf} {
		var either typeSet
		for _, branch := range branches {
			either |= combine(branch, above, own)
		}
		if len(branches) > 0 {
			possible &= either
		}
	}
	return possible
}

func ownTypes(s *jsonschema.Schema) typeSet {
	possible := anyType
	if s.Types != nil {
		possible = 0
		for _, name := range s.Types.ToStrings() {
			possible |= typeSets[name]
		}
	}
	if s.Const != nil {
		possible &= typesOf(*s.Const)
	}
	if s.Enum != nil {
		possible &= typesOf(s.Enum.Values...)
	}
	return possible
}

func typesOf(values ...any) typeSet {
	var found typeSet
	for _, value := range values {
		switch value := value.(type) {
		case nil:
			found |= nullType
		case bool:
			found |= booleanType
		case json.Number:
			found |= integerType
			if n, ok := new(big.Rat).SetString(value.String()); !ok || !n.IsInt() {
				found |= fractionType
			}
		case string:
			found |= textType
		case []any:
			found |= arrayType
		default:
			found |= objectType
		}
	}
	return found
}
