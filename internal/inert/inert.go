// Package inert makes untrusted text safe to put in front of a person: nothing
// in the result can drive a terminal, hide itself or reorder its neighbours.
// It does not escape markup, which is the job of whatever writes HTML or Slack's.
package inert

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/go-json-experiment/json/jsontext"
)

// Text returns s as one line, with control, invisible and direction-changing
// characters as \uXXXX escapes.
func Text(s string) string {
	var text strings.Builder
	text.Grow(len(s))
	for _, r := range s {
		if visible(r) {
			text.WriteRune(r)
			continue
		}
		// Surrogate pairs keep the escape valid inside a JSON string.
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return text.String()
}

// Lines is [Text] for each line of s.
func Lines(s string) string {
	lines := strings.Split(strings.ReplaceAll(s, "\r\n", "\n"), "\n")
	for i, line := range lines {
		lines[i] = Text(line)
	}
	return strings.Join(lines, "\n")
}

// JSON returns v indented, as JSON with the same value. What is not JSON is treated as [Text].
func JSON(v jsontext.Value) string {
	indented := v.Clone()
	if err := indented.Indent(jsontext.WithIndent("  ")); err != nil {
		return Text(string(v))
	}
	return Lines(string(indented))
}

// JSONLine is [JSON] on one line.
func JSONLine(v jsontext.Value) string {
	compact := v.Clone()
	if err := compact.Compact(); err != nil {
		return Text(string(v))
	}
	return Text(string(compact))
}

// visible reports whether r leaves a mark, or is the plain space. Some
// characters count as printable in Unicode, and draw nothing.
func visible(r rune) bool {
	const brailleBlank, nullNotehead = 0x2800, 0x1d159
	if r <= unicode.MaxASCII {
		return unicode.IsPrint(r)
	}
	return unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) &&
		r != brailleBlank && r != nullNotehead
}
