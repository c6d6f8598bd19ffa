package arguments

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Shape is as much of a schema as a type checker can use. The zero Shape is any value.
type Shape struct {
	// Type is a JSON Schema type, or empty if the value can have several.
	Type string
	// Fields is nil for an object that can have keys of any name.
	Fields map[string]Shape
	Items  *Shape
	// Spelling, if set, gives the keys that an expression may name in an object without Fields.
	Spelling func() Spelling
}

// Shape describes the arguments that the schema admits.
func (s *Schema) Shape() Shape {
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
	parts := withRelated(schemas)
	var items []*jsonschema.Schema
	for _, part := range parts {
		older, _ := part.Items.(*jsonschema.Schema)
		if len(part.PrefixItems) == 0 {
			items = add(items, part.Items2020, older)
		}
	}
	if properties := onlyProperties(parts); len(properties) > 0 {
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

// onlyProperties returns the declarations of each key, or nil if a schema provides for keys that it does not name.
func onlyProperties(schemas []*jsonschema.Schema) map[string][]*jsonschema.Schema {
	properties := map[string][]*jsonschema.Schema{}
	for _, s := range schemas {
		if s.AdditionalProperties != nil && s.AdditionalProperties != false ||
			len(s.PatternProperties) > 0 || s.UnevaluatedProperties != nil && s.UnevaluatedProperties.Bool == nil {
			return nil
		}
		for name, property := range s.Properties {
			properties[name] = append(properties[name], property)
		}
	}
	return properties
}

// A Spelling is the keys that some schemas declare between them.
type Spelling []*jsonschema.Schema

// With returns the spelling that has the schema's keys too.
func (s Spelling) With(schema *Schema) Spelling { return append(s, schema.root) }

// Check refuses a path with a key that is not declared, unless the object there is one of any keys.
func (s Spelling) Check(path []string) error {
	for _, key := range path {
		var parts []*jsonschema.Schema
		for _, schema := range s {
			parts = append(parts, withRelated([]*jsonschema.Schema{schema})...)
		}
		properties := onlyProperties(parts)
		if s = properties[key]; s == nil && len(properties) > 0 {
			return fmt.Errorf("the upstream declares no argument %q; choose from %.200s", key, strings.Join(slices.Sorted(maps.Keys(properties)), ", "))
		}
	}
	return nil
}
