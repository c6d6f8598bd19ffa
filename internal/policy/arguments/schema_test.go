package arguments_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/policy/arguments"
)

const draft7 = `"$schema":"http://json-schema.org/draft-07/schema#",`

// compile makes an object's schema from its other keywords.
func compile(t testing.TB, keywords string) *arguments.Schema {
	t.Helper()
	schema, err := arguments.CompileSchema([]byte(`{"type":"object",` + keywords + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestValidate(t *testing.T) {
	t.Parallel()
	const undeclared = `": the tool's schema does not allow`
	// Each call maps to part of its refusal, or to nothing if it is accepted.
	type calls map[string]string
	for _, tt := range []struct {
		name, schema string
		calls        calls
	}{
		{"exact numbers", `"properties":{"n":{"type":"integer","maximum":9007199254740992},"p":{"multipleOf":0.01}}`, calls{
			`{"n":9007199254740992.0,"p":19.99}`: "",
			`{"n":9007199254740993}`:             `argument "/n": must be at most 9007199254740992`,
			`{"n":1.00000000000000000001}`:       "want integer",
			`{"p":0.001}`:                        "must be a multiple of 0.01",
		}},
		{"strings", `"required":["day"],"properties":{"day":{"format":"date"},"id":{"pattern":"^A-"}}`, calls{
			`{"day":"2024-02-29"}`:          "",
			`{"day":"2023-02-29"}`:          "must be a valid date",
			`{"day":"2024-02-29","id":"B"}`: `must match the pattern "^A-"`,
			`{}`:                            "missing property 'day'",
		}},
		{"many problems", `"additionalProperties":false`, calls{`{"a":1,"b":1,"c":1,"d":1,"e":1}`: "; and 2 more"}},
		{"key names", `"additionalProperties":true,"propertyNames":{"maxLength":1}`, calls{`{"a":1}`: "", `{"ab":1}`: `key "ab"`}},
		{"the top level is closed", `"title":"None"`, calls{`{}`: "", `{"a":1}`: `"/a` + undeclared}},
		{"nesting", `"properties":{"free":{"type":"object"},"rows":{"prefixItems":[{"properties":{"h":{}}}],"items":{"properties":{"a":{}}}}}`, calls{
			`{"free":{"x":{"y":1}},"rows":[{"h":1},{"a":1}]}`: "",
			`{"rows":[{"a":1}]}`:                              `"/rows/0/a` + undeclared,
			`{"rows":[{},{"h":1}]}`:                           `"/rows/1/h` + undeclared,
		}},
		{"additionalProperties", `"properties":{"sku":{}},"additionalProperties":{"properties":{"a":{}}}`, calls{
			`{"sku":1,"x":{"a":1}}`:  "",
			`{"x":{"b":1}}`:          `"/x/b` + undeclared,
			`{"SKU":1}`:              `differs from "sku" only by case`,
			`{"sku":1,"ſ\u212au":2}`: `differs from "sku" only by case`,
		}},
		{"patternProperties", `"properties":{"x-id":{}},"patternProperties":{"^x-":{}}`, calls{
			`{"x-a":1}`: "", `{"y":1}`: undeclared, `{"x-ID":1}`: "only by case",
		}},
		{"unevaluatedProperties", `"allOf":[{"properties":{"a":{}}}],"unevaluatedProperties":{"properties":{"b":{}}}`, calls{
			`{"a":{"z":1},"x":{"b":1}}`: "", `{"x":{"z":1}}`: `"/x/z` + undeclared, `{"A":1}`: "only by case",
		}},
		{"both cases declared", `"properties":{"id":{},"ID":{}}`, calls{`{"id":1,"ID":2}`: "", `{"Id":1}`: "only by case"}},
		{"recursive $ref", `"properties":{"next":{"$ref":"#"}}`, calls{
			`{"next":{"next":{}}}`: "", `{"next":{"next":{"x":1}}}`: `"/next/next/x` + undeclared,
		}},
		{"allOf unites", `"$defs":{"base":{"properties":{"o":{"properties":{"a":{}}}}}},
			"allOf":[{"$ref":"#/$defs/base"},{"properties":{"b":{},"o":{"properties":{"b":{}}}}}]`, calls{
			`{"b":1,"o":{"a":1,"b":1}}`: "", `{"o":{"c":1}}`: `"/o/c` + undeclared,
		}},
		{"only a matching anyOf branch declares", `"anyOf":[{"properties":{"a":{"maximum":5}}},{"properties":{"b":{}}}]`, calls{
			`{"a":5,"b":1}`: "", `{"a":6,"b":1}`: `"/a` + undeclared,
		}},
		{"oneOf", `"oneOf":[{"required":["iban"],"properties":{"iban":{}}},{"required":["card"],"properties":{"card":{},"cvc":{}}}]`, calls{
			`{"card":1,"cvc":1}`:  "",
			`{"iban":1,"cvc":1}`:  `"/cvc` + undeclared,
			`{"iban":1,"card":1}`: "more than one form",
			`{}`:                  "missing property 'iban', or arguments: missing property 'card'",
		}},
		{"a free-form alternative", `"properties":{"o":{"anyOf":[{"properties":{"a":{}}},{"type":"object"}]}}`, calls{
			`{"o":{"z":1}}`: "", `{"o":{"A":1}}`: "only by case",
		}},
		{"a nullable object", `"properties":{"o":{"anyOf":[{"type":"object","properties":{"a":{}}},{"type":"null"}]}}`, calls{
			`{"o":null}`: "", `{"o":{"z":1}}`: undeclared,
		}},
		{"conditions", `"properties":{"k":{}},"if":{"required":["k"]},"then":{"properties":{"a":{}}},"else":{"properties":{"b":{}}},
			"dependentSchemas":{"a":{"properties":{"c":{}}}}`, calls{
			`{"k":1,"a":1,"c":1}`: "", `{"b":1}`: "", `{"a":1}`: undeclared, `{"k":1,"c":1}`: undeclared,
		}},
		{"a forbidden key", `"additionalProperties":true,"not":{"required":["admin"]}`, calls{
			`{"a":1}`: "", `{"admin":1}`: "forbids", `{"Admin":1}`: "only by case",
		}},
		{"draft 7", draft7 + `"definitions":{"r":{"properties":{"a":{}}}},"properties":{"a b/%é":{"items":{"$ref":"#/definitions/r"}},
			"t":{"items":[{}],"additionalItems":{"$ref":"#/definitions/r"}}},"dependencies":{"t":{"properties":{"u":{}}}}`, calls{
			`{"t":[{"z":1},{"a":1}],"u":1}`: "", `{"a b/%é":[{"z":1}]}`: undeclared, `{"t":[1,{"z":1}]}`: undeclared,
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			schema := compile(t, tt.schema)
			for call, want := range tt.calls {
				switch err := schema.Validate(canonical(t, call)); {
				case (err == nil) != (want == ""):
					t.Errorf("%s: got %v, want %q", call, err, want)
				case err != nil:
					wantRefusal(t, err, false, want)
				}
			}
		})
	}
}

func TestRecursiveAlternativesCannotTakeExponentialTime(t *testing.T) {
	t.Parallel()
	schema := compile(t, `"oneOf":[
		{"properties":{"op":{"const":"and"},"of":{"$ref":"#"}}},
		{"properties":{"op":{"const":"or"},"of":{"$ref":"#"}}}]`)
	nested := func(levels int) []byte {
		return canonical(t, strings.Repeat(`{"op":"and","of":`, levels)+`{"op":"or"}`+strings.Repeat("}", levels))
	}
	if err := schema.Validate(nested(8)); err != nil {
		t.Error(err)
	}
	wantRefusal(t, schema.Validate(nested(31)), true, "use fewer levels")
	if err := compile(t, `"properties":{"op":{},"of":{"$ref":"#"}}`).Validate(nested(31)); err != nil {
		t.Errorf("plain recursion: %v", err)
	}
}

func TestBadSchemasAreRefused(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	object := func(keywords string) string { return `{"type":"object",` + keywords + `}` }
	property := func(schema string) string { return object(`"properties":{"n":` + schema + `}`) }
	for schema, want := range map[string]string{
		``:                        "not valid JSON",
		`true`:                    "type: object",
		`{"type":"array"}`:        "type: object",
		object(`"type":"object"`): "duplicate",
		property(`{"maxium":5}`):  `"/properties/n/maxium": unknown`,
		property(`{"anyOf":[{"items":{"a":1}}]}`):  `"/properties/n/anyOf/0/items/a": unknown`,
		property(`{"$dynamicRef":"#"}`):            "unsupported",
		property(`{"type":"strng"}`):               `"/properties/n/type"`,
		property(`{"maximum":"5"}`):                "want number",
		property(`{"pattern":"("}`):                "/properties/n/pattern",
		property(`{"format":"datetime"}`):          "unknown format",
		object(`"allOf":[{"$ref":"#"}]`):           "without end",
		property(`{"then":{}}`):                    `without "if"`,
		property(`{"additionalItems":false}`):      "no effect",
		property(`{"$ref":"#/$defs/none"}`):        "#/$defs/none",
		property(`{"$ref":"other.json"}`):          `"other.json", but files and URLs are never loaded`,
		object(draft7 + `"prefixItems":[{}]`):      "ignores this keyword",
		object(draft7 + `"$ref":"#/x-a","x-a":{}`): "beside $ref",

		property(`{"$ref":` + strconv.Quote("file://"+filepath.ToSlash(file)) + `}`): "never loaded",
	} {
		_, err := arguments.CompileSchema([]byte(schema))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", schema, err, want)
		}
	}
}

func TestAdvertisedSchema(t *testing.T) {
	t.Parallel()
	for keywords, added := range map[string]string{
		`"x-note":{"any":1},"properties":{"b":{"default":{"any":1}},"a":{}}`: `,"additionalProperties":false`,
		`"additionalProperties":true`:                                        "",
		`"required":["a"]`:                                                   "",
		`"allOf":[{"properties":{"a":{}}}]`:                                  "",
	} {
		if got, want := string(compile(t, keywords).JSON()), `{"type":"object",`+keywords+added+`}`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTopLevelProperties(t *testing.T) {
	t.Parallel()
	schema := compile(t, `"$defs":{"ids":{"type":"array"}},"required":["ref"],
		"properties":{"ref":{"$ref":"#/$defs/ids"},"enum":{"enum":["a",{}]},"any":{},"n":{"type":["number","array"]},
			"nullable":{"anyOf":[{"type":"object"},{"const":null}]},"flat":{"enum":["a",1,null]}},
		"allOf":[{"required":["n"],"properties":{"n":{"type":"integer"}}}],
		"oneOf":[{"required":["enum","any"]},{"required":["enum"]}]`)
	for _, tt := range []struct {
		name            string
		required, nests bool
	}{
		{"ref", true, true},
		{"n", true, false},
		{"enum", true, true},
		{"nullable", false, true},
		{"flat", false, false},
		{"any", false, false},
		{"undeclared", false, false},
	} {
		if required, nests := schema.Required(tt.name), schema.Nests(tt.name); required != tt.required || nests != tt.nests {
			t.Errorf("%s: got %t %t, want %t %t", tt.name, required, nests, tt.required, tt.nests)
		}
	}
}

func BenchmarkValidate(b *testing.B) {
	schema := compile(b, `"properties":{"invoice_id":{"pattern":"^INV-"},"beneficiary":{"maxLength":70},"currency":{"enum":["EUR"]},
		"amount_cents":{"type":"integer","minimum":1},"lines":{"items":{"properties":{"sku":{"type":"string"},"price":{"type":"number"}}}}}`)
	call := canonical(b, payment)
	b.ReportAllocs()
	for b.Loop() {
		if err := schema.Validate(call); err != nil {
			b.Fatal(err)
		}
	}
}
