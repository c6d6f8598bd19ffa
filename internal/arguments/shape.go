package arguments

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Shape is as much of a schema as a type checker can use. The zero Shape is any value.
type Shape struct {
	// Type is a JSON Schema type, or empty if the value can have several.
	Type string
	// Fields is nil for an object that can have keys of any name.
	Fields map[string]Shape
	Items  *Shape
}

// Shape describes the arguments that the schema admits.
func (s *Schema) Shape() Shape {
	if s.foreign {
		return Shape{Type: "object"} // It may have any key, and one rule covers many tools.
	}
	shape := shapeOf([]*jsonschema.Schema{s.root}, nil)
	shape.Type = "object"
	return shape
}

// shapeOf describes a value that any of the schemas may govern.
func shapeOf(schemas, above []*jsonschema.Schema) (shape Shape) {
	var possible typeSet
	for _, s := range schemas {
		if slices.Contains(above, s) || len(above) > 32 {
			return Shape{}
		}
		possible |= combine(s, nil, ownTypes) &^ absent
	}
	for name, set := range typeSets {
		if possible == set {
			shape.Type = name
		}
	}
	above = slices.Concat(above, schemas)
	properties, open := map[string][]*jsonschema.Schema{}, false
	var items []*jsonschema.Schema
	for _, part := range withRelated(schemas) {
		for name, property := range part.Properties {
			properties[name] = append(properties[name], property)
		}
		open = open || part.AdditionalProperties != nil && part.AdditionalProperties != false ||
			len(part.PatternProperties) > 0 || part.UnevaluatedProperties != nil && part.UnevaluatedProperties.Bool == nil
		older, _ := part.Items.(*jsonschema.Schema)
		if len(part.PrefixItems) == 0 {
			items = add(items, part.Items2020, older)
		}
	}
	if len(properties) > 0 && !open {
		shape.Fields = map[string]Shape{}
		for name, declarations := range properties {
			shape.Fields[name] = shapeOf(declarations, above)
		}
	}
	if len(items) > 0 {
		shape.Items = new(shapeOf(items, above))
	}
	return shape
}
