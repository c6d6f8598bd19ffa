package clients

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tailscale/hujson"

	"github.com/nodgate/nodgate/internal/cli/hook"
)

// An edit is one change to a document, with what it takes to reverse it. Its values are text in the document's format.
type edit struct {
	Path []string `json:"path"`
	// Element is set if what was added is an element of the array at Path.
	Element bool   `json:"element,omitzero"`
	Removed string `json:"removed,omitempty"`
	Added   string `json:"added,omitempty"`
	// Hook names the gateway if the element is its hook, which the person may have changed since.
	Hook string `json:"hook,omitempty"`
	// Existed is how much of Path was there before.
	Existed int `json:"existed"`
}

// put sets the value at a path, or without one removes what is there.
func (d *document) put(path []string, value jsontext.Value) (e edit, err error) {
	e = edit{Path: path, Existed: d.depth(path)}
	if value != nil {
		if e.Added, err = d.spell(path, value); err != nil {
			return e, err
		}
	}
	if e.Removed, err = d.remove(path); err != nil || value == nil {
		return e, err
	}
	return e, d.insert(path, e.Added)
}

// push appends to the array at a path.
func (d *document) push(path []string, value jsontext.Value) (e edit, err error) {
	e = edit{Path: path, Element: true, Existed: d.depth(path)}
	if e.Added, err = d.spell(append(slices.Clip(path), ""), value); err != nil {
		return e, err
	}
	return e, d.insertElement(path, e.Added)
}

// removeHook takes a gateway's hook out of the groups at a path. Others that share a group with it stay.
func (d *document) removeHook(path []string, of Target) {
	for i, raw := range slices.Backward(setting[[]jsontext.Value](d, path...)) {
		group := &document{root: d.find(path...).Value.(*hujson.Array).Elements[i]}
		hooks := setting[[]jsontext.Value](group, "hooks")
		own := slices.DeleteFunc(slices.Clone(hooks), func(h jsontext.Value) bool { return !of.isIn(h) || !bytes.Contains(h, []byte(" hook ")) })
		if len(own) > 0 && len(own) == len(hooks) {
			d.removeElement(path, raw)
			continue
		}
		for _, h := range own {
			group.removeElement([]string{"hooks"}, h)
		}
	}
}

// reverse undoes an edit, and keeps whatever else has changed since.
func (d *document) reverse(e edit) (err error) {
	switch {
	case e.Hook != "":
		d.removeHook(e.Path, Target{Home: e.Hook})
	case e.Element:
		d.removeElement(e.Path, jsontext.Value(e.Added))
	case e.Added != "":
		_, err = d.remove(e.Path)
	}
	if err == nil && e.Removed != "" && d.find(e.Path...) == nil {
		return d.insert(e.Path, e.Removed)
	}
	for n := len(e.Path); n > e.Existed && err == nil; n-- {
		if left := string(d.raw(e.Path[:n]...)); left == "{}" || left == "[]" {
			_, err = d.remove(e.Path[:n])
		}
	}
	return err
}

func (d *document) depth(path []string) (n int) {
	for n < len(path) && d.find(path[:n+1]...) != nil {
		n++
	}
	return n
}

func (d *document) spell(path []string, value jsontext.Value) (string, error) {
	if d.isTOML() && value.Kind() == '{' {
		return spellTable(path, value)
	} else if d.isTOML() {
		return fmt.Sprintf("%s = %s\n", path[len(path)-1], value), nil
	}
	value = value.Clone()
	err := value.Indent(jsontext.WithIndentPrefix(d.indent(len(path))), jsontext.WithIndent(d.indent(1)))
	return string(value), err
}

// indent follows the file's first line.
func (d *document) indent(depth int) string {
	step := "  "
	if members := d.root.Value.(*hujson.Object).Members; len(members) > 0 {
		before := string(members[0].Name.BeforeExtra)
		if i := strings.LastIndex(before, "\n"); i >= 0 && strings.Trim(before[i+1:], " \t") == "" {
			step = before[i+1:]
		}
	}
	return strings.Repeat(step, depth)
}

