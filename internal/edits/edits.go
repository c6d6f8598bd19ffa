// Package edits recognises the arguments of a call that replace text, so that the inbox and the terminal show the same ones as diffs.
package edits

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// LongText is the length past which a string reads better as a block.
const LongText = 200

// IsLong reports whether a string does.
func IsLong(text string) bool { return len(text) > LongText || strings.Contains(text, "\n") }

// An Object is the members of one in JSON.
type Object = map[string]jsontext.Value

// Members is empty for anything but an object.
func Members(value jsontext.Value) (object Object) {
	_ = json.Unmarshal(value, &object)
	return object
}

// Text is empty for anything but a string.
func Text(value jsontext.Value) (text string) {
	_ = json.Unmarshal(value, &text)
	return text
}

// An Edit is the member New, whose text After replaces the text Before of the member Old.
type Edit struct{ Old, New, Before, After string }

func between(olds Object, oldName string, news Object, newName string) (Edit, bool) {
	before, after := olds[oldName], news[newName]
	if before.Kind() != '"' || after.Kind() != '"' {
		return Edit{}, false
	}
	return Edit{oldName, newName, Text(before), Text(after)}, true
}

// OfPreview finds the argument that is a new version of text in the preview:
// a long one of the same name, or else the only body of text on each side.
func OfPreview(arguments, preview Object) (Edit, bool) {
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if e, ok := between(preview, name, arguments, name); ok && (IsLong(e.Before) || IsLong(e.After)) {
			return e, true
		}
	}
	bodies := func(object Object) []string {
		return slices.DeleteFunc([]string{"content", "contents", "text", "body"}, func(name string) bool { return object[name].Kind() != '"' })
	}
	if from, to := bodies(preview), bodies(arguments); len(from) == 1 && len(to) == 1 {
		return between(preview, from[0], arguments, to[0])
	}
	return Edit{}, false
}

// Take removes the edits that bring their own old text, as those of file servers and coding agents do, and returns them.
func Take(object Object) (taken []Edit) {
	for _, names := range [][2]string{{"oldText", "newText"}, {"old_string", "new_string"}, {"oldString", "newString"}} {
		if e, ok := between(object, names[0], object, names[1]); ok {
			taken = append(taken, e)
			delete(object, e.Old)
			delete(object, e.New)
		}
	}
	return taken
}
