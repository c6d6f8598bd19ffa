package openapi

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// stamp is a file's first line, by which a later import knows whether somebody has edited the rest.
func stamp(text string) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("# Written by nodgate import, which replaces it only while it is unedited (%x).", sum[:8])
}

// Save writes the file. Unless forced, it replaces only one that is as an import left it.
func (r *Result) Save(path string, force bool) error {
	old, err := os.ReadFile(path) //nolint:gosec // The operator names the file.
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	first, rest, _ := strings.Cut(strings.ReplaceAll(strings.TrimPrefix(string(old), "\uFEFF"), "\r\n", "\n"), "\n")
	if len(old) > 0 && first != stamp(rest) && !force {
		return fmt.Errorf("%s has edits that an import would lose; write to another file with --out and compare the two, or replace it with --force", path)
	}
	// A reload must never find half of the file. The draft is hidden, so that no pattern includes it.
	draft := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil { //nolint:gosec // It holds no secret.
		return err
	}
	if err := os.WriteFile(draft, []byte(stamp(r.Text)+"\n"+r.Text), 0o644); err != nil { //nolint:gosec // Nor does this.
		return err
	}
	return os.Rename(draft, path)
}
