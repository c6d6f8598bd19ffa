package clients

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes leaves room for a client that keeps its history beside its servers.
const maxFileBytes = 32 << 20

// A document is a client's file of settings: JSON with comments, or TOML.
type document struct {
	path string
	// stored is the file as it was read, and nil if there was none.
	stored []byte
	// root holds the values in either format, and for JSON the comments too.
	root hujson.Value
	// source is the text of a TOML file.
	source []byte
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // It is one of the person's own.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, maxFileBytes)
	}
	return data, err
}

// plainText undoes what editors add: a byte order mark, and carriage returns.
func plainText(stored []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), stored)
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

func readText(path string) ([]byte, error) {
	stored, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return plainText(stored)
}

// ReadJSON reads a file as people save it, with comments and trailing commas.
func ReadJSON[T any](path string) (value T, err error) {
	d, err := open(path)
	if err == nil {
		if err = json.Unmarshal(d.raw(), &value); err != nil {
			err = fmt.Errorf("%s cannot be read: %w", path, err)
		}
	}
	return value, err
}

// open reads a file that is missing or blank as one without settings.
func open(path string) (*document, error) {
	stored, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	d := &document{path: path, stored: stored}
	text, err := plainText(stored)
	if err == nil {
		err = d.parse(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read; correct it: %w", path, err)
	}
	return d, nil
}

func (d *document) isTOML() bool { return filepath.Ext(d.path) == ".toml" }

func (d *document) parse(text []byte) (err error) {
	if d.isTOML() {
		values := map[string]any{}
		if err := toml.Unmarshal(text, &values); err != nil {
			if at, ok := errors.AsType[*toml.DecodeError](err); ok {
				line, _ := at.Position()
				return fmt.Errorf("line %d: %w", line, err)
			}
			return err
		}
		d.source = text
		if text, err = json.Marshal(values); err != nil {
			return err
		}
	} else if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n') // A comment has to end with its line.
	}
	if d.root, err = hujson.Parse(text); err == nil && d.root.Value.Kind() != '{' {
		return errors.New("it is not an object")
	}
	return err
}

// text returns the file, with the line ends and the byte order mark that it had.
func (d *document) text() []byte {
	text := d.source
	if !d.isTOML() {
		text = d.root.Pack()
	}
	if bytes.Contains(d.stored, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	if mark := []byte("\ufeff"); bytes.HasPrefix(d.stored, mark) {
		text = append(mark, text...)
	}
	return text
}

// find returns nil if there is nothing at the path.
func (d *document) find(path ...string) *hujson.Value {
	value := &d.root
	for _, name := range path {
		object, _ := value.Value.(*hujson.Object)
		i := member(object, name)
		if i < 0 {
			return nil
		}
		value = &object.Members[i].Value
	}
	return value
}

func member(object *hujson.Object, name string) int {
	for i := 0; object != nil && i < len(object.Members); i++ {
		if object.Members[i].Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

// raw returns what is at the path as plain JSON, or nil.
func (d *document) raw(path ...string) jsontext.Value { return plain(d.find(path...)) }

func plain(value *hujson.Value) jsontext.Value {
	if value == nil {
		return nil
	}
	clone := value.Clone()
	clone.Minimize()
	return clone.Pack()
}

// names lists the members of the object at the path.
func (d *document) names(path ...string) (names []string) {
	if value := d.find(path...); value != nil {
		if object, ok := value.Value.(*hujson.Object); ok {
			for _, m := range object.Members {
				names = append(names, m.Name.Value.(hujson.Literal).String())
			}
		}
	}
	return names
}

// setting is zero for one that is absent, or of a type that its client would not accept either.
func setting[T any](d *document, path ...string) (value T) {
	_ = json.Unmarshal(d.raw(path...), &value)
	return value
}
