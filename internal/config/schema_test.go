package config_test

import (
	"bytes"
	"flag"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/config"
)

const (
	schemaFile    = "../../schemas/config.schema.json"
	referenceFile = "../../docs/configuration.md"
)

var update = flag.Bool("update", false, "rewrite the schema from the structs and the reference")

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func fromYAML(t *testing.T, text string) (value any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

type object = map[string]any

// A reference holds the documented keys, and which of them a struct field has claimed.
type reference struct {
	t       *testing.T
	rows    map[string]struct{ fallback, meaning string }
	claimed map[string]bool
}

func (r reference) schema(typ reflect.Type, tag reflect.StructTag, path string) object {
	orVariable := func(s object) object { return object{"anyOf": []object{s, {"$ref": "#/$defs/variable"}}} }
	switch {
	case typ.Kind() == reflect.Pointer && tag.Get("nil") != "":
		return object{"anyOf": []object{r.schema(typ.Elem(), tag, path), {"const": tag.Get("nil")}}}
	case typ.Kind() == reflect.Pointer:
		return r.schema(typ.Elem(), tag, path)
	case typ == reflect.TypeFor[jsontext.Value]():
		return object{"type": "object"}
	case typ == reflect.TypeFor[time.Duration]():
		return orVariable(object{"$ref": "#/$defs/duration"})
	case typ == reflect.TypeFor[config.Size]():
		return orVariable(object{"$ref": "#/$defs/size"})
	case config.IsSection(typ):
		return r.section(typ, path)
	case typ.Kind() == reflect.Map:
		return object{"type": "object", "additionalProperties": r.schema(typ.Elem(), "", path+".NAME")}
	case typ.Kind() == reflect.Slice:
		s := object{"type": "array", "items": r.schema(typ.Elem(), tag, path+"[]")}
		if empty := tag.Get("empty"); empty == "no" || tag.Get("need") != "" && empty != "yes" {
			s["minItems"] = 1
		}
		if tag.Get("single") == "yes" {
			return object{"anyOf": []any{s, s["items"]}}
		}
		return s
	case typ.Kind() == reflect.Int:
		s := object{"type": "integer", "minimum": 1}
		if tag.Get("zero") == "yes" {
			s["minimum"] = 0
		}
		if limit := tag.Get("max"); limit != "" {
			s["maximum"] = fromYAML(r.t, limit)
		}
		return orVariable(s)
	case typ.Kind() == reflect.Bool:
		return orVariable(object{"type": "boolean"})
	case tag.Get("oneof") != "":
		return orVariable(object{"enum": strings.Fields(tag.Get("oneof"))})
	default:
		return object{"type": "string"}
	}
}

func (r reference) section(typ reflect.Type, parent string) object {
	properties := object{}
	var required []string
	for key, field := range config.KeysOf(typ) {
		path := strings.TrimPrefix(parent+"."+key, ".")
		if owner := typ.Field(field.Index[0]).Type; owner == reflect.TypeFor[config.Operation]() || owner == reflect.TypeFor[config.ToolPolicy]() {
			path = "tools.NAME." + key // Documented once, wherever they are embedded.
		}
		if typ == reflect.TypeFor[config.Counter]() {
			path = "budgets.NAME.was[]." + key
		}
		if typ == reflect.TypeFor[config.Escalation]() {
			path = "tools.NAME.approval.escalate[]." + key
		}
		row, documented := r.rows[path]
		if !documented {
			r.t.Errorf("the reference has no row for %s", path)
		}
		r.claimed[path] = true

		s := r.schema(field.Type, field.Tag, path)
		s["description"] = row.meaning
		properties[key] = s
		if fallback := field.Tag.Get("default"); fallback != "" && row.fallback != "inherited" {
			s["default"] = fromYAML(r.t, fallback)
			if row.fallback != "`"+fallback+"`" {
				r.t.Errorf("%s defaults to %s, but the reference says %s", path, fallback, row.fallback)
			}
		}
		if limit := field.Tag.Get("max"); limit != "" && !regexp.MustCompile(`At most `+limit+`\b`).MatchString(row.meaning) {
			r.t.Errorf("the reference does not say that %s is at most %s", path, limit)
		}
		needed := field.Tag.Get("need") != ""
		if needed {
			required = append(required, key)
		}
		if needed != (row.fallback == "required") {
			r.t.Errorf("%s: required is %v, but the reference says %q", path, needed, row.fallback)
		}
	}
	s := object{"type": "object", "additionalProperties": false, "properties": properties}
	for key, field := range config.KeysOf(typ) {
		if others := strings.Fields(field.Tag.Get("instead")); len(others) > 0 {
			replaced := slices.DeleteFunc(slices.Clone(required), func(key string) bool { return !slices.Contains(others, key) })
			required = slices.DeleteFunc(required, func(key string) bool { return slices.Contains(others, key) })
			s["oneOf"] = []object{{"required": replaced}, {"required": []string{key}}}
		}
	}
	if len(required) > 0 {
		s["required"] = required
	}
	return s
}

func TestSchemaAndReferenceMatchTheStructs(t *testing.T) {
	r := reference{t: t, claimed: map[string]bool{}, rows: map[string]struct{ fallback, meaning string }{}}
	keyRow := regexp.MustCompile("(?m)^\\| `([a-z][^`]*)` \\|([^|]*)\\| (.*) \\|$")
	for _, row := range keyRow.FindAllStringSubmatch(readText(t, referenceFile), -1) {
		r.rows[row[1]] = struct{ fallback, meaning string }{strings.TrimSpace(row[2]), row[3]}
	}
	schema := r.section(reflect.TypeFor[config.Document](), "")
	for path := range r.rows {
		if !r.claimed[path] {
			t.Errorf("the reference has a row for %s, which is not a key", path)
		}
	}
	schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	schema["$comment"] = "Written by: go test ./internal/config -update"
	schema["title"] = "nodgate.yaml"
	schema["$defs"] = object{
		"variable": object{"type": "string", "pattern": `\$\{[A-Za-z_][A-Za-z0-9_]*\}`},
		"duration": object{"anyOf": []object{{"type": "string", "pattern": `^([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+$`}, {"const": 0}}},
		"size":     object{"type": []string{"integer", "string"}, "minimum": 1, "pattern": `^[0-9]+(\.[0-9]+)? *[A-Za-z]*$`},
	}
	want, err := json.Marshal(schema, json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		t.Fatal(err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile(schemaFile, want, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal([]byte(readText(t, schemaFile)), want) {
		t.Error("the schema is out of date; run go test ./internal/config -update")
	}
}

func TestSchemaAndLoaderAgree(t *testing.T) {
	t.Parallel()
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	valid := map[string]bool{
		sample: true,
		edit(t, "approval: {roles: [Approve]}", "approval: none"):  true,
		edit(t, "approval: {roles: [Approve]}", "approval: false"): false,
		edit(t, "approval: {roles: [Approve]}", ""):                false,
		edit(t, "[Approve]", "[]"):                                 false,
		edit(t, "[Approve]", "[Approve], quorum: 11"):              false,
		sample + "    wait: 45":                                    false,
		sample + "colour: red":                                     false,
		sample + "limits: {result_bytes: lots}":                    false,
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readText(t, referenceFile), -1)
	if len(examples) == 0 {
		t.Fatal("the reference has no examples")
	}
	for _, example := range examples {
		valid[example[1]] = true
	}
	for text, want := range valid {
		_, loadErr := config.Parse("nodgate.yaml", []byte(text))
		schemaErr := schema.Validate(fromYAML(t, text))
		if (loadErr == nil) != want || (schemaErr == nil) != want {
			t.Errorf("want valid = %v\nloader: %v\nschema: %v\n%s", want, loadErr, schemaErr, text)
		}
	}
}

func TestReferenceShowsRealErrors(t *testing.T) {
	t.Parallel()
	page := readText(t, referenceFile)
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(page)[1]
	example = strings.NewReplacer("idempotent:", "idempotant:", "shop\n    request: POST", "shops\n    request: POST").Replace(example)
	if got := refuse(t, example).Error(); !strings.Contains(page, "```text\n"+got+"\n```") {
		t.Errorf("the reference does not show:\n%s", got)
	}
}
