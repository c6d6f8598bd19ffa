package arguments

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// The keywords that nodgate knows, by what they hold. Dynamic references are left out:
// checkKeys could not follow them.
var (
	annotations = strings.Fields(`$schema $id $anchor $comment $defs definitions title description default
		examples deprecated readOnly writeOnly contentEncoding contentMediaType`)
	assertions = strings.Fields(`$ref type enum const format multipleOf maximum exclusiveMaximum minimum
		exclusiveMinimum maxLength minLength pattern maxItems minItems uniqueItems maxContains minContains
		maxProperties minProperties required dependentRequired`)
	holdSchemas = strings.Fields(`allOf anyOf oneOf not if then else items prefixItems additionalItems contains
		unevaluatedItems additionalProperties unevaluatedProperties propertyNames`)
	holdNamedSchemas = strings.Fields(`$defs definitions properties patternProperties dependentSchemas dependencies`)
	knownKeywords    = slices.Concat(annotations, assertions, holdSchemas, holdNamedSchemas)
)

// firstDraft is the draft that introduced a keyword. Earlier ones ignore it.
var firstDraft = map[string]int{
	"const": 6, "contains": 6, "propertyNames": 6, "if": 7, "then": 7, "else": 7,
	"dependentRequired": 2019, "dependentSchemas": 2019, "maxContains": 2019, "minContains": 2019,
	"unevaluatedItems": 2019, "unevaluatedProperties": 2019, "prefixItems": 2020,
}

// checkKeywords refuses constraints that would have no effect, in a schema or a list of schemas.
func checkKeywords(compiler *jsonschema.Compiler, node any, at jsontext.Pointer) error {
	list, _ := node.([]any)
	for i, item := range list {
		if err := checkKeywords(compiler, item, at.AppendToken(strconv.Itoa(i))); err != nil {
			return err
		}
	}
	object, ok := node.(map[string]any)
	if !ok {
		return nil
	}
	compiled, err := compiler.Compile(schemaURL + "#" + (&url.URL{Fragment: string(at)}).EscapedFragment())
	if err != nil {
		return compileError(err)
	}
	if slices.Contains(withRelated(inPlace(compiled)), compiled) {
		return fmt.Errorf("%s: refers to itself without end; recurse only under properties or items", schemaSubject(at))
	}
	for _, keyword := range slices.Sorted(maps.Keys(object)) {
		if reason := whyIgnored(keyword, compiled); reason != "" {
			return fmt.Errorf("%s: %s", schemaSubject(at.AppendToken(keyword)), reason)
		}
		if slices.Contains(holdSchemas, keyword) {
			if err := checkKeywords(compiler, object[keyword], at.AppendToken(keyword)); err != nil {
				return err
			}
		}
		if named, ok := object[keyword].(map[string]any); ok && slices.Contains(holdNamedSchemas, keyword) {
			for _, name := range slices.Sorted(maps.Keys(named)) {
				if err := checkKeywords(compiler, named[name], at.AppendToken(keyword).AppendToken(name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func whyIgnored(keyword string, in *jsonschema.Schema) string {
	switch {
	case strings.HasPrefix(keyword, "x-"), slices.Contains(annotations, keyword):
		return ""
	case !slices.Contains(knownKeywords, keyword):
		return "unknown or unsupported keyword; correct its spelling, or start it with x- if it is only a note"
	case in.DraftVersion < firstDraft[keyword]:
		return "the draft in $schema ignores this keyword; remove $schema to use 2020-12"
	case in.DraftVersion < 2019 && in.Ref != nil && keyword != "$ref":
		return "the draft in $schema ignores keywords beside $ref; remove $schema to use 2020-12"
	case keyword == "additionalItems" && in.AdditionalItems == nil:
		return "has no effect here; use prefixItems and items"
	case (keyword == "then" || keyword == "else") && in.If == nil:
		return `has no effect without "if"`
	case (keyword == "minContains" || keyword == "maxContains") && in.Contains == nil:
		return `has no effect without "contains"`
	case keyword == "format" && in.Format == nil:
		return "unknown format; use a standard one such as date-time, email or uuid, or a pattern"
	}
	return ""
}
