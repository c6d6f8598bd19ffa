package keys

import (
	"bytes"
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

// The subjects of KEYS that this package writes.
const (
	decisionSubject = "nodgate.keys.decision"
	chainSubject    = "nodgate.keys.chain"
	escrowSubject   = "nodgate.keys.escrow"
)

// A keychain is the secrets that the store keeps, sealed under the data key. Replacing that key seals only this again.
type keychain struct {
	// Secrets seal stored text. The last one is in use, and each begins with its ID.
	Secrets [][]byte `json:"secrets"`
	// Roots are the fingerprints of the data keys so far.
	Roots []string `json:"roots"`
	// Recovered is set if the keychain took the place of one whose data key was lost.
	Recovered bool `json:"recovered,omitzero"`
	Lookups
}

// Lookups are the secrets by which stored things are found. Without them a call could run
// twice, so a copy is sealed under the call key: either of the two keys makes up for the loss of the other.
type Lookups struct {
	// Naming keys the names of budgets' accounts. It never changes.
	Naming []byte `json:"naming"`
	// Calls holds the call keys by generation. One that is lost is empty.
	Calls []intent.Hasher `json:"calls"`
}

const secretIDBytes = 4

func newSecret() []byte { return random(secretIDBytes + secretBytes) }

func (k *keychain) secret(id []byte) []byte {
	if i := slices.IndexFunc(k.Secrets, func(secret []byte) bool { return bytes.HasPrefix(secret, id) }); i >= 0 {
		return k.Secrets[i]
	}
	return nil
}

// A wrapped value is sealed under a key that is not in the store.
type wrapped struct {
	// Key is the fingerprint of that key.
	Key    string `json:"key"`
	Sealed []byte `json:"sealed"`
}

func putWrapped[T any](ctx context.Context, l log.Log, subject string, after uint64, key []byte, value T) (uint64, error) {
	plain, err := log.Encode(value)
	if err != nil {
		return 0, err
	}
	return log.Put(ctx, l, subject, after, wrapped{Key: Fingerprint(key), Sealed: seal(nil, deriveAEAD(key, subject), plain, nil)})
}

// unwrap returns nil if none of the keys is the one.
func unwrap[T any](w *wrapped, subject string, keys [][]byte) (value *T, key []byte, err error) {
	i := slices.IndexFunc(keys, func(key []byte) bool { return Fingerprint(key) == w.Key })
	if i < 0 {
		return nil, nil, nil
	}
	plain, err := open(deriveAEAD(keys[i], subject), w.Sealed, nil)
	if err != nil {
		return nil, nil, log.Damaged("%s cannot be opened with its key", subject)
	}
	value, err = log.Decode[T](plain)
	return value, keys[i], err
}

// A Chain is the store's keychain, opened. Only the services that need stored text have one.
type Chain struct {
	dir     Dir
	log     log.Log
	current atomic.Pointer[keychain]

	mu sync.Mutex
	// root is the data key that the record at revision is sealed under.
	root     []byte
	revision uint64
}

var (
	errNoChain         = errors.New("the store has no keychain")
	errReplacedDataKey = log.Damaged("the keychain is sealed under a data key that had been replaced")
)

// Refresh takes up a keychain that another process has changed.
func (c *Chain) Refresh(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refresh(ctx)
}

func (c *Chain) refresh(ctx context.Context) error {
	stored, revision, err := log.Get[wrapped](ctx, c.log, chainSubject)
	switch {
	case err != nil:
		return fmt.Errorf("reading the keychain: %w", err)
	case stored == nil:
		return errNoChain
	case revision <= c.revision:
		return nil
	}
	roots := [][]byte{c.root}
	if stored.Key != Fingerprint(c.root) {
		if roots, err = c.dir.Secrets(ctx, Data); err != nil {
			return err
		}
	}
	chain, root, err := unwrap[keychain](stored, chainSubject, roots)
	if chain == nil && err == nil {
		err = c.dir.lacks(Data, private)
	}
	if known := c.current.Load(); err == nil && known != nil && slices.Contains(known.Roots[:len(known.Roots)-1], stored.Key) {
		err = errReplacedDataKey
	}
	if err == nil {
		c.current.Store(chain)
		c.root, c.revision = root, revision
	}
	return err
}

// change stores what edit makes of the keychain, under root or, if that is nil, the same data key.
func (c *Chain) change(ctx context.Context, root []byte, edit func(*keychain) (changed bool)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		if err := c.refresh(ctx); err != nil {
			return err
		}
		next := *c.current.Load()
		next.Secrets, next.Roots, next.Calls = slices.Clip(next.Secrets), slices.Clip(next.Roots), slices.Clip(next.Calls)
		if !edit(&next) {
			return nil
		}
		under := root
		if under == nil {
			under = c.root
		}
		if _, err := putWrapped(ctx, c.log, chainSubject, c.revision, under, next); !errors.Is(err, log.ErrConflict) {
			return errors.Join(err, c.refresh(ctx))
		}
	}
}

// begin stores a keychain that opens no text sealed so far, and escrows what it keeps. A conflict means that another process has begun one.
func (c *Chain) begin(ctx context.Context, after uint64, root []byte, kept Lookups) error {
	if kept.Naming == nil {
		kept.Naming = random(secretBytes)
	}
	_, err := putWrapped(ctx, c.log, chainSubject, after, root, keychain{Secrets: [][]byte{newSecret()}, Roots: []string{Fingerprint(root)}, Recovered: after > 0, Lookups: kept})
	if err != nil && !errors.Is(err, log.ErrConflict) {
		return err
	}
	if err := c.Refresh(ctx); err != nil || len(kept.Calls) == 0 {
		return err
	}
	return c.escrow(ctx)
}

// Name hides a name that could be guessed from its plain hash, such as that of a business key.
func (c *Chain) Name(name string) string {
	hidden, _ := hkdf.Expand(sha256.New, c.current.Load().Naming, name, 16) // It does not fail for this size.
	return hex.EncodeToString(hidden)
}

// Hasher returns the call key of a generation, or nil if that is lost.
func (c *Chain) Hasher(ctx context.Context, generation int) (intent.Hasher, error) {
	if generation >= len(c.current.Load().Calls) {
		if err := c.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	calls := c.current.Load().Calls
	if generation >= len(calls) {
		return nil, fmt.Errorf("%w: the keychain has no call key of generation %d", log.ErrUnavailable, generation)
	}
	if len(calls[generation]) == 0 {
		return nil, nil
	}
	return calls[generation], nil
}

// escrow sees to it that the newest call key opens a copy of the lookups.
func (c *Chain) escrow(ctx context.Context) error {
	for {
		kept := c.current.Load().Lookups
		key := kept.Calls[len(kept.Calls)-1]
		stored, revision, err := log.Hint[wrapped](ctx, c.log, escrowSubject)
		if err != nil || stored.Key == Fingerprint(key) {
			return err
		}
		if _, err = putWrapped(ctx, c.log, escrowSubject, revision, key, kept); !errors.Is(err, log.ErrConflict) {
			return err
		}
		if err := c.Refresh(ctx); err != nil {
			return err
		}
	}
}
