package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	includeKey = "include"
	maxFiles   = 1000
)

// A Document is what one file may hold. Its Include is used up when the files are joined.
type Document struct {
	Include []string `yaml:"include" single:"yes"`
	Config  `yaml:",inline"`
}

// A file is one of those that a configuration is written in.
type file struct {
	// name is how errors call it, and dir is absolute.
	name, dir string
	info      os.FileInfo
}

func newFile(name string) (*file, error) {
	dir, err := filepath.Abs(filepath.Dir(name))
	info, _ := os.Stat(name) // Parse may be given a file that is yet to be written.
	return &file{name: name, dir: dir, info: info}, err
}

func (f *file) is(other *file) bool { return os.SameFile(f.info, other.info) }

// readAll returns one tree for a file and all that it includes. It is nil if the problems leave nothing to decode.
func (r *treeReader) readAll(f *file, data []byte, includers []*file) *node {
	r.files = append(r.files, f)
	root := r.read(f, data)
	if root == nil || root.children[includeKey] == nil {
		return root
	}
	var own Document
	d := &decoder{source: &source{root: root}}
	if list := root.children[includeKey]; !list.null() {
		field, _ := reflect.TypeFor[Document]().FieldByName("Include")
		d.decode(list, reflect.ValueOf(&own.Include).Elem(), field.Tag, keyPath{includeKey})
	}
	for i, pattern := range own.Include {
		at := keyPath{includeKey, strconv.Itoa(i)}
		if !d.written(at) {
			at = at[:1]
		}
		if d.sound(at) && !r.gaveUp {
			d.ok(at, r.include(root, pattern, slices.Concat(includers, []*file{f})))
		}
	}
	root.remove(includeKey)
	if r.problems = append(r.problems, d.problems...); len(d.problems) > 0 || r.partial {
		// Whatever the missing files define would be reported as unknown.
		r.partial = true
		return nil
	}
	return root
}

// include adds the files that a pattern names to the tree of the last of the includers.
func (r *treeReader) include(root *node, pattern string, includers []*file) error {
	files, err := expand(pattern, includers[len(includers)-1])
	if err != nil {
		return err
	}
	for _, f := range files {
		switch first := slices.IndexFunc(includers, f.is); {
		case first >= 0:
			var circle []string
			for _, link := range includers[first:] {
				circle = append(circle, link.name)
			}
			return fmt.Errorf("makes a cycle, %s includes %s; remove one of these", strings.Join(circle, " includes "), f.name)
		case r.gaveUp || slices.ContainsFunc(r.files, f.is):
			continue
		case len(r.files) == maxFiles:
			r.gaveUp = true
			return fmt.Errorf("makes more than %d files; join some of them", maxFiles)
		case f.info != nil && !f.info.Mode().IsRegular():
			return fmt.Errorf("%s is not a file; for a directory's files, write DIRECTORY/*.yaml", f.name)
		}
		data, err := readFile(f.name)
		if err != nil {
			return fmt.Errorf("%w; write the path from this file's directory", err)
		}
		if part := r.readAll(f, data, includers); part != nil {
			r.join(root, part, nil)
		} else {
			r.partial = true
		}
	}
	return nil
}

// expand takes wildcards only in a file's name, so that whoever can add a match can also write beside a file that is included.
func expand(pattern string, includer *file) (files []*file, err error) {
	dir, base := filepath.Split(pattern)
	if strings.ContainsAny(dir, "*?") {
		return nil, errors.New("has a wildcard in a directory's name; list each directory")
	}
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(filepath.Dir(includer.name), dir)
	}
	if !strings.ContainsAny(base, "*?[") {
		f, err := newFile(filepath.Join(dir, base))
		return []*file{f}, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%w; write the path from this file's directory", err)
	}
	for _, entry := range entries {
		matches, err := filepath.Match(base, entry.Name())
		if err != nil {
			return nil, errors.New("is not a pattern; close every [")
		}
		// Editors keep their locks and backups in hidden files.
		if !matches || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		f, err := newFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		if !f.is(includer) {
			files = append(files, f)
		}
	}
	if len(files) == 0 {
		return nil, errors.New("matches no other file; correct or remove it")
	}
	return files, nil
}

// join moves the keys of one mapping into another. Files share only the sections that hold things by name, and none overrides another.
func (r *treeReader) join(into, from *node, at keyPath) {
	if from.Kind != yaml.MappingNode && !from.null() {
		r.problems = append(r.problems, from.problem(at, errors.New("is not a mapping; write it as {key: value}, or as indented keys")))
		return
	}
	for _, key := range from.keys {
		switch first, next := into.children[key], from.children[key]; {
		case first == nil:
			into.add(key, next)
		case len(at) > 0 || kindOf[Config](key) != reflect.Map:
			r.problems = append(r.problems, next.problem(at.to(key), fmt.Errorf("is also defined at %s:%d; keep one of the two", first.file.name, first.line)))
		case first.null():
			into.children[key] = next
		default:
			r.join(first, next, at.to(key))
		}
	}
}

// Sets reports whether the files give a key, as opposed to leaving it to its default.
func (c *Config) Sets(key ...string) (found bool) {
	if c.source != nil {
		_, found = c.source.root.find(key)
	}
	return found
}

// dirOf returns the directory of the file that has a key, or else its nearest ancestor.
func (s *source) dirOf(at keyPath) string {
	nearest, _ := s.root.find(at)
	return nearest.file.dir
}
