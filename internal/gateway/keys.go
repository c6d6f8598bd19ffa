package gateway

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/store"
)

// A keyring is the keys directory. Each service loads only its own key from it.
type keyring struct {
	dir   string
	store *store.Store
}

func (g *Gateway) keys() keyring {
	return keyring{dir: filepath.Join(g.cfg.DataDir, "keys"), store: g.store}
}

func (k keyring) path(file string) string { return filepath.Join(k.dir, file) }

func (k keyring) decisionPrivate(ctx context.Context) (ed25519.PrivateKey, error) {
	return loadKey(ctx, k, "decision", "decision.key", keyfile.ReadPrivate, k.createDecisionKey,
		func(key ed25519.PrivateKey) []byte { return key.Public().(ed25519.PublicKey) })
}

func (k keyring) decisionPublic(ctx context.Context) (ed25519.PublicKey, error) {
	return loadKey(ctx, k, "decision", "decision.pub", keyfile.ReadPublic, k.createDecisionKey,
		func(key ed25519.PublicKey) []byte { return key })
}

func (k keyring) createDecisionKey() error {
	_, err := keyfile.Create(k.path("decision.key"), k.path("decision.pub"))
	return err
}

func (k keyring) hasher(ctx context.Context) (intent.Hasher, error) {
	return loadKey(ctx, k, "call", "call.key", keyfile.ReadSecret,
		func() error { _, err := keyfile.CreateSecret(k.path("call.key")); return err },
		func(key []byte) []byte { return key })
}

// loadKey makes a key only for a store that has never had one. Replicas with
// different keys would refuse each other's decisions and miss duplicate calls.
func loadKey[Key any](ctx context.Context, k keyring, name, file string,
	read func(path string) (Key, error), create func() error, identify func(Key) []byte,
) (key Key, err error) {
	recorded, err := k.store.Fingerprint(ctx, name)
	if err != nil {
		return key, err
	}
	key, err = read(k.path(file))
	if errors.Is(err, fs.ErrNotExist) && recorded == "" {
		if err = k.create(create); err == nil {
			key, err = read(k.path(file))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return key, fmt.Errorf("%s is missing, and this store already has a %s key; copy the file from the process that made it", k.path(file), name)
	} else if err != nil {
		return key, err
	}
	fingerprint := Fingerprint(identify(key))
	if recorded == "" {
		if err := k.store.RecordFingerprint(ctx, name, fingerprint); err != nil {
			return key, err
		}
		recorded, err = k.store.Fingerprint(ctx, name)
	}
	if err == nil && recorded != fingerprint {
		err = fmt.Errorf("%s is not the %s key that this store's other processes use; copy theirs", k.path(file), name)
	}
	return key, err
}

// Fingerprint is what the store records of a secret, or of a key pair's public half.
func Fingerprint(key []byte) string { return intent.Hash("fingerprint", string(key))[:32] }

// create waits its turn, since processes that share the directory can start together.
func (k keyring) create(create func() error) error {
	if err := os.MkdirAll(k.dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(k.dir + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	err := create()
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return errors.Join(err, lock.Unlock())
}
