package openapi

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

type object = map[string]any

// These extensions carry what the library would fail on, or lose.
const (
	// unreadKey stands in for a reference that is not followed, and says why.
	unreadKey = "x-nodgate-unread"
	// listFormatKey is a Swagger parameter's collectionFormat.
	listFormatKey = "x-nodgate-list-format"
)

var (
	unusedKeys = strings.Fields("example examples callbacks links webhooks x-webhooks externalDocs xml discriminator")
	dataKeys   = strings.Fields("enum default const security")
	textKeys   = strings.Fields("swagger openapi version title summary description operationId name pattern")
	// Under these, keys are names that the author chose.
	namingKeys = strings.Fields(`properties patternProperties definitions $defs schemas parameters responses requestBodies
		headers securitySchemes securityDefinitions variables encoding scopes`)
)

// A tidier prepares one file for the library, so that a flaw in one operation does not cost all the others.
type tidier struct {
	top     object
	dir     string
	beside  *os.Root
	swagger bool
}

func (t tidier) tidyFile() {
	// In a file of bare definitions, the keys at the top may be names too.
	if t.top["swagger"] == nil && t.top["openapi"] == nil && t.top["$ref"] == nil && t.top["properties"] == nil {
		t.tidyNamed(t.top)
		return
	}
	t.tidy(t.top)
}

func (t tidier) tidy(value any) {
	items, _ := value.([]any)
	for _, item := range items {
		t.tidy(item)
	}
	members, _ := value.(object)
	if ref, ok := members["$ref"].(string); ok {
		if why := t.unreadable(ref); why != "" {
			clear(members)
			members[unreadKey] = fmt.Sprintf("refers to %.200s, which %s", ref, why)
			return
		}
	}
	if t.swagger && members["in"] != nil && members["type"] == "array" {
		members[listFormatKey] = "csv"
		if format := members["collectionFormat"]; format != nil {
			members[listFormatKey] = format
		}
	}
	maps.DeleteFunc(members, func(key string, member any) bool { return member == nil || slices.Contains(unusedKeys, key) })
	hoistRequired(members)
	wrapAnswers(members)
	for key, member := range members {
		named, isObject := member.(object)
		switch {
		case slices.Contains(dataKeys, key):
		case isObject && slices.Contains(namingKeys, key):
			t.tidyNamed(named)
		case !isObject && slices.Contains(textKeys, key):
			members[key] = fmt.Sprint(member)
		default:
			t.tidy(member)
		}
	}
}

func (t tidier) tidyNamed(named object) {
	for name, member := range named {
		if member == nil {
			named[name] = object{}
		}
		t.tidy(member)
	}
}

// hoistRequired moves the "required: true" that many authors put on a property to its object.
func hoistRequired(schema object) {
	properties, _ := schema["properties"].(object)
	for name, property := range properties {
		keywords, _ := property.(object)
		if required, ok := keywords["required"].(bool); ok {
			delete(keywords, "required")
			if names, _ := schema["required"].([]any); required {
				schema["required"] = append(names, name)
			}
		}
	}
}

// wrapAnswers makes a response of a reference that stands for one and leads to a schema, as some of Gitea's do.
func wrapAnswers(operation object) {
	responses, _ := operation["responses"].(object)
	for status, response := range responses {
		members, _ := response.(object)
		if ref, _ := members["$ref"].(string); strings.HasPrefix(ref, "#/definitions/") {
			responses[status] = object{"schema": members}
		} else if strings.HasPrefix(ref, "#/components/schemas/") {
			responses[status] = object{"content": object{"application/json": object{"schema": members}}}
		}
	}
}

// unreadable says why a reference cannot be followed, if it cannot.
func (t tidier) unreadable(ref string) string {
	at, err := url.Parse(ref)
	switch {
	case err != nil:
		return "is not a reference"
	case at.Scheme != "" || at.Host != "":
		return "is never fetched; save it beside the description, and refer to that file"
	case at.Path != "":
		if _, err := t.beside.Stat(path.Join(t.dir, at.Path)); err != nil || path.IsAbs(at.Path) {
			return "is not a file in the description's directory or below"
		}
		return ""
	}
	var value any = t.top
	for token := range jsontext.Pointer(at.Fragment).Tokens() {
		items, _ := value.([]any)
		members, _ := value.(object)
		value = members[token]
		if i, err := strconv.Atoi(token); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		}
	}
	if value == nil {
		return "is not in the description"
	}
	return ""
}

// unread returns the error of something that stands in for a reference.
func unread(extensions object) error {
	if why, ok := extensions[unreadKey]; ok {
		return fmt.Errorf("%s", why)
	}
	return nil
}
