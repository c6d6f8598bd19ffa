// Package schemas_test keeps the published schemas of stored records in step with the code.
package schemas_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

var update = flag.Bool("update", false, "rewrite the schemas from the code")

func TestSchemasMatchTheCode(t *testing.T) {
	status := &jsonschema.Schema{Type: "string"}
	for _, s := range intent.Statuses {
		status.Enum = append(status.Enum, s)
	}
	options := &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[jsontext.Value](): {},
		reflect.TypeFor[[]byte]():         {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[intent.Status]():  status,
	}}
	for _, c := range []struct {
		file, title string
		of          reflect.Type
	}{
		{"event.schema.json", "An event of an intent, as INTENTS stores it", reflect.TypeFor[intent.Event]()},
		{"authority.schema.json", "An intent's record in DECISIONS", reflect.TypeFor[intent.Authority]()},
		{"audit-entry.schema.json", "An entry of the audit log", reflect.TypeFor[entry.Entry]()},
	} {
		schema, err := jsonschema.ForType(c.of, options)
		if err != nil {
			t.Fatal(err)
		}
		schema.Schema, schema.Title = "https://json-schema.org/draft/2020-12/schema", c.title
		want, err := json.MarshalIndent(schema, "", "  ")
		if want = append(want, '\n'); err == nil && *update {
			err = os.WriteFile(c.file, want, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := os.ReadFile(c.file); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date; run go test ./schemas -update", c.file)
		}
	}
}
