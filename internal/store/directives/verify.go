package directives

import (
	"context"
	"crypto/ed25519"
	"errors"
	"math"
	"slices"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/store/log"
)

var (
	// ErrUnreadable means that a record is no directive that a decision key signed.
	ErrUnreadable = errors.New("the directive cannot be read or verified")
	// ErrRetiredKey means that a directive was signed by a key that had been replaced, and does not count.
	ErrRetiredKey = errors.New("the directive is signed by a key that had been replaced")
)

// Verify returns the directive in a record that the book has seen, without its text.
func (b *Book) Verify(record *log.Record) (*control.Event, error) {
	e := decodeBare(record)
	if e == nil {
		return nil, ErrUnreadable
	}
	history := b.Keys()
	signers := history.DecisionsUpTo(record.Seq)
	if r := e.Rotation; r != nil && history.Succeeds(r) {
		// Only a file makes a new key trusted. The old key has no say, since it may be why there is a new one.
		if !signedBy(record, r.Public) || !b.vouched[string(r.Public)] && !b.ring.Trusts(r.Public) {
			return nil, ErrUnreadable
		}
		return e, nil
	}
	switch i := slices.IndexFunc(signers, func(key ed25519.PublicKey) bool { return signedBy(record, key) }); {
	case i < 0:
		return nil, ErrUnreadable
	case i > 0:
		return nil, ErrRetiredKey
	}
	return e, nil
}

// traceBack follows the rotations back from a decision key that is trusted, since each key vouches for the one that it replaced.
// A process therefore needs the file of the newest key only.
func traceBack(ctx context.Context, l log.Log, key ed25519.PublicKey) (first ed25519.PublicKey, vouched map[string]bool, err error) {
	introduced := map[string]*control.Event{}
	for record, err := range log.All(ctx, l, everyTenant, 1) {
		if err != nil {
			return nil, nil, err
		}
		if e := decodeBare(&record); e != nil && e.Rotation != nil && signedBy(&record, e.Rotation.Public) && introduced[string(e.Rotation.Public)] == nil {
			introduced[string(e.Rotation.Public)] = e
		}
	}
	vouched = map[string]bool{}
	// Each step goes back in the log. Otherwise the first key, which no directive introduces, could name a predecessor after it was replaced.
	for before := uint64(math.MaxUint64); ; {
		e := introduced[string(key)]
		if e == nil || e.Seq >= before {
			return key, vouched, nil
		}
		vouched[string(key)], key, before = true, e.Rotation.Previous, e.Seq
	}
}
