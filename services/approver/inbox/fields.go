package inbox

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// A value is long from longText bytes on, or with a line break. It is folded past openBytes or openLines.
	longText, openBytes, openLines = 200, 1200, 12
	// A diff is what there is to read, so more of it stays open.
	openDiffBytes, openDiffLines = 6000, 60
	// A value with more than openFields is folded. Past maxMembers or maxDepth, it is shown as JSON.
	openFields, maxMembers, maxDepth = 20, 200, 5
)

// A field is one value of a call, laid out for reading. It has Text, a Diff or Inner fields.
type field struct {
	Name string
	Text string
	// Quoted is set for a string, so that "100" and 100 do not look alike.
	Quoted bool
	Diff   []diffLine
	Inner  []field
	// Size is set for a long value, and Folded for one that is opened by a press. Marked is set if it has characters that could deceive.
	Size           string
	Folded, Marked bool
}

// A diffLine is of the Kind "at", "same", "removed" or "added". Note tells of an ending that cannot be seen.
type diffLine struct{ Kind, Text, Note string }

type object = map[string]jsontext.Value

// members is empty for anything but an object.
func members(value jsontext.Value) (all object) {
	_ = json.Unmarshal(value, &all)
	return all
}

// unquote is empty for anything but a string.
func unquote(value jsontext.Value) (s string) {
	_ = json.Unmarshal(value, &s)
	return s
}

func isLong(s string) bool { return len(s) > longText || strings.Contains(s, "\n") }

// fields lays out any JSON.
func fields(value jsontext.Value) []field {
	if value.Kind() == '{' {
		return shortFirst(objectFields("", members(value), 0))
	}
	return shortFirst(valueFields("", value, 0))
}

// verbatim lays out text that is not JSON.
func verbatim(s string) []field { return []field{leaf("", s, true)} }

// arguments lays out a call's, with one that replaces text of the preview as a diff against that.
func arguments(in *intent.Intent) []field {
	given, preview := members(in.Arguments), members(in.Preview)
	var edits []field
	if name, old, ok := replacement(given, preview); ok {
		edits = append(edits, diff(label("", name), "against the preview’s "+old, unquote(preview[old]), unquote(given[name])))
		delete(given, name)
	}
	return shortFirst(append(objectFields("", given, 0), edits...))
}

// replacement finds a long string with the same name on both sides, or else the one body of text that each has.
func replacement(given, preview object) (name, old string, ok bool) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name].Kind() == '"' && preview[name].Kind() == '"' && (isLong(unquote(given[name])) || isLong(unquote(preview[name]))) {
			return name, name, true
		}
	}
	body := func(o object) (string, bool) {
		found := slices.DeleteFunc([]string{"content", "contents", "text", "body"}, func(name string) bool { return o[name].Kind() != '"' })
		return strings.Join(found, ""), len(found) == 1
	}
	name, hasNew := body(given)
	old, hasOld := body(preview)
	return name, old, hasNew && hasOld
}

// changes lays out how one set of arguments differs from another.
func changes(was, is jsontext.Value) (all []field) {
	request := intent.Request{Call: intent.Call{Arguments: is}, Amends: &intent.Amendment{Was: was}}
	for _, c := range request.Changes() {
		if from, to := unquote(c.From), unquote(c.To); c.From.Kind() == '"' && c.To.Kind() == '"' && (isLong(from) || isLong(to)) {
			all = append(all, diff(label("", c.Name), "", from, to))
			continue
		}
		f := field{Name: label("", c.Name)}
		if c.From != nil {
			f.Diff = append(f.Diff, diffLine{Kind: "removed", Text: exact(c.From)})
		}
		if c.To != nil {
			f.Diff = append(f.Diff, diffLine{Kind: "added", Text: exact(c.To)})
		}
		all = append(all, f)
	}
	return shortFirst(all)
}

// shortFirst keeps a long value from pushing a short one out of sight.
func shortFirst(all []field) []field {
	slices.SortStableFunc(all, func(a, b field) int { return cmp.Compare(min(len(a.Size), 1), min(len(b.Size), 1)) })
	return all
}

