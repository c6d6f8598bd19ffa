package openapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 64 << 20

// A Description is an API's, in the terms of OpenAPI 3 whichever version it was written in.
type Description struct {
	doc        *openapi3.T
	operations []*Operation
}

// Read loads a description. References are followed only to files in its directory and below.
func Read(name string) (*Description, error) {
	if strings.Contains(name, "://") {
		return nil, errors.New("import reads only files; download the description first")
	}
	top, err := parseFile(os.Open(name)) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	beside, err := os.OpenRoot(filepath.Dir(name))
	if err != nil {
		return nil, err
	}
	defer func() { _ = beside.Close() }()
	doc, err := load(top, filepath.Base(name), beside)
	if err != nil {
		return nil, fmt.Errorf("%s: %.1000s", name, err.Error())
	}
	return &Description{doc: doc, operations: operationsOf(doc)}, nil
}

func load(top object, name string, beside *os.Root) (*openapi3.T, error) {
	swagger := strings.HasPrefix(fmt.Sprint(top["swagger"]), "2")
	if !swagger && !strings.HasPrefix(fmt.Sprint(top["openapi"]), "3") {
		return nil, errors.New("it has neither swagger: 2.0 nor openapi: 3.x at its top; name the API's main description")
	}
	prepare := func(content object, name string) ([]byte, error) {
		tidier{top: content, dir: path.Dir(name), beside: beside, swagger: swagger}.tidyFile()
		return json.Marshal(content, json.Deterministic(true))
	}
	data, err := prepare(top, name)
	if err != nil {
		return nil, err
	}
	loader := openapi3.NewLoader()
	// This replaces the library's reader, which would fetch URLs.
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, at *url.URL) ([]byte, error) {
		if at.Path == name {
			return data, nil
		}
		content, err := parseFile(beside.Open(at.Path))
		if err != nil {
			return nil, err
		}
		return prepare(content, at.Path)
	}
	if !swagger {
		return loader.LoadFromDataWithPath(data, &url.URL{Path: name})
	}
	var old openapi2.T
	if err := old.UnmarshalJSON(data); err != nil {
		return nil, err
	}
	return openapi2conv.ToV3WithLoader(&old, loader, &url.URL{Path: name})
}

// parseFile reads JSON or YAML from the result of an Open, and closes the file.
func parseFile(file *os.File, err error) (content object, _ error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s is larger than 64MiB; use the API's description that has references, not the one with them expanded", file.Name())
	case bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) && json.Unmarshal(data, &content, jsontext.AllowDuplicateNames(true)) == nil:
		return content, nil
	}
	var root yaml.Node
	if err = yaml.Unmarshal(data, &root); err == nil {
		keepText(&root)
		content = nil
		err = root.Decode(&content)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not an object in JSON or YAML: %.300s", file.Name(), err.Error())
	}
	return content, nil
}

// keepText stops YAML from reading a key as a number, or a value as a date.
func keepText(n *yaml.Node) {
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		keepText(child)
	}
}
