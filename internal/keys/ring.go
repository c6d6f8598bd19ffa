package keys

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nodgate/nodgate/internal/store/log"
)

// Needs are the keys that a process has to hold besides the decision key's public half.
// It needs the account key only if a backend has as_caller.
type Needs struct{ Decision, Call, Data, Audit, Account bool }

// Has reports whether a key is among them.
func (n Needs) Has(name Name) bool {
	return map[Name]bool{Decision: n.Decision, Call: n.Call, Data: n.Data, Audit: n.Audit, Account: n.Account}[name]
}

// A Ring is the keys of one process, checked against the store. Processes with
// different keys would refuse each other's decisions, and miss duplicate calls.
type Ring struct {
	Dir Dir
	// Chain is nil unless the process needs the data key.
	Chain   *Chain
	Account *AccountKey

	log   log.Log
	needs Needs

	mu       sync.Mutex
	recorded ed25519.PublicKey
	// signers go by their public halves. One whose file has gone since still signs, so that a rotation can make up for the loss.
	signers map[string]ed25519.PrivateKey
}

// An Access says what Open may write.
type Access int

const (
	// Use makes only the call key, for a keychain that has never had one.
	Use Access = iota
	// Establish makes and records every key that the store has no record of, which is safe only while nothing rests on them.
	Establish
)

// Open checks the keys that a process needs.
func Open(ctx context.Context, dir Dir, keysLog log.Log, needs Needs, access Access) (*Ring, error) {
	r := &Ring{Dir: dir, Account: &AccountKey{dir: dir, log: keysLog}, log: keysLog, needs: needs, signers: map[string]ed25519.PrivateKey{}}
	if needs.Data {
		r.Chain = &Chain{dir: dir, log: keysLog}
	}
	if access == Establish {
		if err := r.establish(ctx); err != nil {
			return nil, err
		}
	}
	if err := r.Refresh(ctx); err != nil || !needs.Call {
		return r, err
	}
	return r, r.checkCallKey(ctx)
}

func (r *Ring) establish(ctx context.Context) error {
	recorded, err := RecordedDecisionKey(ctx, r.log)
	if recorded == nil && err == nil {
		err = r.establishDecisionKey(ctx)
	}
	if err != nil || r.Chain == nil {
		return err
	}
	if err := r.Chain.Refresh(ctx); !errors.Is(err, errNoChain) {
		return err
	}
	root, err := r.Dir.newest(ctx, Data)
	if err != nil {
		return err
	}
	return r.Chain.begin(ctx, 0, root, Lookups{})
}

func (r *Ring) establishDecisionKey(ctx context.Context) error {
	used, err := r.Dir.Used()
	if err == nil && !used {
		err = r.Dir.Ensure(Decision)
	}
	if err != nil {
		return err
	}
	held, err := r.Dir.Public()
	if err != nil {
		return err
	} else if len(held) == 0 {
		return r.Dir.lacks(Decision, public)
	}
	if _, err := r.log.Append(ctx, log.NewWrite(decisionSubject, 0, held[0])); !errors.Is(err, log.ErrConflict) {
		return err
	}
	return nil
}

// newest returns the newest call key or data key, which it makes if there is none.
func (d Dir) newest(ctx context.Context, name Name) ([]byte, error) {
	if err := d.Ensure(name); err != nil {
		return nil, fmt.Errorf("making the %s key: %w", name, err)
	}
	secrets, err := d.Secrets(ctx, name)
	if err != nil {
		return nil, err
	}
	return secrets[0], nil
}

// RecordedDecisionKey returns the public key that the store says is in force, or nil. Only a file makes it trusted.
func RecordedDecisionKey(ctx context.Context, keysLog log.Log) (ed25519.PublicKey, error) {
	record, err := keysLog.Last(ctx, decisionSubject)
	if record == nil {
		return nil, err
	}
	if len(record.Data) != ed25519.PublicKeySize {
		return nil, log.Damaged("%s is not a key", decisionSubject)
	}
	return record.Data, nil
}

