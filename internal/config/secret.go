package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const redacted = "[secret]"

// A Secret is a value that only the service that needs it may expand.
// It prints, logs and marshals as "[secret]".
type Secret struct {
	// template is a pointer because fmt skips Format when it reports a wrong
	// verb, or meets a Secret in an unexported field.
	template *string
	// dir anchors the relative paths of files.
	dir string
	// origin places an error in the file.
	origin Problem
}

// NewSecret returns the secret that the template describes.
func NewSecret(template string) Secret { return Secret{template: &template} }

// Template is the value as written, with its variables unexpanded.
func (s Secret) Template() string {
	if s.template == nil {
		return ""
	}
	return *s.template
}

// Reveal expands the variables and reads the files, anew each time. If one is missing or empty, the error is [Problems].
func (s Secret) Reveal() (string, error) {
	value, err := s.expand()
	if err != nil {
		return "", Problems{s.problem(err)}
	}
	return value, nil
}

// Parts returns what its variables and files hold, for keeping them out of text that others wrote.
func (s Secret) Parts() (parts []string) {
	_, _ = expand(s.Template(), func(name string) (string, error) { // Reveal reports what is missing.
		value, err := s.lookup(name)
		if err == nil {
			parts = append(parts, value)
		}
		return value, err
	})
	return parts
}

func (s Secret) expand() (string, error) { return expand(s.Template(), s.lookup) }

func (s Secret) lookup(name string) (string, error) {
	if path, ok := strings.CutPrefix(name, "file:"); ok {
		return s.read(strings.TrimSpace(path))
	}
	value, err := variable(name)
	if err == nil && value == "" {
		err = fmt.Errorf("variable %s is empty; set it to the secret", name)
	}
	return value, err
}

// read leaves out the byte order mark and line break that editors and echo add.
func (s Secret) read(path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.dir, path)
	}
	data, err := os.ReadFile(path) //nolint:gosec // The operator names the file.
	value := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	if err == nil && value == "" {
		err = fmt.Errorf("%s is empty; write the secret to it", path)
	}
	return value, err
}

func (s Secret) problem(err error) Problem {
	s.origin.Err = err
	return s.origin
}

func (Secret) String() string { return redacted }

// Format hides the value from every verb, %#v and %d included.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText hides the value from encoders and loggers.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// CheckSecrets tries every backend's secrets, so that an executor fails at
// start and not on an approved call. The error is [Problems].
func (c *Config) CheckSecrets() error {
	problems := c.checkUpstreamHosts()
	for name, backend := range c.Backends {
		if backend.HTTP != nil {
			problems = append(problems, c.checkHeaderSecrets(backend.HTTP.Headers, keyPath{"backends", name, "http"})...)
		}
	}
	return problems.err()
}

func (c *Config) checkHeaderSecrets(headers map[string]Secret, at keyPath) (problems Problems) {
	for header, secret := range headers {
		value, err := secret.expand()
		if strings.ContainsFunc(value, illegalInHeader) {
			err = errors.New("the value has a line break or control character, which a header cannot carry; remove it, looking first at the end of the variable")
		}
		if err != nil {
			problems = append(problems, c.source.problem(at.to("headers", header), err))
		}
	}
	return problems
}

func illegalInHeader(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
