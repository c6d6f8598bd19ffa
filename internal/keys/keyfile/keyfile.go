// Package keyfile keeps Ed25519 keys and random secrets in PEM files.
//
// A file appears whole or not at all, and is never overwritten: creating one
// that exists fails with [fs.ErrExist]. Reading one that is missing fails with
// [fs.ErrNotExist].
package keyfile

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

const (
	privateBlock = "PRIVATE KEY"
	publicBlock  = "PUBLIC KEY"
	secretBlock  = "NODGATE SECRET"
	secretBytes  = 32
)

// Create generates a key pair and stores its halves at the two paths.
func Create(privatePath, publicPath string) (ed25519.PrivateKey, error) {
	// The private half goes first, so a crash cannot leave a public key that nobody can sign for.
	private, err := CreatePrivate(privatePath)
	if err != nil {
		return nil, err
	}
	if err := WritePublic(publicPath, private.Public().(ed25519.PublicKey)); err != nil {
		return nil, errors.Join(err, os.Remove(privatePath))
	}
	return private, nil
}

// WritePublic stores a public key.
func WritePublic(path string, key ed25519.PublicKey) error {
	der, err := x509.MarshalPKIXPublicKey(key)
	if err != nil {
		return err
	}
	return write(path, publicBlock, der, 0o644)
}

// WriteSecret stores a secret.
func WriteSecret(path string, secret []byte) error { return write(path, secretBlock, secret, 0o600) }

// CreatePrivate generates a key whose public half needs no file.
func CreatePrivate(path string) (ed25519.PrivateKey, error) {
	_, private, _ := ed25519.GenerateKey(nil) // The system's source of randomness never fails.
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	return private, write(path, privateBlock, der, 0o600)
}

// ReadPrivate reads a private key from a file that only its owner can access.
func ReadPrivate(path string) (ed25519.PrivateKey, error) {
	der, err := readOwn(path, privateBlock)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	key, ok := parsed.(ed25519.PrivateKey)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s does not hold an Ed25519 private key", path)
	}
	return key, nil
}

// ReadPublic reads a public key.
func ReadPublic(path string) (ed25519.PublicKey, error) {
	der, err := read(path, publicBlock)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParsePKIXPublicKey(der)
	key, ok := parsed.(ed25519.PublicKey)
	if err != nil || !ok {
		return nil, fmt.Errorf("%s does not hold an Ed25519 public key", path)
	}
	return key, nil
}

// CreateSecret generates 32 random bytes and stores them at path.
func CreateSecret(path string) ([]byte, error) {
	secret := make([]byte, secretBytes)
	_, _ = rand.Read(secret) // documented never to fail
	if err := WriteSecret(path, secret); err != nil {
		return nil, err
	}
	return secret, nil
}

// ReadSecret reads a secret from a file that only its owner can access.
func ReadSecret(path string) ([]byte, error) {
	secret, err := readOwn(path, secretBlock)
	if err != nil {
		return nil, err
	}
	if len(secret) != secretBytes {
		return nil, fmt.Errorf("%s holds a secret of %d bytes, not %d", path, len(secret), secretBytes)
	}
	return secret, nil
}

// Copy stores a key under a second path. It is no error if the same key is there already.
func Copy(from, to string) error {
	text, err := os.ReadFile(filepath.Clean(from))
	if err != nil {
		return err
	}
	block, _ := pem.Decode(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if block == nil {
		return fmt.Errorf("%s is not a PEM file", from)
	}
	if there, err := read(to, block.Type); err == nil && bytes.Equal(there, block.Bytes) {
		return nil
	}
	return write(to, block.Type, block.Bytes, 0o600)
}

func readOwn(path, blockType string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if mode := info.Mode().Perm(); !private(info) {
		return nil, fmt.Errorf("%s is open to other users (mode %04o): run chmod 600 on it", path, mode)
	}
	return read(path, blockType)
}

func read(path, blockType string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if block == nil || block.Type != blockType {
		return nil, fmt.Errorf("%s is not a PEM file that starts with -----BEGIN %s-----", path, blockType)
	}
	return block.Bytes, nil
}

func write(path, blockType string, content []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".key-*")
	if err != nil {
		return err
	}
	err = errors.Join(pem.Encode(draft, &pem.Block{Type: blockType, Bytes: content}), draft.Chmod(mode), draft.Sync(), draft.Close())
	if err == nil {
		// Unlike a rename, a link fails if the name is taken.
		err = os.Link(draft.Name(), path)
	}
	err = errors.Join(err, os.Remove(draft.Name()))
	if errors.Is(err, fs.ErrExist) {
		return &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	if err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes the names in a directory survive a power loss.
func SyncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory opened for reading.
	}
	dir, err := os.Open(filepath.Clean(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
