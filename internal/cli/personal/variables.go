package personal

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes leaves room for a client that keeps its history beside its servers.
const maxFileBytes = 32 << 20

// readText reads a file as editors save it, with or without a byte order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The person names the file.
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", path, maxFileBytes)
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), err
}

// readJSONC admits comments and trailing commas.
func readJSONC[T any](path string) (value T, err error) {
	text, err := readText(path)
	if err != nil {
		return value, err
	}
	if text, err = hujson.Standardize(append(text, '\n')); err == nil {
		err = json.Unmarshal(text, &value)
	}
	if err != nil {
		return value, fmt.Errorf("%s cannot be read; correct its JSON: %w", path, err)
	}
	return value, nil
}

// LoadVariables gives the gateway the same variables whichever client starts it.
func (h Home) LoadVariables() error {
	variables, err := readJSONC[map[string]string](h.Path(EnvFile))
	if err != nil {
		return err
	}
	return export(variables)
}

// export leaves a variable without a value to the environment.
func export(variables map[string]string) error {
	for name, value := range variables {
		if value == "" {
			continue
		}
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("set variable %q: %w", name, err)
		}
	}
	return nil
}
