package endpoint

import (
	"encoding/base64"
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
	origin string
}

// NewSecret returns the secret that the template describes. Its files are relative to dir, and origin says where it is written.
func NewSecret(template, dir, origin string) Secret {
	return Secret{template: &template, dir: dir, origin: origin}
}

// Template is the value as written, with its variables unexpanded.
func (s Secret) Template() string {
	if s.template == nil {
		return ""
	}
	return *s.template
}

// Reveal expands the variables and reads the files, anew each time. If one is missing or empty, the error is a [SecretError].
func (s Secret) Reveal() (string, error) {
	value, err := Expand(s.Template(), s.lookup)
	if err != nil {
		return "", &SecretError{s.origin, err}
	}
	return value, nil
}

// Parts returns what its variables and files hold, for keeping them out of text that others wrote.
func (s Secret) Parts() (parts []string) {
	_, _ = Expand(s.Template(), func(name string) (string, error) { // Reveal reports what is missing.
		value, err := s.lookup(name)
		if err == nil {
			parts = append(parts, value)
		}
		return value, err
	})
	return parts
}

func (s Secret) lookup(name string) (string, error) {
	if path, ok := strings.CutPrefix(name, "file:"); ok {
		return s.read(strings.TrimSpace(path))
	}
	value, err := Variable(name)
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

// A SecretError says which secret cannot be used, and never what it holds.
type SecretError struct {
	Origin string
	Err    error
}

func (e *SecretError) Error() string { return strings.TrimPrefix(e.Origin+": "+e.Err.Error(), ": ") }
func (e *SecretError) Unwrap() error { return e.Err }

func (Secret) String() string { return redacted }

// Format hides the value from every verb, %#v and %d included.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redacted) }

// MarshalText hides the value from encoders and loggers.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// MakeWebhookKey is advice for those who have no key.
const MakeWebhookKey = "make one with: echo whsec_$(openssl rand -base64 32)"

// RevealToken is Reveal without the line break that a file leaves at the end. An absent secret is "".
func (s Secret) RevealToken() (string, error) {
	return s.revealIf(func(string) error { return nil })
}

// RevealURL is RevealToken for an address whose query may hold a credential.
func (s Secret) RevealURL() (string, error) {
	return s.revealIf(func(value string) error {
		address, _, _ := strings.Cut(value, "?")
		_, err := ParseSecureURL(address)
		return err
	})
}

// RevealWebhookKey is RevealToken for a Standard Webhooks key.
func (s Secret) RevealWebhookKey() (string, error) {
	return s.revealIf(func(value string) error {
		if key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(value, "whsec_")); err != nil || len(key) < 24 || len(key) > 64 {
			return errors.New("is not 24 to 64 bytes in base64; " + MakeWebhookKey)
		}
		return nil
	})
}

func (s Secret) revealIf(check func(string) error) (string, error) {
	if s.template == nil {
		return "", nil
	}
	value, err := s.Reveal()
	if err != nil {
		return "", err
	}
	if value = strings.TrimSpace(value); value == "" || strings.ContainsFunc(value, IllegalInHeader) {
		err = errors.New("is empty or has a control character; give the secret alone")
	} else {
		err = check(value)
	}
	if err != nil {
		return "", &SecretError{s.origin, err}
	}
	return value, nil
}

// IllegalInHeader reports whether no HTTP header can carry the character.
func IllegalInHeader(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }
