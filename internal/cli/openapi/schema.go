package openapi

import (
	"cmp"
	"maps"
	"regexp"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"
)

// A tool's input is cut to the greatest depth at which it has no more than mostSchemas.
const (
	deepest     = 6
	mostSchemas = 150
	mostChoices = 60
	// describedLevels is how many levels of an input keep their descriptions.
	describedLevels = 2
)

// A flattener remembers schemas with their allOf merged in.
type flattener map[*openapi3.Schema]*openapi3.Schema

var anything = &openapi3.Schema{}

// flat never returns nil.
func (f flattener) flat(ref *openapi3.SchemaRef) *openapi3.Schema {
	if ref == nil || ref.Value == nil {
		return anything
	}
	s := ref.Value
	if len(s.AllOf) == 0 {
		return s
	}
	if f[s] == nil {
		f[s] = anything // A schema that is part of itself adds nothing the second time.
		merged := *s
		merged.AllOf, merged.Properties = nil, openapi3.Schemas{}
		maps.Copy(merged.Properties, s.Properties)
		for _, part := range s.AllOf {
			merge(&merged, f.flat(part))
		}
		f[s] = &merged
	}
	return f[s]
}

// merge keeps the first of two constraints. That can only admit more, which the API then refuses.
func merge(s, part *openapi3.Schema) {
	for name, property := range part.Properties {
		if first := s.Properties[name]; first != nil && first != property {
			property = (&openapi3.Schema{AllOf: openapi3.SchemaRefs{first, property}}).NewRef()
		}
		s.Properties[name] = property
	}
	s.Required = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Required, part.Required))))
	s.Type, s.Items, s.Format, s.Pattern = cmp.Or(s.Type, part.Type), cmp.Or(s.Items, part.Items), cmp.Or(s.Format, part.Format), cmp.Or(s.Pattern, part.Pattern)
	s.Description, s.AdditionalProperties = cmp.Or(s.Description, part.Description), cmp.Or(s.AdditionalProperties, part.AdditionalProperties)
	s.MinLength, s.MaxLength = max(s.MinLength, part.MinLength), cmp.Or(s.MaxLength, part.MaxLength)
	s.MinItems, s.MaxItems = max(s.MinItems, part.MinItems), cmp.Or(s.MaxItems, part.MaxItems)
	s.Nullable, s.ReadOnly, s.WriteOnly = s.Nullable || part.Nullable, s.ReadOnly || part.ReadOnly, s.WriteOnly || part.WriteOnly
	if s.Min == nil && !s.ExclusiveMin.IsSet() {
		s.Min, s.ExclusiveMin = part.Min, part.ExclusiveMin
	}
	if s.Max == nil && !s.ExclusiveMax.IsSet() {
		s.Max, s.ExclusiveMax = part.Max, part.ExclusiveMax
	}
	if s.Enum == nil && s.Const == nil {
		s.Enum, s.Const = part.Enum, part.Const
	}
	if len(alternatives(s)) == 0 {
		s.AnyOf = alternatives(part)
	}
	if unread(part.Extensions) != nil {
		s.Extensions = part.Extensions
	}
}

func alternatives(s *openapi3.Schema) openapi3.SchemaRefs { return slices.Concat(s.OneOf, s.AnyOf) }

// properties returns those of a schema and of its alternatives. One that they declare in several ways can be any of those.
func (f flattener) properties(s *openapi3.Schema) openapi3.Schemas {
	ways := map[string]openapi3.SchemaRefs{}
	for _, alternative := range alternatives(s) {
		for name, property := range f.flat(alternative).Properties {
			ways[name] = append(ways[name], property)
		}
	}
	all := openapi3.Schemas{}
	for name, refs := range ways {
		if all[name] = refs[0]; len(refs) > 1 {
			all[name] = (&openapi3.Schema{AnyOf: refs}).NewRef()
		}
	}
	maps.Copy(all, s.Properties)
	return all
}

// has reports whether the test holds for the schema, or for one of the nearest that it is made of.
// There has to be a limit, since merging two cyclic schemas gives new ones without end.
func (f flattener) has(ref *openapi3.SchemaRef, test func(name string, s *openapi3.Schema) bool) bool {
	const nearest = 2000
	type part struct {
		name string
		ref  *openapi3.SchemaRef
	}
	seen := map[*openapi3.Schema]bool{}
	for queue := []part{{"", ref}}; len(queue) > 0; queue = queue[1:] {
		name, s := queue[0].name, f.flat(queue[0].ref)
		if test(name, s) {
			return true
		} else if seen[s] || len(seen) == nearest {
			continue
		}
		seen[s] = true
		for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
			queue = append(queue, part{name, s.Properties[name]})
		}
		for _, inner := range append(alternatives(s), s.Items) {
			if inner != nil {
				queue = append(queue, part{name, inner})
			}
		}
	}
	return false
}

func isList(s *openapi3.Schema) bool { return s.Type.Includes("array") || s.Items != nil }

func isObject(s *openapi3.Schema) bool { return s.Type.Includes("object") || len(s.Properties) > 0 }

