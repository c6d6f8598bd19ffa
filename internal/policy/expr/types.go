package expr

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"

	"github.com/nodgate/nodgate/internal/policy/arguments"
)

func (s Shapes) String() string { return strings.Join(slices.Sorted(maps.Keys(s)), ", ") }

// Time is the type of a shape whose value is an RFC 3339 string, and a timestamp to expressions.
const Time = "time"

// objectTypes tells the checker which fields an object has. At run time objects are maps.
type objectTypes struct {
	types.Provider
	fields map[string]map[string]*types.Type
}

func (o *objectTypes) typeOf(shape arguments.Shape) *types.Type {
	switch shape.Type {
	case "string":
		return types.StringType
	case "integer":
		return types.IntType
	case "number":
		return types.DoubleType
	case Time:
		return types.TimestampType
	case "boolean":
		return types.BoolType
	case "array":
		if shape.Items == nil {
			return types.NewListType(types.DynType)
		}
		return types.NewListType(o.typeOf(*shape.Items))
	case "object":
		if shape.Fields == nil {
			return types.NewMapType(types.StringType, types.DynType)
		}
		// No identifier can spell this name, so it shadows no variable.
		name, fields := "object#"+strconv.Itoa(len(o.fields)), map[string]*types.Type{}
		o.fields[name] = fields
		for field, inner := range shape.Fields {
			fields[field] = o.typeOf(inner)
		}
		return types.NewObjectType(name)
	}
	return types.DynType
}

func (o *objectTypes) FindStructType(name string) (*types.Type, bool) {
	if _, ok := o.fields[name]; ok {
		return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
	}
	return o.Provider.FindStructType(name)
}

func (o *objectTypes) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	if fields, ok := o.fields[name]; ok {
		return &types.FieldType{Type: fields[field]}, fields[field] != nil
	}
	return o.Provider.FindStructFieldType(name, field)
}
