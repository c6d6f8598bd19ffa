package arguments

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Keys are checked in a walk of their own, after validation. Writing "unevaluatedProperties": false
// into the schema instead would break an object that two allOf branches describe, and change what
// "not", "if" and "oneOf" mean.

// A place is a position in the arguments, with the schemas that speak of it.
type place struct {
	path []string
	// applied are the schemas that the value had to satisfy. Only they can admit a key.
	applied []*jsonschema.Schema
	// related also holds conditions and branches not taken. All their names count against look-alikes.
	related []*jsonschema.Schema
	// open leaves undeclared keys to the schema.
	open bool
}

// checkKeys refuses undeclared and look-alike keys in a value that is otherwise valid.
func checkKeys(value any, at place) error {
	if !isContainer(value) || len(at.related) == 0 {
		return nil
	}
	found := application{value: value, closes: map[*jsonschema.Schema]bool{}}
	closed := found.addAll(at.applied) || len(at.path) == 0
	at.applied, at.related = found.schemas, withRelated(at.related)

	items, _ := value.([]any)
	for i, item := range items {
		if isContainer(item) {
			if err := checkKeys(item, at.item(i)); err != nil {
				return err
			}
		}
	}
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if err := at.admit(key, closed); err != nil {
			return err
		}
		if isContainer(object[key]) {
			if err := checkKeys(object[key], at.member(key)); err != nil {
				return err
			}
		}
	}
	return nil
}

func isContainer(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}

func (p place) admit(key string, closed bool) error {
	for _, s := range p.applied {
		if s.Properties[key] != nil || slices.Contains(s.Required, key) {
			return nil
		}
	}
	for _, name := range mentionedNames(p.related) {
		if name != key && strings.EqualFold(name, key) {
			return malformed(pointer(p.path).AppendToken(key), "differs from %q only by case; use that spelling", name)
		}
	}
	if closed && !p.open && len(p.member(key).applied) == 0 {
		return malformed(pointer(p.path).AppendToken(key), undeclaredKey)
	}
	return nil
}

const undeclaredKey = "the tool's schema does not allow this here; leave it out"

func mentionedNames(schemas []*jsonschema.Schema) []string {
	var names []string
	for _, s := range schemas {
		names = append(names, s.Required...)
		names = slices.AppendSeq(names, maps.Keys(s.Properties))
		names = slices.AppendSeq(names, maps.Keys(s.DependentSchemas))
		names = slices.AppendSeq(names, maps.Keys(s.DependentRequired))
		names = slices.AppendSeq(names, maps.Keys(s.Dependencies))
	}
	return names
}

func (p place) member(key string) place {
	return p.child(key,
		func(s *jsonschema.Schema) []*jsonschema.Schema { return memberSchemas(s, key) },
		func(s *jsonschema.Schema) *jsonschema.Schema { return s.UnevaluatedProperties })
}

func (p place) item(i int) place {
	child := p.child(strconv.Itoa(i),
		func(s *jsonschema.Schema) []*jsonschema.Schema { return itemSchemas(s, i) },
		func(s *jsonschema.Schema) *jsonschema.Schema { return s.UnevaluatedItems })
	for _, s := range p.related {
		child.related = add(child.related, s.Contains)
	}
	return child
}

func (p place) child(
	token string,
	describing func(*jsonschema.Schema) []*jsonschema.Schema,
	unevaluated func(*jsonschema.Schema) *jsonschema.Schema,
) place {
	child := place{path: append(slices.Clip(p.path), token), open: p.open}
	var fallback []*jsonschema.Schema
	for _, s := range p.applied {
		child.applied = add(child.applied, describing(s)...)
		fallback = add(fallback, unevaluated(s))
	}
	if len(child.applied) == 0 {
		child.applied = fallback
	}
	for _, s := range p.related {
		child.related = add(add(child.related, describing(s)...), unevaluated(s))
	}
	return child
}

// anything stands in for "additionalProperties": true, which the library keeps as a bool.
var anything = new(jsonschema.Schema)