// requiredFirst orders the names of properties.
func requiredFirst(properties openapi3.Schemas, required []string) []string {
	var first, rest []string
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if slices.Contains(required, name) {
			first = append(first, name)
		} else {
			rest = append(rest, name)
		}
	}
	return append(first, rest...)
}

// A schemaWriter turns OpenAPI's schemas into plain JSON Schema without references.
type schemaWriter struct {
	flattener
	// depth is the level at which objects are no longer described.
	depth   int
	above   []*openapi3.Schema
	written int
	// cut is set once something has been left open.
	cut bool
	err error
}

func (w *schemaWriter) overflowed() bool { return w.depth > 0 && w.written > mostSchemas }

func (w *schemaWriter) write(ref *openapi3.SchemaRef, description string, level int) *yaml.Node {
	s, out := w.flat(ref), newMapping()
	if w.written++; w.overflowed() {
		return out.Node
	}
	w.err = cmp.Or(w.err, unread(s.Extensions))
	out.set("type", typeOf(s))
	if level < describedLevels {
		out.setText("description", brief(cmp.Or(description, s.Description), 160))
	}
	constrain(out, s)
	cyclic := slices.Contains(w.above, s)
	w.above = append(w.above, s)
	defer func() { w.above = w.above[:len(w.above)-1] }()
	if s.Items != nil && len(s.PrefixItems) == 0 && !cyclic {
		out.set("items", mapping{w.write(s.Items, "", level)}.orNil())
	}
	if cyclic || level >= w.depth {
		w.cut = w.cut || len(s.Properties)+len(alternatives(s)) > 0
		return out.Node
	}
	if len(s.Properties) > 0 {
		w.writeProperties(out, s, level+1)
	} else {
		// Branches that have been cut or loosened may overlap, so oneOf could refuse what the API takes.
		var branches []*yaml.Node
		for _, alternative := range alternatives(s) {
			branches = append(branches, w.write(alternative, "", level+1))
		}
		if branches != nil && s.Nullable {
			branches = append(branches, newMapping().setText("type", "null").Node)
		}
		out.set("anyOf", list(branches...))
	}
	if more := s.AdditionalProperties; more.Schema != nil {
		out.set("additionalProperties", w.write(more.Schema, "", level+1))
	} else if len(s.Properties) > 0 && isOpen(s) {
		out.set("additionalProperties", bare("true"))
	}
	return out.Node
}

// isOpen reports whether the schema invites keys that it does not name.
func isOpen(s *openapi3.Schema) bool {
	more := s.AdditionalProperties
	return more.Schema != nil || more.Has != nil && *more.Has || len(s.PatternProperties) > 0
}

func (w *schemaWriter) writeProperties(out mapping, s *openapi3.Schema, level int) {
	all, properties := w.properties(s), newMapping()
	var required []string
	for _, name := range requiredFirst(all, s.Required) {
		if w.flat(all[name]).ReadOnly {
			continue
		}
		properties.set(name, w.write(all[name], "", level))
		if slices.Contains(s.Required, name) {
			required = append(required, name)
		}
	}
	out.set("required", texts(required...)).set("properties", properties.orNil())
}

func typeOf(s *openapi3.Schema) *yaml.Node {
	var names []string
	for _, name := range []string{"string", "integer", "number", "boolean", "array", "object"} {
		if s.Type.Includes(name) || s.Type == nil && name == "object" && isObject(s) {
			names = append(names, name)
		}
	}
	if s.Type.Includes("null") || s.Nullable && names != nil {
		names = append(names, "null")
	}
	if len(names) == 1 {
		return text(names[0])
	}
	return texts(names...)
}

// constrain copies the constraints that nodgate reads as the API does. The API still checks the others.
func constrain(out mapping, s *openapi3.Schema) {
	choices := s.Enum
	if s.Const != nil {
		choices = []any{s.Const}
	}
	var values []*yaml.Node
	for _, choice := range choices {
		values = append(values, scalar(choice))
	}
	if s.Nullable && values != nil && !slices.Contains(choices, nil) {
		values = append(values, scalar(nil))
	}
	if len(values) <= mostChoices && !slices.Contains(values, nil) && !isList(s) {
		out.set("enum", list(values...))
	}
	if slices.Contains([]string{"date", "date-time", "email", "uuid"}, s.Format) {
		out.setText("format", s.Format)
	}
	if _, err := regexp.Compile(s.Pattern); err == nil {
		out.setText("pattern", s.Pattern)
	}
	bound := func(key, exclusiveKey string, limit *float64, exclusive openapi3.ExclusiveBound) {
		if exclusive.Bool != nil && *exclusive.Bool {
			key = exclusiveKey
		}
		out.set(key, number(limit)).set(exclusiveKey, number(exclusive.Value))
	}
	bound("minimum", "exclusiveMinimum", s.Min, s.ExclusiveMin)
	bound("maximum", "exclusiveMaximum", s.Max, s.ExclusiveMax)
	if s.MinLength > 0 {
		out.set("minLength", number(&s.MinLength))
	}
	if s.MinItems > 0 {
		out.set("minItems", number(&s.MinItems))
	}
	out.set("maxLength", number(s.MaxLength)).set("maxItems", number(s.MaxItems))
	if s.Default != nil {
		out.set("default", scalar(s.Default))
	}
}
