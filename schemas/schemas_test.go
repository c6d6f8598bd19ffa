// Package schemas_test writes the published schemas, docs/configuration.md and docs/cli.md
// from the code, and fails when one of them is out of date.
package schemas_test

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	updateCommand = "go test ./schemas -update"
	dialect       = "https://json-schema.org/draft/2020-12/schema"
)

var update = flag.Bool("update", false, "rewrite the schemas and the references from the code")

// keepCurrent compares a generated file with what it should be, or with -update writes that.
func keepCurrent(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(path); strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("%s is out of date; run %s", path, updateCommand)
	}
}

func generatedFrom(sources string) string {
	return "<!-- Do not edit. \"" + updateCommand + "\" writes this page from " + sources + ". -->"
}

// table writes rows as Markdown. The first is the head.
func table(rows [][]string) string {
	lines := []string{"| " + strings.Join(rows[0], " | ") + " |", strings.Repeat("|---", len(rows[0])) + "|"}
	for _, row := range rows[1:] {
		lines = append(lines, strings.ReplaceAll("| "+strings.Join(row, " | ")+" |", "|  |", "| |"))
	}
	return strings.Join(lines, "\n")
}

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
		schema.Schema, schema.Title = dialect, c.title
		text, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			t.Fatal(err)
		}
		keepCurrent(t, c.file, string(text)+"\n")
	}
}
