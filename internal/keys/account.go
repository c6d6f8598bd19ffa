package keys

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/store/log"
)

const accountSubject = "nodgate.keys.account"

// An AccountKey seals what only executors may read. It owes nothing to the keychain, so the data key opens none of that.
// The approver service has its public half, with which it can hand an executor a token.
type AccountKey struct {
	dir Dir
	log log.Log
	// held has the secret halves by fingerprint. One whose file has gone since still works, so that a rotation can make up for the loss.
	held sync.Map
	seen atomic.Value
}

// InForce returns the key's fingerprint, or "" if the store has never had one.
func (k *AccountKey) InForce(ctx context.Context) (string, error) {
	fingerprint, _, err := log.Hint[string](ctx, k.log, accountSubject)
	if err == nil {
		k.seen.Store(fingerprint)
	}
	return fingerprint, err
}

// Seen is what InForce last returned.
func (k *AccountKey) Seen() string {
	fingerprint, _ := k.seen.Load().(string)
	return fingerprint
}

// Establish checks that the key in force is here. For a store without one, it makes and records the first.
func (k *AccountKey) Establish(ctx context.Context) error {
	fingerprint, err := k.InForce(ctx)
	if err != nil {
		return err
	} else if fingerprint != "" {
		_, err = k.Private(fingerprint)
		return err
	}
	if err := k.dir.Ensure(Account); err != nil {
		return fmt.Errorf("as_caller needs an account key, and none can be made here: %w; make one with nodgate keys rotate account", err)
	}
	held, err := k.dir.Fingerprints(ctx, Account)
	if err != nil {
		return err
	} else if len(held) == 0 {
		return fmt.Errorf("as_caller needs an account key, and %s has only its public half; copy account.key here, or run nodgate keys rotate account", k.dir.Path)
	}
	if _, err := log.Put(ctx, k.log, accountSubject, 0, held[0]); err != nil && !errors.Is(err, log.ErrConflict) {
		return err
	}
	return k.Establish(ctx)
}

// Enforce puts a key in force.
func (k *AccountKey) Enforce(ctx context.Context, fingerprint string) error {
	for {
		current, revision, err := log.Hint[string](ctx, k.log, accountSubject)
		if err != nil || current == fingerprint {
			return err
		}
		if _, err = log.Put(ctx, k.log, accountSubject, revision, fingerprint); err != nil && !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// Private returns the secret half with a fingerprint, or [ErrNotHeld].
func (k *AccountKey) Private(fingerprint string) (ed25519.PrivateKey, error) {
	if _, known := k.held.Load(fingerprint); !known {
		files, err := k.dir.Private(Account)
		if err != nil {
			return nil, err
		}
		for _, key := range files {
			k.held.Store(Fingerprint(key.Public().(ed25519.PublicKey)), key)
		}
	}
	if key, known := k.held.Load(fingerprint); known {
		return key.(ed25519.PrivateKey), nil
	}
	return nil, k.dir.lacks(Account, private)
}

// AccountPublics returns the fingerprints of the account keys whose public half is here.
func (d Dir) AccountPublics() ([]string, error) {
	held, err := readAll(d, Account, public, keyfile.ReadPublic)
	return fingerprints(held), err
}

// Public returns the public half of the key in force. Only a file makes it trusted.
func (k *AccountKey) Public(ctx context.Context) (ed25519.PublicKey, error) {
	fingerprint, err := k.InForce(ctx)
	held, heldErr := readAll(k.dir, Account, public, keyfile.ReadPublic)
	if err = errors.Join(err, heldErr); err != nil {
		return nil, err
	}
	if i := slices.Index(fingerprints(held), fingerprint); i >= 0 {
		return held[i], nil
	}
	return nil, k.dir.lacks(Account, public)
}

// Sealed is what an AccountKey has sealed.
type Sealed wrapped

// Seal encrypts plain under the key in force. It opens only together with bound.
func (k *AccountKey) Seal(ctx context.Context, plain, bound []byte) (Sealed, error) {
	fingerprint, err := k.InForce(ctx)
	if err != nil {
		return Sealed{}, err
	}
	key, err := k.Private(fingerprint)
	if err != nil {
		return Sealed{}, err
	}
	return Sealed{Key: fingerprint, Sealed: seal(nil, deriveAEAD(key.Seed(), accountSubject), plain, bound)}, nil
}

// Open is the reverse of Seal.
func (k *AccountKey) Open(s Sealed, bound []byte) ([]byte, error) {
	key, err := k.Private(s.Key)
	if err != nil {
		return nil, err
	}
	return open(deriveAEAD(key.Seed(), accountSubject), s.Sealed, bound)
}
