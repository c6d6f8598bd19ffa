package arguments

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Matches reports whether a value is valid as JSON Schema has it, without Validate's rules about keys.
func (s *Schema) Matches(data jsontext.Value) bool {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	budget := effort(minEffort + s.effortPerByte*len(data))
	return err == nil && (s.effortPerByte == 0 || budget.covers(s.root, value)) && s.root.Validate(value) == nil
}