// container returns the object or array at a path, and makes what is missing of it.
func container[T hujson.ValueTrimmed](d *document, path []string, empty string) (found T, err error) {
	if value := d.find(path...); value == nil {
		if err := d.insert(path, empty); err != nil {
			return found, err
		}
	}
	found, ok := d.find(path...).Value.(T)
	if !ok {
		return found, fmt.Errorf("%s is not of the form %s; correct it", strings.Join(path, "."), empty)
	}
	return found, nil
}

// lineFor returns what goes before a new last item. A comment after the old one stays there.
func (d *document) lineFor(end *hujson.Extra, depth int) hujson.Extra {
	before := fmt.Appendf(nil, "%s\n%s", bytes.TrimRight(*end, " \t\n"), d.indent(depth))
	*end = hujson.Extra("\n" + d.indent(depth-1))
	return before
}

func (d *document) insert(path []string, text string) error {
	if d.isTOML() && strings.HasPrefix(strings.TrimSpace(text), "[") {
		return d.parse(fmt.Appendf(nil, "%s\n\n%s", bytes.TrimRight(d.source, "\n"), text))
	} else if d.isTOML() {
		return d.insertKey(path[0], text)
	}
	value, err := hujson.Parse([]byte(text))
	if err != nil {
		return err
	}
	object, err := container[*hujson.Object](d, path[:len(path)-1], "{}")
	if err != nil {
		return err
	}
	value.BeforeExtra, value.AfterExtra = hujson.Extra(" "), nil
	name := hujson.Value{BeforeExtra: d.lineFor(&object.AfterExtra, len(path)), Value: hujson.String(path[len(path)-1])}
	object.Members = append(object.Members, hujson.ObjectMember{Name: name, Value: value})
	return nil
}

// insertKey adds a line to a table at the top level, in the way that the file has of writing that table.
func (d *document) insertKey(table, line string) error {
	for _, s := range statements(d.source) {
		before, rest := d.source[:s.start], d.source[s.start:]
		switch {
		case len(s.path) == 0 || s.path[0] != table || len(s.table) > 1:
		case len(s.table) == 1:
			heading, body, _ := bytes.Cut(rest, []byte("\n"))
			return d.parse(fmt.Appendf(nil, "%s%s\n%s%s", before, heading, line, body))
		case len(s.path) == 1:
			return fmt.Errorf("%s is an inline table; give it a [heading] of its own", table)
		default:
			return d.parse(fmt.Appendf(nil, "%s%s.%s%s", before, table, line, rest))
		}
	}
	return d.insert(nil, "["+table+"]\n"+line)
}

func (d *document) insertElement(path []string, text string) error {
	value, err := hujson.Parse([]byte(text))
	if err != nil {
		return err
	}
	array, err := container[*hujson.Array](d, path, "[]")
	if err != nil {
		return err
	}
	value.BeforeExtra, value.AfterExtra = d.lineFor(&array.AfterExtra, len(path)+1), nil
	array.Elements = append(array.Elements, value)
	return nil
}

// remove returns the text of what was at the path, with the comments inside it.
func (d *document) remove(path []string) (string, error) {
	if d.find(path...) == nil {
		return "", nil
	} else if d.isTOML() {
		return d.removeTable(path)
	}
	object := d.find(path[:len(path)-1]...).Value.(*hujson.Object)
	i := member(object, path[len(path)-1])
	gone, next := object.Members[i], &object.AfterExtra
	if object.Members = slices.Delete(object.Members, i, i+1); i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	} else if i > 0 {
		endWith(&object.Members[i-1].Value, &gone.Name.BeforeExtra)
	}
	keepComments(next, gone.Name.BeforeExtra, gone.Value.AfterExtra)
	return hujson.Value{Value: gone.Value.Value}.String(), nil
}