// label quotes a name that could pass for a path, or for another name.
func label(path, name string) string {
	if name == "" || strings.ContainsAny(name, `.["`) || strings.ContainsFunc(name, unicode.IsSpace) {
		name = strconv.Quote(name)
	}
	if path == "" {
		return name
	}
	return path + "." + name
}

// editPairs are the names under which file tools give the text to find, and its replacement.
var editPairs = [][2]string{{"oldText", "newText"}, {"old_string", "new_string"}, {"oldString", "newString"}}

func objectFields(path string, o object, depth int) (all []field) {
	for _, pair := range editPairs {
		if old, fresh := o[pair[0]], o[pair[1]]; old.Kind() == '"' && fresh.Kind() == '"' && !bytes.Equal(old, fresh) {
			all = append(all, diff(label(path, pair[1]), "against "+pair[0], unquote(old), unquote(fresh)))
			delete(o, pair[0])
			delete(o, pair[1])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o)) {
		all = append(all, valueFields(label(path, name), o[name], depth+1)...)
	}
	return all
}

func valueFields(path string, value jsontext.Value, depth int) []field {
	var inner []field
	var items []jsontext.Value
	switch kind := value.Kind(); {
	case kind == '"':
		return []field{leaf(path, unquote(value), true)}
	case depth > maxDepth:
	case kind == '{':
		if o := members(value); len(o) <= maxMembers {
			inner = objectFields(path, o, depth)
		}
	case kind == '[' && (len(value) > longText || bytes.ContainsAny(value, `{\`) || hides(value)):
		if json.Unmarshal(value, &items) == nil && len(items) <= maxMembers {
			for i, item := range items {
				inner = append(inner, valueFields(fmt.Sprintf("%s[%d]", path, i), item, depth+1)...)
			}
		}
	}
	switch {
	case len(inner) > openFields:
		return []field{{Name: path, Inner: shortFirst(inner), Size: count(len(inner), "value") + ", " + size(len(value)), Folded: true, Marked: hides(value)}}
	case len(inner) > 0:
		return inner
	}
	shown := inert.JSONLine(value)
	if len(value) > longText && depth <= maxDepth {
		shown = exact(value)
	}
	return []field{leaf(path, shown, false)}
}

func leaf(name, s string, quoted bool) field {
	f := field{Name: name, Text: s, Quoted: quoted}
	if n := strings.Count(strings.TrimSuffix(s, "\n"), "\n") + 1; isLong(s) {
		f.Size, f.Folded, f.Marked = count(n, "line")+", "+size(len(s)), n > openLines || len(s) > openBytes, inert.Deceives(s)
	}
	return f
}

func diff(name, against, before, after string) field {
	const context = 3
	unified, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), context)
	if err != nil || len(unified.Hunks) == 0 {
		f := leaf(name, after, true)
		if before == after {
			f.Size = strings.TrimSpace("No change " + against)
		}
		return f
	}
	f, kinds := field{Name: name}, map[udiff.OpKind]string{udiff.Equal: "same", udiff.Delete: "removed", udiff.Insert: "added"}
	tally, shown := map[udiff.OpKind]int{}, 0
	// An ending is pointed out only if it is part of the change.
	returns := strings.Contains(before, "\r\n") != strings.Contains(after, "\r\n")
	lastBreak := strings.HasSuffix(before, "\n") != strings.HasSuffix(after, "\n")
	for _, hunk := range unified.Hunks {
		if hunk.FromLine > 1 {
			f.Diff = append(f.Diff, diffLine{Kind: "at", Text: "Line " + number(hunk.FromLine)})
		}
		for _, l := range hunk.Lines {
			line := diffLine{Kind: kinds[l.Kind], Text: l.Content}
			if returns && strings.HasSuffix(l.Content, "\r\n") {
				line.Note = "CRLF"
			} else if lastBreak && !strings.HasSuffix(l.Content, "\n") {
				line.Note = "no line break"
			}
			f.Diff, f.Marked, shown = append(f.Diff, line), f.Marked || inert.Deceives(l.Content), shown+len(l.Content)
			tally[l.Kind]++
		}
	}
	f.Size = strings.TrimSpace(fmt.Sprintf("%s added and %s removed %s", count(tally[udiff.Insert], "line"), number(tally[udiff.Delete]), against))
	f.Folded = len(f.Diff) > openDiffLines || shown > openDiffBytes
	return f
}
