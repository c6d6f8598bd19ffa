package arguments

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const maxProblems = 3

// explain turns the library's tree of errors into one line, the same for the same input.
func explain(err error, subject func(jsontext.Pointer) string) string {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return clip(err.Error(), maxDetailBytes)
	}
	found := problems(failure, subject)
	slices.Sort(found)
	found = slices.Compact(found)
	if len(found) > maxProblems {
		found = append(found[:maxProblems], fmt.Sprintf("and %d more", len(found)-maxProblems))
	}
	return strings.Join(found, "; ")
}

func problems(failure *jsonschema.ValidationError, subject func(jsontext.Pointer) string) []string {
	at := pointer(failure.InstanceLocation)
	var found []string
	switch k := failure.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.Reference, *kind.AllOf:
		for _, cause := range failure.Causes {
			found = append(found, problems(cause, subject)...)
		}
	case *kind.AnyOf, *kind.OneOf:
		if len(failure.Causes) == 0 {
			return []string{subject(at) + ": matches more than one form under oneOf"}
		}
		for _, cause := range failure.Causes {
			found = append(found, slices.Min(problems(cause, subject)))
		}
		return []string{subject(at) + ": matches no allowed form (" + clip(strings.Join(found, ", or "), 2*maxDetailBytes) + ")"}
	case *kind.AdditionalProperties:
		for _, key := range k.Properties {
			found = append(found, subject(at.AppendToken(key))+": "+undeclaredKey)
		}
	case *kind.PropertyNames:
		// The library reuses the memory behind this error's location, so only the key can be trusted.
		return []string{fmt.Sprintf("%s: the key %q is not an allowed name", subject(""), clip(k.Property, maxPointerBytes))}
	}
	if len(found) > 0 {
		return found
	}
	return []string{subject(at) + ": " + clip(requirement(failure.ErrorKind), maxDetailBytes)}
}

var english = message.NewPrinter(language.English)

// requirement rewords the library's messages where they would round a number or repeat the caller's text.
func requirement(failed jsonschema.ErrorKind) string {
	switch k := failed.(type) {
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be above " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be below " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.Pattern:
		return fmt.Sprintf("must match the pattern %q", k.Want)
	case *kind.Format:
		return "must be a valid " + k.Want
	case *kind.FalseSchema:
		return undeclaredKey
	case *kind.Not:
		return `matches a form that the schema forbids with "not"`
	}
	return failed.LocalizedString(english)
}

func decimal(n *big.Rat) string {
	places, _ := n.FloatPrec()
	return n.FloatString(places)
}
