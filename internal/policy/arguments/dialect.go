package arguments

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// CompileDialect is CompileForeignSchema for what servers really write: OpenAPI's keywords, those of early drafts,
// and the marks of their languages. The result's JSON says the same in JSON Schema, since a model's API
// refuses a whole request over one unsound tool. A schema that needs no translation stays as it was written.
func CompileDialect(schema jsontext.Value) (*Schema, error) {
	if schema == nil {
		schema = jsontext.Value("{}")
	}
	document, _ := jsonschema.UnmarshalJSON(bytes.NewReader(schema)) // Compiling reports what is wrong.
	if root, ok := document.(map[string]any); ok {
		before, _ := json.Marshal(root) // It came from JSON.
		translate(root, schema)
		if after, err := json.Marshal(root); err == nil && !bytes.Equal(before, after) {
			if compiled, err := CompileForeignSchema(after); err == nil {
				return compiled, nil
			}
		}
	}
	return CompileForeignSchema(schema)
}

var draftName = regexp.MustCompile(`://json-schema\.org/(draft-0[467]|draft/2019-09|draft/2020-12)/schema#?$`)

// A translation rewrites one document in place.
type translation struct {
	// original is a copy that stays as it was.
	original any
	// draft is as its URL spells it.
	draft string
	// rebased is set if a reference may start somewhere else than at the root.
	rebased bool
}

func translate(root map[string]any, source jsontext.Value) {
	t := translation{draft: "draft/2020-12", rebased: bytes.Contains(source, []byte(`"$id"`))}
	t.original, _ = jsonschema.UnmarshalJSON(bytes.NewReader(source)) // It has been read once.
	declared, _ := root["$schema"].(string)
	if known := draftName.FindStringSubmatch(declared); known != nil {
		t.draft = known[1]
	} else if strings.Contains(declared, "://json-schema.org/") {
		delete(root, "$schema")
	}
	delete(root, "nullable")
	t.schema(root)
	if types, _ := root["type"].([]any); root["type"] == nil || slices.Contains(types, "object") {
		root["type"] = "object"
	}
}

func (t translation) schema(node any) {
	list, _ := node.([]any)
	for _, item := range list {
		t.schema(item)
	}
	s, ok := node.(map[string]any)
	if !ok {
		return
	}
	dropBlanks(s)
	translateTypes(s)
	t.bounds(s)
	gatherRequired(s)
	if tuple, ok := s["items"].([]any); ok && t.draft == "draft/2020-12" {
		s["prefixItems"] = tuple
		if delete(s, "items"); s["additionalItems"] != nil {
			s["items"] = s["additionalItems"]
			delete(s, "additionalItems")
		}
	}
	// Generators forget to copy definitions. The server checks what they would have said.
	if ref, _ := s["$ref"].(string); !t.rebased && t.dangles(ref) {
		delete(s, "$ref")
	}
	for _, keyword := range holdSchemas {
		t.schema(s[keyword])
	}
	for _, keyword := range holdNamedSchemas {
		named, _ := s[keyword].(map[string]any)
		for _, member := range named {
			t.schema(member)
		}
	}
	admitNull(s)
}

// dropBlanks removes the keywords that a serialiser wrote although they were not set.
func dropBlanks(s map[string]any) {
	maps.DeleteFunc(s, func(keyword string, value any) bool {
		list, isList := value.([]any)
		switch keyword {
		case "const", "default":
			return false
		case "examples":
			return !isList
		case "properties", "patternProperties", "additionalProperties", "items", "$defs", "definitions", "allOf", "anyOf", "oneOf":
			return value == nil || isList && len(list) == 0
		}
		return value == nil && slices.Contains(knownKeywords, keyword)
	})
}

var typeNames = map[string]string{
	"str": "string", "text": "string", "int": "integer", "long": "integer", "float": "number", "double": "number", "bool": "boolean",
	"list": "array", "tuple": "array", "dict": "object", "map": "object", "none": "null",
}

// translateTypes leaves a value's type open if it has a name that means nothing here, such as "any".
func translateTypes(s map[string]any) {
	written, several := s["type"].([]any)
	if name, ok := s["type"].(string); ok {
		written = []any{name}
	}
	var types []any
	for _, each := range written {
		name, _ := each.(string)
		if name = strings.ToLower(name); typeNames[name] != "" {
			name = typeNames[name]
		}
		if typeSets[name] == 0 {
			delete(s, "type")
			return
		}
		if !slices.Contains(types, any(name)) {
			types = append(types, name)
		}
	}
	if several {
		s["type"] = types
	} else if types != nil {
		s["type"] = types[0]
	}
}

// bounds reads numbers in quotes, and the exclusiveMinimum: true of draft 4 and OpenAPI 3.0.
func (t translation) bounds(s map[string]any) {
	for _, keyword := range []string{"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"} {
		if text, ok := s[keyword].(string); ok && jsontext.Value(text).Kind() == '0' && jsontext.Value(text).IsValid() {
			s[keyword] = json.Number(strings.TrimSpace(text))
		}
	}
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if exclusive, ok := s[flag].(bool); ok && t.draft != "draft-04" {
			if delete(s, flag); exclusive && s[bound] != nil {
				s[flag] = s[bound]
				delete(s, bound)
			}
		}
	}
}

// gatherRequired moves each property's required: true to the list of its object, which names none twice.
func gatherRequired(s map[string]any) {
	if _, flag := s["required"].(bool); flag {
		delete(s, "required") // Its object has taken note, if it has one.
	}
	written, isList := s["required"].([]any)
	if !isList && s["required"] != nil {
		return
	}
	properties, _ := s["properties"].(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if property, _ := properties[name].(map[string]any); property["required"] == true {
			written = append(written, name)
		}
	}
	if seen := map[string]bool{}; len(written) > 0 {
		s["required"] = slices.DeleteFunc(written, func(each any) (repeated bool) {
			name, _ := each.(string)
			repeated, seen[name] = seen[name], true
			return repeated
		})
	}
}

// admitNull translates OpenAPI's nullable: true.
func admitNull(s map[string]any) {
	nullable := s["nullable"] == true
	if delete(s, "nullable"); !nullable {
		return
	}
	if name, ok := s["type"].(string); ok {
		s["type"] = []any{name}
	}
	for keyword, null := range map[string]any{"type": "null", "enum": nil} {
		if list, ok := s[keyword].([]any); ok && !slices.Contains(list, null) {
			s[keyword] = append(list, null)
		}
	}
	otherwise := map[string]any{}
	for _, keyword := range []string{"$ref", "const", "allOf", "anyOf", "oneOf"} {
		if value, ok := s[keyword]; ok {
			otherwise[keyword] = value
			delete(s, keyword)
		}
	}
	if len(otherwise) > 0 {
		s["anyOf"] = []any{otherwise, map[string]any{"type": "null"}}
	}
}

// dangles reports whether a reference points into the document, at nothing.
func (t translation) dangles(ref string) bool {
	at, err := url.PathUnescape(strings.TrimPrefix(ref, "#"))
	if err != nil || !strings.HasPrefix(ref, "#/") {
		return false
	}
	node := t.original
	for token := range jsontext.Pointer(at).Tokens() {
		object, _ := node.(map[string]any)
		list, _ := node.([]any)
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		} else if node = object[token]; node == nil {
			return true
		}
	}
	return false
}
