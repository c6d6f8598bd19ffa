package config

import (
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Text writes a section as YAML, always in the same way, with its defaults and without its secrets.
func Text[Section any](section Section) string {
	text, err := yaml.Marshal(plain(reflect.ValueOf(section), endpoint.Secret.String))
	if err != nil {
		panic("config: a section that loaded cannot be written: " + err.Error())
	}
	return string(text)
}

// plain returns a value as maps, lists and scalars, without the keys that are unset.
func plain(v reflect.Value, secret func(endpoint.Secret) string) any {
	switch value := v.Interface().(type) {
	case jsontext.Value:
		return string(value)
	case endpoint.Secret:
		return secret(value)
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return plain(v.Elem(), secret)
	case reflect.Map:
		entries := map[string]any{}
		for key, value := range v.Seq2() {
			entries[key.String()] = plain(value, secret)
		}
		return entries
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = plain(v.Index(i), secret)
		}
		return items
	case reflect.Struct:
		set := map[string]any{}
		for key, field := range keysOf(v.Type()) {
			if value := v.FieldByIndex(field.Index); !value.IsZero() || field.Tag.Get("default") != "" && value.Kind() != reflect.Pointer {
				set[key] = plain(value, secret)
			}
		}
		return set
	default:
		return v.Interface()
	}
}
