package schemas_test

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
)

func TestConfigurationReferenceMatchesTheCode(t *testing.T) {
	r := readDescriptions(t)
	for _, file := range []struct {
		name, title string
		of          reflect.Type
	}{
		{"config", "nodgate.yaml", reflect.TypeFor[config.Document]()},
		{"test", "nodgate.test.yaml", reflect.TypeFor[config.Cases]()},
	} {
		schema := r.mapping(file.of, file.name)
		schema["$schema"], schema["$comment"], schema["title"] = dialect, "Written by: "+updateCommand, file.title
		schema["$defs"] = object{
			"variable": object{"type": "string", "pattern": `\$\{[A-Za-z_][A-Za-z0-9_]*\}`},
			"duration": object{"anyOf": []object{{"type": "string", "pattern": `^([0-9]*\.?[0-9]+(ns|us|ms|s|m|h))+$`}, {"const": 0}}},
			"size":     object{"type": []string{"integer", "string"}, "minimum": 1, "pattern": `^[0-9]+(\.[0-9]+)? *[A-Za-z]*$`},
		}
		r.describe()
		text, err := json.Marshal(schema, json.Deterministic(true), jsontext.WithIndent("  "))
		if err != nil {
			t.Fatal(err)
		}
		keepCurrent(t, file.name+".schema.json", string(text)+"\n")
	}
	keepCurrent(t, "../docs/configuration.md", r.page())
}

type object = map[string]any

// A section is one of descriptions.yaml, which explains its fields.
type section struct {
	Heading, File, Under, About, Text string
	Keys                              yaml.Node
}

// path returns the whole path of one of the section's keys, beginning with the file's name.
func (s section) path(key string) string {
	return strings.Join(slices.DeleteFunc([]string{cmp.Or(s.File, "config"), s.Under, key}, func(part string) bool { return part == "" }), ".")
}

// own returns the path of the key that About describes.
func (s section) own() string {
	return strings.TrimSuffix(strings.TrimSuffix(s.path(""), "[]"), ".NAME")
}

// A description has a Default only where that is not a value which a tag can state.
type description struct{ path, Means, Default string }

// A key is a struct's field at one of the paths that lead to it.
type key struct {
	owner  reflect.Type
	field  reflect.StructField
	schema object
	// kind and fallback are for the page.
	kind, fallback string
}

type reference struct {
	t            *testing.T
	sections     []section
	descriptions []description
	keys         map[string]*key
}

