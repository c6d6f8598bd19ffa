package config

import (
	"crypto/sha256"
	"fmt"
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

// Fingerprint changes with any setting, whether a reload or a restart applies it, and not with comments or layout.
func (c *Config) Fingerprint() string {
	// fmt sorts the keys of maps.
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", asWritten(reflect.ValueOf(*c))))
	return fmt.Sprintf("%x", sum[:8])
}

// NeedRestart returns the keys that differ and that a reload does not apply.
func NeedRestart(running, next *Config) (keys []string) {
	old, changed := reflect.ValueOf(*running), reflect.ValueOf(*next)
	for field := range old.Type().Fields() {
		if field.IsExported() && field.Tag.Get("reload") == "" && !reflect.DeepEqual(asWritten(old.FieldByIndex(field.Index)), asWritten(changed.FieldByIndex(field.Index))) {
			keys = append(keys, field.Tag.Get("yaml"))
		}
	}
	if running.Limits.RequestBytes != next.Limits.RequestBytes {
		keys = append(keys, "limits.request_bytes")
	}
	return keys
}

// asWritten leaves out where in the file a secret stands, which a new comment changes.
func asWritten(v reflect.Value) any { return plain(v, endpoint.Secret.Template) }
