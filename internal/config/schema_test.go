package config_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/config"
)

const (
	schemaFile    = "../../schemas/config.schema.json"
	referenceFile = "../../docs/configuration.md"
)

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
