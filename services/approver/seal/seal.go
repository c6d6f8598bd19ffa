// Package seal lets the approver service hand a value to a browser or a chat
// and get it back unread and unchanged, on any replica and after a restart.
package seal

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/log"
)

// ErrVoid does not say which of the three it was, since the remedy is the same.
var ErrVoid = intent.Refuse(intent.CodeInvalid, "This link or code has expired, was used already, or is incomplete. Ask for a new one.")

var encoding = base64.RawURLEncoding

// A Press is what boxes are made with.
type Press struct {
	// Keys returns the decision keys whose tickets count, the one that seals first.
	Keys func() []ed25519.PrivateKey
	// Channels is where tickets are marked as spent.
	Channels log.Log
}

// A Box seals values for one purpose. What it seals, no other box opens.
type Box[T any] struct {
	keys    func() []ed25519.PrivateKey
	purpose string
	spent   channels.Bucket[struct{}]
}

type envelope[T any] struct {
	Value   T     `json:"v"`
	Expires int64 `json:"e"`
}

// New returns the box for a purpose.
func New[T any](press Press, purpose string) Box[T] {
	return Box[T]{keys: press.Keys, purpose: purpose, spent: channels.NewBucket[struct{}](press.Channels, "spent")}
}

func (b Box[T]) aead(key ed25519.PrivateKey) cipher.AEAD {
	// None of these fails on a key of 32 bytes.
	derived, _ := hkdf.Key(sha256.New, key.Seed(), nil, "nodgate seal v1 "+b.purpose, 32)
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// Seal returns a ticket that is fit for a URL or a cookie.
func (b Box[T]) Seal(value T, expires time.Time) string {
	// Boxes hold plain structs, which fail to encode only on text that is not UTF-8. That ticket opens nothing.
	plain, _ := json.Marshal(envelope[T]{Value: value, Expires: expires.UnixMilli()})
	keys := b.keys()
	if len(keys) == 0 {
		return ""
	}
	return encoding.EncodeToString(b.aead(keys[0]).Seal(nil, nil, plain, nil))
}

// Open returns a ticket's value, whether or not it has been spent.
func (b Box[T]) Open(ticket string) (T, error) {
	return b.openIf(ticket, func(time.Time) error { return nil })
}

// openIf returns the value of a genuine ticket that has not expired, and passes the check.
func (b Box[T]) openIf(ticket string, check func(expires time.Time) error) (none T, err error) {
	sealed, err := encoding.DecodeString(ticket)
	// A ticket has one spelling, so that its text can name it once it is spent.
	if err != nil || encoding.EncodeToString(sealed) != ticket {
		return none, ErrVoid
	}
	for _, key := range b.keys() {
		var e envelope[T]
		if plain, err := b.aead(key).Open(nil, nil, sealed, nil); err == nil && json.Unmarshal(plain, &e) == nil && time.Now().UnixMilli() < e.Expires {
			if err := check(time.UnixMilli(e.Expires)); err != nil {
				return none, err
			}
			return e.Value, nil
		}
	}
	return none, ErrVoid
}

// Peek is Open for a ticket that has not been spent. It spends nothing.
func (b Box[T]) Peek(ctx context.Context, ticket string) (T, error) {
	return b.openIf(ticket, func(time.Time) error { return b.Unmarked(ctx, ticket) })
}

// Spend returns a ticket's value once, however many replicas are asked.
func (b Box[T]) Spend(ctx context.Context, ticket string) (T, error) {
	return b.openIf(ticket, func(expires time.Time) error { return b.Mark(ctx, ticket, expires) })
}

// Mark spends anything that has a unique name and an expiry, or returns ErrVoid.
func (b Box[T]) Mark(ctx context.Context, name string, expires time.Time) error {
	// The mark outlasts the thing by a minute, for clocks that disagree.
	_, err := b.spent.Put(ctx, name, 0, struct{}{}, time.Until(expires)+time.Minute)
	if errors.Is(err, log.ErrConflict) {
		return ErrVoid
	}
	return err
}

// Unmarked returns ErrVoid after Mark.
func (b Box[T]) Unmarked(ctx context.Context, name string) error {
	_, revision, err := b.spent.Get(ctx, name)
	if revision != 0 {
		return ErrVoid
	}
	return err
}
