package arguments

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// effort is how many more times a subschema may be applied to a value.
//
// The library tries every branch to its end. Where two branches recurse into the same member, as
// "and" and "or" do in a filter, its work doubles with each level, and a few hundred bytes could
// occupy it for hours. So the work is counted first.
type effort int

// minEffort lets small calls nest several such levels.
const minEffort = 20_000

// covers spends what validating the value could cost at most, and reports whether that was enough.
func (e *effort) covers(s *jsonschema.Schema, value any) bool {
	if *e--; *e < 0 {
		return false
	}
	all := func(schemas []*jsonschema.Schema, value any) bool {
		return !slices.ContainsFunc(schemas, func(s *jsonschema.Schema) bool { return !e.covers(s, value) })
	}
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			if !all(append(memberSchemas(s, key), add(nil, s.UnevaluatedProperties)...), member) {
				return false
			}
		}
	case []any:
		for i, item := range value {
			if !all(append(itemSchemas(s, i), add(nil, s.Contains, s.UnevaluatedItems)...), item) {
				return false
			}
		}
	}
	return all(inPlace(s), value)
}
