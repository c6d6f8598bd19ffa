package arguments

import (
	"bytes"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// CompileForeignSchema reads a schema that somebody else wrote, and that they check
// again themselves. It means what JSON Schema says: unknown keywords and formats are
// ignored, and undeclared keys allowed. Keys that differ from a declared one only by case are still refused.
func CompileForeignSchema(schema jsontext.Value) (*Schema, error) {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	object, _ := document.(map[string]any)
	if err != nil || object["type"] != "object" {
		return nil, errors.New(`the schema must have "type: object" at its top level`)
	}
	if dialect, _ := object["$schema"].(string); !strings.Contains(dialect, "://json-schema.org/") {
		delete(object, "$schema")
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseRegexpEngine(foreignPattern)
	root, err := compile(compiler, document)
	if err == nil {
		err = checkReferences(root)
	}
	if err != nil {
		return nil, err
	}
	compiled := newSchema(root, schema)
	compiled.foreign = true
	return compiled, nil
}

var anyText = regexp.MustCompile("")

// foreignPattern leaves what Go cannot match, such as a look-ahead, to the schema's owner.
func foreignPattern(pattern string) (jsonschema.Regexp, error) {
	if compiled, err := regexp.Compile(pattern); err == nil {
		return compiled, nil
	}
	return anyText, nil
}

// checkReferences refuses what Validate could not follow to an end.
func checkReferences(root *jsonschema.Schema) error {
	finished, queue := map[*jsonschema.Schema]bool{}, []*jsonschema.Schema{root}
	var visit func(*jsonschema.Schema) error
	visit = func(s *jsonschema.Schema) error {
		switch done, seen := finished[s]; {
		case s == nil || done:
			return nil
		case seen:
			return errors.New("the schema refers to itself without end")
		case s.DynamicRef != nil || s.RecursiveRef != nil:
			return errors.New("the schema has a dynamic reference, which is not supported")
		}
		finished[s] = false
		for _, same := range inPlace(s) {
			if err := visit(same); err != nil {
				return err
			}
		}
		finished[s], queue = true, append(queue, nested(s)...)
		return nil
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if err := visit(queue[0]); err != nil {
			return err
		}
	}
	return nil
}

// nested lists the schemas that s applies to parts of its value. Some are nil.
func nested(s *jsonschema.Schema) []*jsonschema.Schema {
	all := slices.Concat(s.PrefixItems, slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
		[]*jsonschema.Schema{s.Items2020, s.Contains, s.UnevaluatedItems, s.UnevaluatedProperties, s.PropertyNames})
	for _, loose := range []any{s.Items, s.AdditionalItems, s.AdditionalProperties} {
		one, _ := loose.(*jsonschema.Schema)
		many, _ := loose.([]*jsonschema.Schema)
		all = append(append(all, one), many...)
	}
	return all
}
