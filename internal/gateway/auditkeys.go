package gateway

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

// The audit keys are numbered, and the highest signs. The log itself records
// which have signed, so they need no fingerprint.
const auditKeyFile = "audit.%d.key"

// auditGenerations returns the numbers of the audit keys, highest first.
func (k keyring) auditGenerations() (numbers []int, err error) {
	files, err := os.ReadDir(k.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		var n int
		if _, err := fmt.Sscanf(file.Name(), auditKeyFile, &n); err == nil && file.Name() == fmt.Sprintf(auditKeyFile, n) {
			numbers = append(numbers, n)
		}
	}
	slices.SortFunc(numbers, func(a, b int) int { return cmp.Compare(b, a) })
	return numbers, err
}

func (k keyring) auditPath(n int) string { return k.path(fmt.Sprintf(auditKeyFile, n)) }

func (k keyring) createAuditKey(n int) error {
	return k.create(func() error { return keyfile.CreatePrivate(k.auditPath(n)) })
}

// audit is the audit service's KeySource.
func (k keyring) audit(newLog bool) (keys []ed25519.PrivateKey, err error) {
	numbers, err := k.auditGenerations()
	switch {
	case err != nil:
		return nil, err
	case len(numbers) == 0 && !newLog:
		return nil, fmt.Errorf("%s has no audit.N.key, and this store already has an audit log; copy the file from the process that made it", k.dir)
	case len(numbers) == 0:
		numbers, err = []int{1}, k.createAuditKey(1)
	}
	keys = make([]ed25519.PrivateKey, len(numbers))
	for i := 0; err == nil && i < len(numbers); i++ {
		keys[i], err = keyfile.ReadPrivate(k.auditPath(numbers[i]))
	}
	return keys, err
}

// AuditKeys reads the checkpoint keys that are here, newest first. It makes none.
func AuditKeys(cfg *config.Config) ([]ed25519.PrivateKey, error) {
	k := keyring{dir: filepath.Join(cfg.DataDir, "keys")}
	if numbers, err := k.auditGenerations(); len(numbers) == 0 {
		return nil, err
	}
	return k.audit(false)
}

// RotateAuditKey makes the next checkpoint key, which an audit service that sees the file takes up.
func RotateAuditKey(cfg *config.Config) (path string, err error) {
	k := keyring{dir: filepath.Join(cfg.DataDir, "keys")}
	numbers, err := k.auditGenerations()
	if err != nil {
		return "", err
	}
	if len(numbers) == 0 {
		return "", fmt.Errorf("%s has no audit key to replace; run this where the audit service runs", k.dir)
	}
	return k.auditPath(numbers[0] + 1), k.createAuditKey(numbers[0] + 1)
}