func readDescriptions(t *testing.T) *reference {
	r := &reference{t: t, keys: map[string]*key{}}
	text, err := os.ReadFile("descriptions.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &r.sections)
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range r.sections {
		if s.About != "" {
			r.descriptions = append(r.descriptions, description{path: s.own(), Means: s.About})
		}
		for pair := range slices.Chunk(s.Keys.Content, 2) {
			d := description{path: s.path(pair[0].Value), Means: pair[1].Value}
			if pair[1].Kind == yaml.MappingNode {
				if err := pair[1].Decode(&d); err != nil {
					t.Fatal(err)
				}
			}
			r.descriptions = append(r.descriptions, d)
		}
	}
	return r
}

// value returns the schema of a value, and what the page calls its type. It follows the decoder in internal/config.
func (r *reference) value(typ reflect.Type, tag reflect.StructTag, path string) (schema object, kind string) {
	orVariable := func(s object) object { return object{"anyOf": []object{s, {"$ref": "#/$defs/variable"}}} }
	switch {
	case typ.Kind() == reflect.Pointer:
		schema, kind = r.value(typ.Elem(), tag, path)
		if word := tag.Get("nil"); word != "" {
			return object{"anyOf": []object{schema, {"const": word}}}, kind + " or `" + word + "`"
		}
		return schema, kind
	case typ == reflect.TypeFor[jsontext.Value]():
		return object{"type": "object"}, "JSON object"
	case typ == reflect.TypeFor[time.Duration]():
		return orVariable(object{"$ref": "#/$defs/duration"}), "duration"
	case typ == reflect.TypeFor[config.Size]():
		return orVariable(object{"$ref": "#/$defs/size"}), "size"
	case typ == reflect.TypeFor[endpoint.Secret]():
		return object{"type": "string"}, "secret"
	case typ.Kind() == reflect.Struct:
		return r.mapping(typ, path), "section"
	case typ.Kind() == reflect.Map:
		schema, kind = r.value(typ.Elem(), "", path+".NAME")
		return object{"type": "object", "additionalProperties": schema}, kind + " by name"
	case typ.Kind() == reflect.Slice:
		item, kind := r.value(typ.Elem(), tag, path+"[]")
		schema = object{"type": "array", "items": item}
		if empty := tag.Get("empty"); empty == "no" || tag.Get("need") != "" && empty != "yes" {
			schema["minItems"] = 1
		}
		if tag.Get("single") == "yes" {
			return object{"anyOf": []object{schema, item}}, kind + " or list"
		}
		if tag.Get("oneof") != "" {
			return schema, "list of " + kind
		}
		return schema, "list"
	case typ.Kind() == reflect.Int:
		schema = object{"type": "integer", "minimum": 1}
		if tag.Get("zero") == "yes" {
			schema["minimum"] = 0
		}
		if limit := tag.Get("max"); limit != "" {
			schema["maximum"] = r.parse(limit)
		}
		return orVariable(schema), "number"
	case typ.Kind() == reflect.Bool:
		return orVariable(object{"type": "boolean"}), "boolean"
	case tag.Get("oneof") != "":
		words := strings.Fields(tag.Get("oneof"))
		return orVariable(object{"enum": words}), "`" + strings.Join(words, "`, `") + "`"
	case tag.Get("as") == "path":
		return object{"type": "string"}, "path"
	default:
		return object{"type": "string"}, "text"
	}
}

func (r *reference) mapping(typ reflect.Type, path string) object {
	properties, instead := object{}, map[string][]string{}
	var required []string
	for _, field := range reflect.VisibleFields(typ) {
		if !field.IsExported() || field.Anonymous {
			continue
		}
		name, k := field.Tag.Get("yaml"), &key{owner: typ, field: field}
		if embedded := field.Index[:len(field.Index)-1]; len(embedded) > 0 {
			k.owner = typ.FieldByIndex(embedded).Type
		}
		k.schema, k.kind = r.value(field.Type, field.Tag, path+"."+name)
		r.keys[path+"."+name], properties[name] = k, k.schema
		if field.Tag.Get("need") != "" {
			required = append(required, name)
		}
		if others := field.Tag.Get("instead"); others != "" {
			instead[name] = strings.Fields(others)
		}
	}
	schema := object{"type": "object", "additionalProperties": false, "properties": properties}
	for name, others := range instead { // No struct has two.
		replaced := slices.DeleteFunc(slices.Clone(required), func(key string) bool { return !slices.Contains(others, key) })
		required = slices.DeleteFunc(required, func(key string) bool { return slices.Contains(others, key) })
		schema["oneOf"] = []object{{"required": replaced}, {"required": []string{name}}}
	}
	if len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func (r *reference) parse(text string) (value any) {
	if err := yaml.Unmarshal([]byte(text), &value); err != nil {
		r.t.Fatal(err)
	}
	return value
}

// describe completes the schema of each key.
func (r *reference) describe() {
	for path, k := range r.keys {
		d, tag := r.description(path), k.field.Tag
		k.schema["description"] = k.meaning(d)
		switch {
		case d.Default != "":
			k.fallback, k.schema["description"] = d.Default, k.meaning(d)+" By default: "+d.Default+"."
		case tag.Get("need") != "":
			k.fallback = "required"
		case tag.Get("default") != "":
			k.fallback, k.schema["default"] = "`"+tag.Get("default")+"`", r.parse(tag.Get("default"))
		case k.field.Type.Kind() == reflect.Bool:
			k.fallback = "`false`"
		}
	}
}

// description returns that of the path or, if it has none, the last one of the same field.
func (r *reference) description(path string) (found description) {
	k := r.keys[path]
	for _, d := range r.descriptions {
		if d.path == path {
			return d
		}
		if other := r.keys[d.path]; other != nil && other.owner == k.owner && other.field.Name == k.field.Name {
			found = d
		}
	}
	if found.Means == "" {
		r.t.Fatalf("descriptions.yaml does not describe %s", path)
	}
	return found
}

// meaning adds what the tags say to a description.
func (k *key) meaning(d description) string {
	text := d.Means
	switch limit, zero := k.field.Tag.Get("max"), k.field.Tag.Get("zero") == "yes"; {
	case limit != "" && zero:
		text += " From 0 to " + limit + "."
	case limit != "":
		text += " At most " + limit + "."
	case zero:
		text += " It can be 0."
	}
	if k.field.Tag.Get("reload") != "" {
		text += " A reload applies it."
	}
	return text
}

func (r *reference) page() string {
	described := func(path string) (*key, string) {
		k := r.keys[path]
		if k == nil {
			r.t.Fatalf("descriptions.yaml describes %s, which is not a key", path)
		}
		return k, k.meaning(r.description(path))
	}
	blocks := []string{generatedFrom("schemas/descriptions.yaml and the structs of internal/config")}
	for _, s := range r.sections {
		blocks = append(blocks, s.Heading)
		if s.About != "" {
			_, meaning := described(s.own())
			blocks = append(blocks, meaning)
		}
		if s.Text != "" {
			blocks = append(blocks, strings.TrimSpace(s.Text))
		}
		if len(s.Keys.Content) == 0 {
			continue
		}
		rows := [][]string{{"Key", "Type", "Default", "Meaning"}}
		if s.Under != "" {
			rows[0][0] = fmt.Sprintf("Key under `%s`", s.Under)
		}
		for pair := range slices.Chunk(s.Keys.Content, 2) {
			k, meaning := described(s.path(pair[0].Value))
			rows = append(rows, []string{"`" + pair[0].Value + "`", k.kind, k.fallback, meaning})
		}
		blocks = append(blocks, table(rows))
	}
	return strings.Join(blocks, "\n\n") + "\n"
}
