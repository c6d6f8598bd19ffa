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
	"github.com/nodgate/nodgate/internal/store"
)

// ErrVoid does not say which of the three it was, since the remedy is the same.
var ErrVoid = intent.Refuse(intent.CodeInvalid, "This link or code has expired, was used already, or is incomplete. Ask for a new one.")

var encoding = base64.RawURLEncoding

// A Box seals values for one purpose. What it seals, no other box opens.
type Box[T any] struct {
	aead  cipher.AEAD
	spent store.Bucket[struct{}]
}

type envelope[T any] struct {
	Value   T     `json:"v"`
	Expires int64 `json:"e"`
}

// New derives a box's key from the decision key.
func New[T any](s *store.Store, key ed25519.PrivateKey, purpose string) Box[T] {
	// None of these fails on a key of 32 bytes.
	derived, _ := hkdf.Key(sha256.New, key.Seed(), nil, "nodgate seal v1 "+purpose, 32)
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return Box[T]{aead: aead, spent: store.NewBucket[struct{}](s, "spent")}
}

// Seal returns a ticket that is fit for a URL or a cookie.
func (b Box[T]) Seal(value T, expires time.Time) string {
	// Boxes hold plain structs, which fail to encode only on text that is not UTF-8. That ticket opens nothing.
	plain, _ := json.Marshal(envelope[T]{Value: value, Expires: expires.UnixMilli()})
	return encoding.EncodeToString(b.aead.Seal(nil, nil, plain, nil))
}

// Open returns a ticket's value, whether or not it has been spent.
func (b Box[T]) Open(ticket string) (T, error) {
	e, err := b.open(ticket)
	return e.Value, err
}

func (b Box[T]) open(ticket string) (e envelope[T], err error) {
	sealed, err := encoding.DecodeString(ticket)
	// A ticket has one spelling, so that its text can name it once it is spent.
	if err != nil || encoding.EncodeToString(sealed) != ticket {
		return e, ErrVoid
	}
	plain, err := b.aead.Open(nil, nil, sealed, nil)
	if err != nil || json.Unmarshal(plain, &e) != nil || time.Now().UnixMilli() >= e.Expires {
		return envelope[T]{}, ErrVoid
	}
	return e, nil
}

// Peek is Open for a ticket that has not been spent. It spends nothing.
func (b Box[T]) Peek(ctx context.Context, ticket string) (value T, err error) {
	e, err := b.open(ticket)
	if err == nil {
		err = b.Unmarked(ctx, ticket)
	}
	if err != nil {
		return value, err
	}
	return e.Value, nil
}

// Spend returns a ticket's value once, however many replicas are asked.
func (b Box[T]) Spend(ctx context.Context, ticket string) (value T, err error) {
	e, err := b.open(ticket)
	if err == nil {
		err = b.Mark(ctx, ticket, time.UnixMilli(e.Expires))
	}
	if err != nil {
		return value, err
	}
	return e.Value, nil
}

// Mark spends anything that has a unique name and an expiry, or returns ErrVoid.
func (b Box[T]) Mark(ctx context.Context, name string, expires time.Time) error {
	// The mark outlasts the thing by a minute, for clocks that disagree.
	_, err := b.spent.Put(ctx, name, 0, struct{}{}, time.Until(expires)+time.Minute)
	if errors.Is(err, store.ErrConflict) {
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
