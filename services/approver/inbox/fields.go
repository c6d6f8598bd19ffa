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

	"github.com/nodgate/nodgate/internal/edits"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// A text is folded past openBytes or openLines.
	openBytes, openLines = 1200, 12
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

// fields lays out any JSON.
func fields(value jsontext.Value) []field {
	if value.Kind() == '{' {
		return shortFirst(objectFields("", edits.Members(value), 0))
	}
	return shortFirst(valueFields("", value, 0))
}

// verbatim lays out text that is not JSON.
func verbatim(s string) []field { return []field{leaf("", s, true)} }

// arguments lays out a call's, with one that replaces text of the preview as a diff against that.
func arguments(in *intent.Intent) []field {
	given := edits.Members(in.Arguments)
	var diffs []field
	if e, ok := edits.OfPreview(given, edits.Members(in.Preview)); ok {
		diffs = append(diffs, diff(label("", e.New), "against the preview’s "+e.Old, e.Before, e.After))
		delete(given, e.New)
	}
	return shortFirst(append(objectFields("", given, 0), diffs...))
}

// changes lays out how one set of arguments differs from another.
func changes(was, is jsontext.Value) (all []field) {
	request := intent.Request{Call: intent.Call{Arguments: is}, Amends: &intent.Amendment{Was: was}}
	for _, c := range request.Changes() {
		if from, to := edits.Text(c.From), edits.Text(c.To); c.From.Kind() == '"' && c.To.Kind() == '"' && (edits.IsLong(from) || edits.IsLong(to)) {
			all = append(all, diff(label("", c.Name), "", from, to))
			continue
		}
		f := field{Name: label("", c.Name)}
		if c.From != nil {
			f.Diff = append(f.Diff, diffLine{Kind: "removed", Text: inert.JSON(c.From)})
		}
		if c.To != nil {
			f.Diff = append(f.Diff, diffLine{Kind: "added", Text: inert.JSON(c.To)})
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

func objectFields(path string, o edits.Object, depth int) (all []field) {
	for _, e := range edits.Take(o) {
		all = append(all, diff(label(path, e.New), "against "+e.Old, e.Before, e.After))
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
		return []field{leaf(path, edits.Text(value), true)}
	case depth > maxDepth:
	case kind == '{':
		if o := edits.Members(value); len(o) <= maxMembers {
			inner = objectFields(path, o, depth)
		}
	case kind == '[' && (len(value) > edits.LongText || bytes.ContainsAny(value, `{\`) || inert.Text(string(value)) != string(value)):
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
	if len(value) > edits.LongText && depth <= maxDepth {
		shown = inert.JSON(value)
	}
	return []field{leaf(path, shown, false)}
}

func leaf(name, s string, quoted bool) field {
	f := field{Name: name, Text: s, Quoted: quoted}
	if n := strings.Count(strings.TrimSuffix(s, "\n"), "\n") + 1; edits.IsLong(s) {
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
