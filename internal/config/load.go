package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
)

// maxBytes bounds a configuration's files together.
const maxBytes = 16 << 20

// Load reads the file at path, and those that it includes. If their content is wrong, the error is [Problems].
func Load(path string) (*Config, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w; name it with -c, or write one with nodgate init", err)
	}
	return Parse(path, data)
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, maxBytes+1))
}

// Parse reads data as if it were the file at path, which names it in errors
// and anchors its relative paths.
func Parse(path string, data []byte) (*Config, error) {
	first, err := newFile(path)
	if err != nil {
		return nil, fmt.Errorf("find the configuration's directory: %w", err)
	}
	var r treeReader
	root := r.readAll(first, data, nil)
	if root == nil {
		return nil, r.problems.err()
	}
	whole := &Document{Config: Config{source: &source{files: r.files, root: root}}}
	c := &whole.Config
	d := &decoder{source: c.source, problems: r.problems}
	d.decode(root, reflect.ValueOf(whole).Elem(), "", nil)
	d.check(c)
	if problems, ok := errors.AsType[Problems](d.problems.err()); ok {
		return nil, &Unsound{Problems: problems, rest: c, decoder: d}
	}
	return c, nil
}