func (d *document) removeElement(path []string, value jsontext.Value) {
	i := slices.IndexFunc(setting[[]jsontext.Value](d, path...), func(other jsontext.Value) bool { return hook.SameJSON(value, other) })
	if i < 0 {
		return
	}
	array := d.find(path...).Value.(*hujson.Array)
	gone, next := array.Elements[i], &array.AfterExtra
	if array.Elements = slices.Delete(array.Elements, i, i+1); i < len(array.Elements) {
		next = &array.Elements[i].BeforeExtra
	} else if i > 0 {
		endWith(&array.Elements[i-1], &gone.BeforeExtra)
	}
	keepComments(next, gone.BeforeExtra, gone.AfterExtra)
}

// endWith moves on what follows a value that has become the last, since hujson would write a comma after it.
func endWith(last *hujson.Value, next *hujson.Extra) {
	*next, last.AfterExtra = slices.Concat(last.AfterExtra, *next), nil
}

// keepComments passes the comments around a removed item on to what follows it.
func keepComments(next *hujson.Extra, around ...hujson.Extra) {
	if comments := bytes.TrimRight(slices.Concat(around...), " \t\n"); len(comments) > 0 {
		*next = fmt.Appendf(nil, "%s\n%s", comments, bytes.TrimPrefix(*next, []byte("\n")))
	}
}

// spellTable writes an object as a table with its whole path, which can then go at the end of any file.
func spellTable(path []string, value jsontext.Value) (string, error) {
	var table map[string]any
	if err := json.Unmarshal(value, &table); err != nil {
		return "", err
	}
	var keys []string
	for _, name := range path {
		line, err := toml.Marshal(map[string]int{name: 0})
		if err != nil {
			return "", err
		}
		keys = append(keys, strings.TrimSuffix(string(line), " = 0\n"))
	}
	text := bytes.NewBufferString("[" + strings.Join(keys, ".") + "]\n")
	err := toml.NewEncoder(text).SetTablesInline(true).Encode(table)
	return text.String(), err
}

// removeTable cuts out the lines that define a table. The comments before and after them stay.
func (d *document) removeTable(path []string) (string, error) {
	was := d.raw(path...)
	var kept, cut []byte
	headed := true
	for _, s := range statements(d.source) {
		if len(s.path) < len(path) || !slices.Equal(s.path[:len(path)], path) || s.comment && !s.inTable {
			kept = append(kept, s.text...)
			continue
		}
		headed, cut = headed && len(s.table) >= len(path), append(cut, s.text...)
	}
	if err := d.parse(kept); err != nil || d.find(path...) != nil {
		return "", fmt.Errorf("%s is inside an inline table; give it a [heading] of its own", strings.Join(path, "."))
	}
	if !headed {
		return d.spell(path, was)
	}
	return strings.TrimRight(string(cut), "\n") + "\n", nil
}

// A statement is a heading, a key with its value, or a comment, together with the blank lines after it.
type statement struct {
	start       int
	text        []byte
	table, path []string
	// inTable is set for a comment that comes before another of its table's keys.
	comment, inTable bool
}

// statements splits a file that is known to be sound.
func statements(source []byte) (all []statement) {
	parser := unstable.Parser{KeepComments: true}
	parser.Reset(source)
	var table []string
	for parser.NextExpression() {
		node := parser.Expression()
		s, at := statement{comment: node.Kind == unstable.Comment}, node.Raw.Offset
		var keys []string
		if !s.comment {
			for parts := node.Key(); parts.Next(); {
				at, keys = parts.Node().Raw.Offset, append(keys, string(parts.Node().Data))
			}
		}
		if node.Kind == unstable.Table || node.Kind == unstable.ArrayTable {
			table, keys = keys, nil
		}
		for i := len(all) - 1; node.Kind == unstable.KeyValue && i >= 0 && all[i].comment; i-- {
			all[i].inTable = true
		}
		s.start, s.table, s.path = bytes.LastIndexByte(source[:at], '\n')+1, table, slices.Concat(table, keys)
		all = append(all, s)
	}
	for i, s := range slices.Backward(all) {
		all[i].text, source = source[s.start:], source[:s.start]
	}
	return all
}
