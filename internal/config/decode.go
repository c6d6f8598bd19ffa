package config

import (
	"cmp"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// A decoder fills structs from the tree as their tags direct, and gathers every problem.
type decoder struct {
	*source
	problems Problems
	failed   failures
}

// failures marks the keys that have a problem, in the shape of the file.
type failures struct {
	here  bool
	below map[string]*failures
}

// fail records a problem, unless it may only follow from an earlier one at or above that key.
func (d *decoder) fail(at keyPath, format string, args ...any) {
	if !d.sound(at) {
		return
	}
	d.problems = append(d.problems, d.problem(at, fmt.Errorf(format, args...)))
	mark := &d.failed
	for _, key := range at {
		if mark.below == nil {
			mark.below = map[string]*failures{}
		}
		if mark.below[key] == nil {
			mark.below[key] = &failures{}
		}
		mark = mark.below[key]
	}
	mark.here = true
}

// ok records err, if there is one.
func (d *decoder) ok(at keyPath, err error) {
	if err != nil {
		d.fail(at, "%w", err)
	}
}

// sound reports whether neither the key nor an ancestor has a problem.
func (d *decoder) sound(at keyPath) bool {
	mark := &d.failed
	for _, key := range at {
		if mark.here || mark.below[key] == nil {
			break
		}
		mark = mark.below[key]
	}
	return !mark.here
}

// none reports whether there is no problem at or below the key.
func (f *failures) none(at keyPath) bool {
	for _, key := range at {
		if f = f.below[key]; f == nil {
			return true
		}
	}
	return false
}

// written reports whether the file has the key.
func (d *decoder) written(at keyPath) bool {
	_, ok := d.root.find(at)
	return ok
}

// forbid fails each of the keys that the file has.
func (d *decoder) forbid(at keyPath, why string, keys ...string) {
	for _, key := range keys {
		if d.written(at.to(key)) {
			d.fail(at.to(key), "%s", why)
		}
	}
}

func (d *decoder) decode(n *node, v reflect.Value, tag reflect.StructTag, at keyPath) {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer:
		if word := tag.Get("nil"); word == "" || n.Value != word {
			v.Set(reflect.New(v.Type().Elem()))
			d.decode(n, v.Elem(), tag, at)
		}
	case v.Type() == reflect.TypeFor[jsontext.Value]():
		if d.expect(n, yaml.MappingNode, tag, at) {
			v.SetBytes(d.appendJSON(nil, n, at))
		}
	case isSection(v.Type()):
		if d.expect(n, yaml.MappingNode, tag, at) {
			d.decodeSection(n, v, at)
		}
	case kind == reflect.Map:
		if d.expect(n, yaml.MappingNode, tag, at) {
			v.Set(reflect.MakeMap(v.Type()))
			for _, key := range n.keys {
				item := reflect.New(v.Type().Elem()).Elem()
				d.decode(n.children[key], item, "", at.to(key))
				v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), item)
			}
		}
	case kind == reflect.Slice && tag.Get("single") == "yes" && n.Kind != yaml.SequenceNode:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		d.decode(n, v.Index(0), tag, at)
	case kind == reflect.Slice:
		if d.expect(n, yaml.SequenceNode, tag, at) {
			d.decodeList(n, v, tag, at)
		}
	case d.expect(n, yaml.ScalarNode, tag, at):
		d.ok(at, d.decodeScalar(n.Value, v, tag, at))
	}
}

func isSection(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != reflect.TypeFor[endpoint.Secret]()
}

var kinds = map[yaml.Kind]struct{ name, fix string }{
	yaml.ScalarNode:   {"a single value", "write one value, in quotes if it contains { or ["},
	yaml.SequenceNode: {"a list", "write it as [first, second]"},
	yaml.MappingNode:  {"a mapping", "write it as {key: value}, or as indented keys"},
}

