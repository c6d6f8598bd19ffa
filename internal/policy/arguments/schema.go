package arguments

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// A Schema is the JSON Schema of a tool's arguments. It is safe for concurrent use.
type Schema struct {
	root       *jsonschema.Schema
	advertised jsontext.Value
	// effortPerByte is about the number of subschemas. It is zero without $ref, where none applies twice.
	effortPerByte int
	// foreign is set for a schema that does not close objects unless it says so.
	foreign bool
}

// schemaURL gives relative references something to resolve against. Nothing is loaded from it.
const schemaURL = "nodgate:///input"

// CompileSchema reads a self-contained schema of an object, as draft 2020-12 unless it names another.
// Whatever JSON Schema would silently ignore, such as a misspelt keyword or format, is an error.
func CompileSchema(schema jsontext.Value) (*Schema, error) {
	source := schema.Clone()
	formatErr := source.Format()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(source))
	if err := cmp.Or(formatErr, err); err != nil {
		return nil, fmt.Errorf("the schema is not valid JSON: %w", err)
	}
	if object, _ := document.(map[string]any); object["type"] != "object" {
		return nil, errors.New(`the schema must have "type: object" at its top level`)
	}

	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	root, err := compile(compiler, document)
	if err != nil {
		return nil, err
	}
	if err := checkKeywords(compiler, document, ""); err != nil {
		return nil, err
	}
	if closesPlainly(root) {
		source = append(source[:len(source)-1], `,"additionalProperties":false}`...)
	}
	return newSchema(root, source), nil
}

func compile(compiler *jsonschema.Compiler, document any) (*jsonschema.Schema, error) {
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(nil) // The default reads files.
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, compileError(err)
	}
	root, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, compileError(err)
	}
	return root, nil
}

func newSchema(root *jsonschema.Schema, advertised jsontext.Value) *Schema {
	s := &Schema{root: root, advertised: advertised}
	if bytes.Contains(advertised, []byte(`"$ref"`)) {
		s.effortPerByte = bytes.Count(advertised, []byte("{"))
	}
	return s
}

// Validate checks the result of Canonical. Any error is an *Error.
//
// It is stricter than JSON Schema about keys. An object that declares properties, and the top level
// always, takes no others unless its schema says so. No object takes a key that differs from a
// declared one only by case, which many backends would read as that key, unchecked.
func (s *Schema) Validate(canonical jsontext.Value) error {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(canonical))
	if err != nil {
		return syntaxError(err)
	}
	if !s.affords(value, len(canonical)) {
		return overLimit("", "nested too deeply to check against this tool's recursive schema; use fewer levels")
	}
	if err := s.root.Validate(value); err != nil {
		return &Error{Message: explain(err, subject)}
	}
	roots := []*jsonschema.Schema{s.root}
	return checkKeys(value, place{applied: roots, related: roots, open: s.foreign})
}

// Matches reports whether a value is valid as JSON Schema has it, without Validate's rules about keys.
func (s *Schema) Matches(data jsontext.Value) bool {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	return err == nil && s.affords(value, len(data)) && s.root.Validate(value) == nil
}

func (s *Schema) affords(value any, size int) bool {
	return s.effortPerByte == 0 || new(effort(minEffort+s.effortPerByte*size)).covers(s.root, value)
}

// JSON is the schema to show clients: as written, plus "additionalProperties": false at the top level
// where that says what Validate does. Callers must not change it.
func (s *Schema) JSON() jsontext.Value { return s.advertised }

// closesPlainly reports whether "additionalProperties": false would refuse just the keys that checkKeys does.
func closesPlainly(root *jsonschema.Schema) bool {
	undeclared := func(name string) bool { return root.Properties[name] == nil }
	return root.AdditionalProperties == nil && root.UnevaluatedProperties == nil &&
		len(withRelated([]*jsonschema.Schema{root})) == 1 && !slices.ContainsFunc(root.Required, undeclared)
}

func compileError(err error) error {
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return fmt.Errorf("the schema refers to %q, but files and URLs are never loaded; copy it under $defs",
			strings.TrimPrefix(load.URL, "nodgate:///"))
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		return errors.New(explain(invalid.Err, schemaSubject))
	}
	return fmt.Errorf("schema: %s", strings.ReplaceAll(err.Error(), schemaURL, ""))
}

func schemaSubject(at jsontext.Pointer) string {
	if at == "" {
		return "schema"
	}
	return fmt.Sprintf("schema at %q", at)
}
