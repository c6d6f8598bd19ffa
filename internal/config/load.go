package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const maxFileBytes = 4 << 20

// Load reads the file at path. If its content is wrong, the error is [Problems].
func Load(path string) (*Config, error) {
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w; name it with -c, or write one with nodgate init", err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	return Parse(path, data)
}

// Parse reads data as if it were the file at path, which names it in errors
// and anchors its relative paths.
func Parse(path string, data []byte) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("find the configuration's directory: %w", err)
	}
	root, problems := readTree(path, data)
	if root == nil {
		return nil, problems.err()
	}
	c := &Config{source: &source{file: path, dir: dir, root: root}}
	d := &decoder{source: c.source, problems: problems}
	d.decode(root, reflect.ValueOf(c).Elem(), "", nil)
	d.check(c)
	if err := d.problems.err(); err != nil {
		return nil, &Unsound{Problems: err.(Problems), rest: c, decoder: d}
	}
	return c, nil
}

// NeedRestart returns the keys that differ and that a reload does not apply.
func NeedRestart(running, next *Config) (keys []string) {
	old, changed := reflect.ValueOf(*running), reflect.ValueOf(*next)
	for field := range old.Type().Fields() {
		if field.IsExported() && field.Tag.Get("reload") == "" && !reflect.DeepEqual(asWritten(old.FieldByIndex(field.Index)), asWritten(changed.FieldByIndex(field.Index))) {
			keys = append(keys, field.Tag.Get("yaml"))
		}
	}
	if running.Limits.RequestBytes != next.Limits.RequestBytes {
		keys = append(keys, "limits.request_bytes")
	}
	return keys
}

// asWritten leaves out where in the file a secret stands, which a new comment changes.
func asWritten(v reflect.Value) any { return plain(v, endpoint.Secret.Template) }
