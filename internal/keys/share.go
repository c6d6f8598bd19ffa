package keys

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

// A Share is one of a key's files, and the directories of a cluster's secrets that it belongs in.
type Share struct {
	File    string   `json:"file"`
	Holders []string `json:"holders"`
}

// Shares says who needs a key, given the file of its secret half. Nobody else may have that.
func Shares(name Name, file string) []Share {
	switch name {
	case Decision:
		return []Share{{strings.TrimSuffix(file, private) + public, []string{"mcp", "approver", "executor", "audit", "provision"}}, {file, []string{"approver"}}}
	case Call:
		return []Share{{file, []string{"mcp"}}}
	case Data:
		return []Share{{file, []string{"mcp", "approver", "executor"}}}
	case Account:
		return []Share{{strings.TrimSuffix(file, private) + public, []string{"approver"}}, {file, []string{"executor"}}}
	default:
		return []Share{{file, []string{"audit"}}}
	}
}

// CopyTo puts the file in each of its holders' directories under secrets, unless it is there.
func (s Share) CopyTo(secrets string) error {
	for _, holder := range s.Holders {
		if _, err := os.Stat(filepath.Join(secrets, holder)); err != nil {
			return fmt.Errorf("%s is not a directory that nodgate credentials made: %w", secrets, err)
		}
		to := filepath.Join(secrets, holder, filepath.Base(s.File))
		if err := keyfile.Copy(s.File, to); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("%s is another key than %s; the directory that you rotate in needs every key that the services have", to, s.File)
		} else if err != nil {
			return err
		}
	}
	return nil
}
