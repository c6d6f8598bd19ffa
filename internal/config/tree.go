package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A node is a YAML value with its aliases and merge keys resolved.
type node struct {
	*yaml.Node
	file *file
	// line is that of the value's key, if it has one.
	line int
	// keys are a mapping's keys in order, or a list's indexes.
	keys     []string
	children map[string]*node
}

func (n *node) null() bool { return n.ShortTag() == "!!null" }

func (n *node) add(key string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.keys = append(n.keys, key)
	n.children[key] = child
}

func (n *node) remove(key string) {
	n.keys = slices.DeleteFunc(n.keys, func(k string) bool { return k == key })
	delete(n.children, key)
}

// find returns the node at a path or else, with false, its nearest ancestor.
func (n *node) find(at keyPath) (*node, bool) {
	for _, key := range at {
		child := n.children[key]
		if child == nil {
			return n, false
		}
		n = child
	}
	return n, true
}

// Aliases multiply, so the tree is bounded as well as the files. A value weighs its length
// plus nodeWeight, and the tree may weigh spareWeight more than weightPerByte for each byte read.
const (
	maxNesting    = 100
	spareWeight   = 16 << 20
	weightPerByte = 8
	nodeWeight    = 64
)

type treeReader struct {
	// file is the one of files that is being parsed.
	file          *file
	files         []*file
	problems      Problems
	bytes, weight int
	// gaveUp is set past a limit, and partial once any file could not be read.
	gaveUp, partial bool
}

// read parses one file. The tree is nil if the problems leave nothing to decode.
func (r *treeReader) read(f *file, data []byte) *node {
	r.file = f
	if r.bytes += len(data); r.bytes > maxBytes {
		r.gaveUp = true
		r.fail(1, "the configuration is larger than 16MiB; shorten it, for example by importing fewer operations")
		return nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		r.fail(1, "%w; save the file as UTF-8", err)
		return nil
	}
	docs, err := documents(text)
	if err != nil {
		r.failSyntax(text, err)
		return nil
	}
	if len(docs) == 0 && f != r.files[0] {
		return &node{Node: &yaml.Node{Kind: yaml.MappingNode}, file: f}
	}
	if len(docs) == 0 {
		r.fail(1, "the file has no settings; write a first one with nodgate init")
		return nil
	}
	if len(docs) > 1 {
		r.fail(docs[1].Line, "a second YAML document starts here; remove the --- and keep one set of keys")
	}
	top := docs[0].Content[0]
	root := r.resolve(top, top.Line, 0)
	if r.gaveUp {
		return nil
	}
	return root
}

func (r *treeReader) fail(line int, format string, args ...any) {
	r.problems = append(r.problems, Problem{File: r.file.name, Line: line, Err: fmt.Errorf(format, args...)})
}

// documents returns the YAML documents that are not empty.
func documents(text []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		doc := new(yaml.Node)
		switch err := stream.Decode(doc); {
		case errors.Is(err, io.EOF):
			return docs, nil
		case err != nil:
			return nil, err
		case doc.Content[0].ShortTag() != "!!null":
			docs = append(docs, doc)
		}
	}
}

var (
	yamlPrefix   = regexp.MustCompile(`^yaml: (line \d+: )?`)
	noBreakSpace = regexp.MustCompile(`(?m)(^ *-?|:)\x{a0}`)
)

// failSyntax reports the first line by which the text fails with err. The
// parser's own number is often absent, or that of the enclosing block.
func (r *treeReader) failSyntax(text []byte, err error) {
	throughLineAt := func(offset int) []byte {
		rest, _, _ := bytes.Cut(text[offset:], []byte("\n"))
		return text[:min(offset+len(rest)+1, len(text))]
	}
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
	offset := sort.Search(len(text), func(i int) bool {
		_, got := documents(throughLineAt(i))
		return got != nil && got.Error() == err.Error()
	})
	if match := noBreakSpace.FindIndex(throughLineAt(offset)); match != nil {
		r.fail(lineAt(match[0]), "not valid YAML: a no-break space, as copied from a web page; retype it as a plain space")
		return
	}
	r.fail(lineAt(offset), `not valid YAML: %s; indent with spaces and not tabs, quote values that contain {, [, * or ": ", and save as UTF-8`,
		yamlPrefix.ReplaceAllString(err.Error(), ""))
}

var knownTags = []string{"!!map", "!!seq", "!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!merge"}

func (r *treeReader) resolve(from *yaml.Node, line, depth int) *node {
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	n := &node{Node: from, file: r.file, line: line}
	r.weight += nodeWeight + len(from.Value)
	switch {
	case r.gaveUp:
	case depth > maxNesting:
		r.gaveUp = true
		r.fail(line, "values nest more than %d deep; flatten them, and use no alias inside its own anchor", maxNesting)
	case r.weight > spareWeight+weightPerByte*r.bytes:
		r.gaveUp = true
		r.fail(line, "the file is too large once its aliases are expanded; use fewer aliases of aliases")
	case !slices.Contains(knownTags, from.ShortTag()):
		r.fail(line, "YAML tags are not supported; write ${NAME} for a variable, and quote a value that starts with !")
	case from.Kind == yaml.SequenceNode:
		for i, item := range from.Content {
			n.add(strconv.Itoa(i), r.resolve(item, item.Line, depth+1))
		}
	case from.Kind == yaml.MappingNode:
		r.resolveMapping(n, depth+1)
	}
	return n
}

func (r *treeReader) resolveMapping(n *node, depth int) {
	var merged *node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		line := pair[0].Line
		key, value := r.resolve(pair[0], line, depth), r.resolve(pair[1], line, depth)
		first, repeated := lines[key.Value]
		switch {
		case r.gaveUp:
			return
		case key.Kind != yaml.ScalarNode:
			r.fail(line, "a key must be text; quote it if it contains { or [")
			continue
		case repeated:
			r.fail(line, "duplicate key %.60q, first on line %d; keep one of them", key.Value, first)
			continue
		case key.ShortTag() == "!!merge":
			merged = value
		default:
			n.add(key.Value, value)
		}
		lines[key.Value] = line
	}
	switch {
	case merged == nil:
	case merged.Kind == yaml.SequenceNode:
		for _, index := range merged.keys {
			r.merge(n, merged.children[index])
		}
	default:
		r.merge(n, merged)
	}
}

// merge adds the keys that a mapping lacks, so its own and earlier merges win.
func (r *treeReader) merge(into, from *node) {
	if from.Kind != yaml.MappingNode {
		r.fail(from.line, "<< merges only mappings; write <<: *name, or <<: [*first, *second]")
		return
	}
	for _, key := range from.keys {
		if into.children[key] == nil {
			into.add(key, from.children[key])
		}
	}
}