func memberSchemas(s *jsonschema.Schema, key string) []*jsonschema.Schema {
	found := add(nil, s.Properties[key])
	for pattern, schema := range s.PatternProperties {
		if pattern.MatchString(key) {
			found = add(found, schema)
		}
	}
	if len(found) > 0 {
		return found
	}
	if s.AdditionalProperties == true {
		return add(nil, anything)
	}
	additional, _ := s.AdditionalProperties.(*jsonschema.Schema)
	return add(nil, additional)
}

func itemSchemas(s *jsonschema.Schema, i int) []*jsonschema.Schema {
	prefix, rest := s.PrefixItems, s.Items2020
	switch items := s.Items.(type) { // Drafts before 2020-12.
	case *jsonschema.Schema:
		rest = items
	case []*jsonschema.Schema:
		prefix = items
		rest, _ = s.AdditionalItems.(*jsonschema.Schema)
	}
	if i < len(prefix) {
		return add(nil, prefix[i])
	}
	return add(nil, rest)
}

// An application gathers the schemas that one value satisfies, through references and the branches it takes.
type application struct {
	value   any
	schemas []*jsonschema.Schema
	closes  map[*jsonschema.Schema]bool
}

// addAll gathers schemas that all hold, and reports whether they close the object to undeclared keys.
func (a *application) addAll(schemas []*jsonschema.Schema) bool {
	closed := false
	for _, s := range schemas {
		closed = a.addOne(s) || closed
	}
	return closed
}

func (a *application) addOne(s *jsonschema.Schema) bool {
	if closed, seen := a.closes[s]; seen {
		return closed
	}
	a.closes[s] = false
	a.schemas = append(a.schemas, s)

	binding := add(add(nil, s.Ref), s.AllOf...)
	if s.If != nil {
		if s.If.Validate(a.value) == nil {
			binding = add(binding, s.Then)
		} else {
			binding = add(binding, s.Else)
		}
	}
	object, _ := a.value.(map[string]any)
	for key, dependent := range dependents(s) {
		if _, present := object[key]; present {
			binding = add(binding, dependent)
		}
	}
	all, anyOf, oneOf := a.addAll(binding), a.addMatching(s.AnyOf), a.addMatching(s.OneOf)
	a.closes[s] = all || anyOf || oneOf || len(s.Properties)+len(s.PatternProperties) > 0
	return a.closes[s]
}

// addMatching gathers the branches that match. One free-form match leaves the object open.
func (a *application) addMatching(branches []*jsonschema.Schema) bool {
	closed := len(branches) > 0
	for _, branch := range branches {
		if branch.Validate(a.value) == nil {
			closed = a.addOne(branch) && closed
		}
	}
	return closed
}

// withRelated adds every schema that speaks of the same value as one of these, whatever the value is.
func withRelated(schemas []*jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Clip(schemas)
	for i := 0; i < len(all); i++ {
		all = add(all, inPlace(all[i])...)
	}
	return all
}

// inPlace lists the schemas that s can apply directly to its own value.
func inPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(add(nil, s.Ref, s.Not, s.If, s.Then, s.Else), s.AllOf, s.AnyOf, s.OneOf)
	for _, dependent := range dependents(s) {
		all = add(all, dependent)
	}
	return all
}

// dependents are the schemas that apply when a key is present, under either keyword for them.
func dependents(s *jsonschema.Schema) map[string]*jsonschema.Schema {
	if len(s.Dependencies) == 0 {
		return s.DependentSchemas
	}
	all := map[string]*jsonschema.Schema{}
	for key, dependency := range s.Dependencies {
		all[key], _ = dependency.(*jsonschema.Schema)
	}
	maps.Copy(all, s.DependentSchemas)
	return all
}

// add appends the schemas that are neither nil nor already there.
func add(set []*jsonschema.Schema, schemas ...*jsonschema.Schema) []*jsonschema.Schema {
	for _, s := range schemas {
		if s != nil && !slices.Contains(set, s) {
			set = append(set, s)
		}
	}
	return set
}

func pointer(path []string) jsontext.Pointer {
	var at jsontext.Pointer
	for _, token := range path {
		at = at.AppendToken(token)
	}
	return at
}