// expect never quotes the value, which may be a misplaced secret.
func (d *decoder) expect(n *node, kind yaml.Kind, tag reflect.StructTag, at keyPath) bool {
	switch {
	case n.null():
		d.fail(at, "has no value; %s", cmp.Or(tag.Get("need"), "give it one, or remove it"))
	case n.Kind == kind:
		return true
	case tag.Get("nil") != "":
		d.fail(at, "is neither %s nor the word %s; %s", kinds[kind].name, tag.Get("nil"), tag.Get("need"))
	default:
		d.fail(at, "is %s, not %s; %s", kinds[n.Kind].name, kinds[kind].name, kinds[kind].fix)
	}
	return false
}

func (d *decoder) decodeList(n *node, v reflect.Value, tag reflect.StructTag, at keyPath) {
	need, empty := tag.Get("need"), tag.Get("empty")
	if len(n.keys) == 0 && (empty == "no" || need != "" && empty != "yes") {
		d.fail(at, "is empty; %s", cmp.Or(need, "list at least one, or remove it"))
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.keys), len(n.keys)))
	for i, index := range n.keys {
		d.decode(n.children[index], v.Index(i), tag, at.to(index))
	}
}

func (d *decoder) decodeSection(n *node, v reflect.Value, at keyPath) {
	var known []string
	replaced := map[string]string{}
	for key, field := range keysOf(v.Type()) {
		for other := range strings.FieldsSeq(field.Tag.Get("instead")) {
			if n.children[key] != nil {
				replaced[other] = key
			}
		}
	}
	for key, field := range keysOf(v.Type()) {
		known = append(known, key)
		if by := replaced[key]; by != "" {
			if n.children[key] != nil {
				d.fail(at.to(key), "cannot stand beside %s; keep one of the two", by)
			}
			continue
		}
		d.decodeKey(n.children[key], v.FieldByIndex(field.Index), field.Tag, at.to(key))
	}
	for _, key := range n.keys {
		if !slices.Contains(known, key) {
			d.fail(at.to(key), "unknown key; %s", suggest(key, known))
		}
	}
}

// decodeKey fills one field. The node is nil if the file lacks the key.
func (d *decoder) decodeKey(n *node, v reflect.Value, tag reflect.StructTag, at keyPath) {
	// A block whose keys are all commented out is an empty block, and prose may be blank.
	if n != nil && n.null() && (v.Kind() == reflect.Map || isSection(v.Type()) || tag.Get("as") == "prose") {
		n = nil
	}
	need, fallback := tag.Get("need"), tag.Get("default")
	switch {
	case n != nil && need != "" && tag.Get("nil") != "" && n.Kind == yaml.MappingNode && len(n.keys) == 0:
		d.fail(at, "is empty; %s", need)
	case n != nil:
		d.decode(n, v, tag, at)
	case need != "":
		d.fail(at, "is missing; %s", need)
	case fallback != "":
		if err := d.decodeScalar(fallback, v, tag, at); err != nil {
			panic(fmt.Sprintf("config: the default of %s: %v", at, err))
		}
	case isSection(v.Type()):
		d.decodeSection(&node{}, v, at)
	}
}

// keysOf yields a section's keys and their fields, those of embedded structs included.
func keysOf(section reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, field := range reflect.VisibleFields(section) {
			if field.IsExported() && !field.Anonymous && !yield(field.Tag.Get("yaml"), field) {
				return
			}
		}
	}
}

// kindOf returns the kind of a key's value, which is invalid if the section has no such key.
func kindOf[Section any](name string) reflect.Kind {
	for key, field := range keysOf(reflect.TypeFor[Section]()) {
		if key == name {
			return field.Type.Kind()
		}
	}
	return reflect.Invalid
}

// suggest names the known word that was probably meant, or else lists them.
func suggest(word string, known []string) string {
	const longestTypo, mostListed = 128, 20
	if len(word) <= longestTypo {
		distance := func(to string) int {
			return levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(to))
		}
		nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
		if distance(nearest) <= max(2, len(nearest)/3) {
			return fmt.Sprintf("did you mean %q?", nearest)
		}
	}
	if len(known) > mostListed {
		known = append(known[:mostListed:mostListed], "...")
	}
	return "use one of " + strings.Join(known, ", ")
}
