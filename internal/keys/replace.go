package keys

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
	"github.com/nodgate/nodgate/internal/store/log"
)

// DataKey returns the fingerprint of the one in force.
func (c *Chain) DataKey() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return Fingerprint(c.root)
}

// CheckDataKey keeps whoever has a replaced data key from putting a keychain of their own in force.
// latest is the fingerprint that the directives name. A process that has just started has seen no earlier keychain, so it goes by the order of its keys.
func (c *Chain) CheckDataKey(ctx context.Context, latest string) error {
	// A rotation may have come between reading the keychain and reading the directives.
	if err := c.Refresh(ctx); err != nil || c.DataKey() == latest {
		return err
	}
	held, err := c.dir.Fingerprints(ctx, Data)
	if i := slices.Index(held, latest); err == nil && i >= 0 && slices.Contains(held[i:], c.DataKey()) {
		return errReplacedDataKey
	}
	return err
}

// DataKeys returns the fingerprints of all that the store has had, oldest first.
func (c *Chain) DataKeys() []string { return c.current.Load().Roots }

// CallKeys is DataKeys for the call keys. The fingerprint of a lost one is empty.
func (c *Chain) CallKeys() []string {
	calls := c.current.Load().Calls
	all := make([]string, len(calls))
	for i, key := range calls {
		if len(key) > 0 {
			all[i] = Fingerprint(key)
		}
	}
	return all
}

// BegunAgain reports whether the data key in force is the one that followed a lost one.
func (c *Chain) BegunAgain() bool {
	k := c.current.Load()
	return k.Recovered && len(k.Roots) == 1
}

// Secret returns the call key or data key with a fingerprint, or [ErrNotHeld].
func (d Dir) Secret(ctx context.Context, name Name, fingerprint string) ([]byte, error) {
	held, err := d.Secrets(ctx, name)
	if i := slices.Index(fingerprints(held), fingerprint); err == nil && i >= 0 {
		return held[i], nil
	}
	return nil, cmp.Or(err, d.lacks(name, private))
}

// ReplaceDataKey seals the keychain under another data key, with a new secret for all text from now on.
func (c *Chain) ReplaceDataKey(ctx context.Context, fingerprint string) error {
	root, err := c.dir.Secret(ctx, Data, fingerprint)
	if err != nil {
		return err
	}
	return c.change(ctx, root, func(k *keychain) bool {
		if slices.Contains(k.Roots, fingerprint) {
			return false
		}
		k.Roots, k.Secrets = append(k.Roots, fingerprint), append(k.Secrets, newSecret())
		return true
	})
}

// AddCallKey makes a call key the keychain's newest.
func (c *Chain) AddCallKey(ctx context.Context, fingerprint string) error {
	key, err := c.dir.Secret(ctx, Call, fingerprint)
	if err == nil {
		err = c.change(ctx, nil, func(k *keychain) bool {
			known := slices.ContainsFunc(k.Calls, func(other intent.Hasher) bool { return bytes.Equal(other, key) })
			k.Calls = append(k.Calls, key)
			return !known
		})
	}
	if err != nil {
		return err
	}
	return c.escrow(ctx)
}

// EraseReplaced overwrites the copies of the keychain that earlier keys open.
func (c *Chain) EraseReplaced(ctx context.Context, remover log.Remover) error {
	for _, subject := range []string{chainSubject, escrowSubject} {
		newest, err := c.log.End(ctx, subject)
		if err == nil {
			err = log.EraseBelow(ctx, c.log, remover, subject, newest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// RecordDecisionKey says which key is in force, so that a process without its file does not start.
func (r *Ring) RecordDecisionKey(ctx context.Context, key ed25519.PublicKey) error {
	for {
		record, err := r.log.Last(ctx, decisionSubject)
		if record == nil || bytes.Equal(record.Data, key) {
			return errors.Join(err, r.Refresh(ctx))
		}
		if _, err := r.log.Append(ctx, log.NewWrite(decisionSubject, record.Seq, key)); err != nil && !errors.Is(err, log.ErrConflict) {
			return err
		}
	}
}

// RestorePublic writes the decision key's public half from the store's record, if no file has it.
func RestorePublic(ctx context.Context, d Dir, keysLog log.Log) error {
	recorded, recordErr := RecordedDecisionKey(ctx, keysLog)
	held, err := d.Public()
	if err = errors.Join(recordErr, err); err != nil || recorded == nil || containsKey(held, recorded) {
		return err
	}
	numbers, err := d.numbers(Decision, private)
	for _, number := range numbers {
		if key, err := keyfile.ReadPrivate(d.file(Decision, number, private)); err == nil && recorded.Equal(key.Public()) {
			return keyfile.WritePublic(d.file(Decision, number, public), recorded)
		}
	}
	if err == nil {
		_, err = d.addFile(Decision, true, func(number int) error { return keyfile.WritePublic(d.file(Decision, number, public), recorded) })
	}
	return err
}

// RestoreCallKey writes the newest call key from the keychain to a file.
func (c *Chain) RestoreCallKey() error {
	calls := c.current.Load().Calls
	_, err := c.dir.addFile(Call, true, func(number int) error {
		return keyfile.WriteSecret(c.dir.file(Call, number, private), calls[len(calls)-1])
	})
	return err
}

// Escrowed returns what a call key here saves from the loss of the data key, or nil if none opens it.
// It is empty if nothing has been stored that rests on it.
func Escrowed(ctx context.Context, d Dir, keysLog log.Log) (*Lookups, error) {
	stored, _, err := log.Get[wrapped](ctx, keysLog, escrowSubject)
	if stored == nil {
		return &Lookups{}, err
	}
	held, err := d.Secrets(ctx, Call)
	if err != nil {
		return nil, err
	}
	kept, _, err := unwrap[Lookups](stored, escrowSubject, held)
	return kept, err
}

// BeginChainAgain replaces a keychain whose data key is lost, and with it every sealed text. Where no call key
// makes up for that, the generations up to callGeneration are lost too, and a new call key follows them.
func BeginChainAgain(ctx context.Context, d Dir, keysLog log.Log, callGeneration int) error {
	kept, err := Escrowed(ctx, d, keysLog)
	if kept == nil && err == nil {
		var key []byte
		key, err = d.fresh(ctx, Call)
		kept = &Lookups{Calls: append(make([]intent.Hasher, callGeneration+1), key)}
	}
	if err != nil {
		return err
	}
	root, err := d.fresh(ctx, Data)
	if err != nil {
		return err
	}
	revision, err := keysLog.End(ctx, chainSubject)
	if err != nil {
		return err
	}
	c := &Chain{dir: d, log: keysLog}
	return c.begin(ctx, revision, root, *kept)
}

// fresh returns a new secret, or the newest that a command prints.
func (d Dir) fresh(ctx context.Context, name Name) ([]byte, error) {
	if !d.FromCommand(name) {
		if _, err := d.Add(name); err != nil {
			return nil, fmt.Errorf("making the %s key: %w", name, err)
		}
	}
	return d.newest(ctx, name)
}