// checkCallKey insists on the file although the keychain has the same key, since the file is what makes up for a lost data key.
func (r *Ring) checkCallKey(ctx context.Context) error {
	if len(r.Chain.current.Load().Calls) == 0 {
		key, err := r.Dir.newest(ctx, Call)
		if err == nil {
			err = r.Chain.change(ctx, nil, func(k *keychain) bool { k.Calls = append(k.Calls, key); return len(k.Calls) == 1 })
		}
		if err != nil {
			return err
		}
	}
	calls := r.Chain.current.Load().Calls
	if _, err := r.Dir.Secret(ctx, Call, Fingerprint(calls[len(calls)-1])); err != nil {
		return err
	}
	return r.Chain.escrow(ctx)
}

// ErrUnrecorded means that the store has no record of a key.
var ErrUnrecorded = errors.New("KEYS has no record of this store's keys")

// Refresh takes up the keys that have replaced others. After [ErrNotHeld] the process can do no more.
func (r *Ring) Refresh(ctx context.Context) error {
	recorded, err := RecordedDecisionKey(ctx, r.log)
	switch {
	case err != nil:
		return err
	case recorded == nil:
		return ErrUnrecorded
	case !recorded.Equal(r.Recorded()):
		if err := r.takeUp(recorded); err != nil {
			return err
		}
	}
	if r.Chain == nil {
		return nil
	}
	if err = r.Chain.Refresh(ctx); errors.Is(err, errNoChain) {
		return ErrUnrecorded
	}
	return err
}

func (r *Ring) takeUp(recorded ed25519.PublicKey) error {
	held, err := r.Dir.Public()
	if err == nil && !containsKey(held, recorded) {
		err = r.Dir.lacks(Decision, public)
	}
	if err == nil && r.needs.Decision {
		_, err = r.Signer(recorded)
	}
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.recorded = recorded
	return nil
}

func containsKey(keys []ed25519.PublicKey, key ed25519.PublicKey) bool {
	return slices.ContainsFunc(keys, func(other ed25519.PublicKey) bool { return other.Equal(key) })
}

// Recorded returns the decision key that the store last said was in force, and that a file here vouches for.
func (r *Ring) Recorded() ed25519.PublicKey {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.recorded
}

// Trusts reports whether a file here has the public key.
func (r *Ring) Trusts(key ed25519.PublicKey) bool {
	held, _ := r.Dir.Public() // A file that cannot be read vouches for nothing.
	return containsKey(held, key)
}

// Signer returns the private half of a decision key.
func (r *Ring) Signer(key ed25519.PublicKey) (ed25519.PrivateKey, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.signers[string(key)] == nil {
		held, err := r.Dir.Private(Decision)
		if err != nil {
			return nil, err
		}
		for _, signer := range held {
			r.signers[string(signer.Public().(ed25519.PublicKey))] = signer
		}
	}
	if signer := r.signers[string(key)]; signer != nil {
		return signer, nil
	}
	return nil, r.Dir.lacks(Decision, private)
}

// InUse returns the fingerprints of the keys that a store records as in force. It takes no key.
func InUse(ctx context.Context, keysLog log.Log) (map[Name]string, error) {
	inUse := map[Name]string{}
	decision, err := RecordedDecisionKey(ctx, keysLog)
	if decision != nil {
		inUse[Decision] = Fingerprint(decision)
	}
	data, _, dataErr := log.Hint[wrapped](ctx, keysLog, chainSubject)
	call, _, callErr := log.Hint[wrapped](ctx, keysLog, escrowSubject)
	inUse[Data], inUse[Call] = data.Key, call.Key
	account, _, accountErr := log.Hint[string](ctx, keysLog, accountSubject)
	if account != "" {
		inUse[Account] = account
	}
	return inUse, errors.Join(err, dataErr, callErr, accountErr)
}
