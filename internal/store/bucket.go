package store

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
)

const channelSubjects = "$KV.CHANNELS."

// A Bucket is one kind of the state that approval channels keep, such as where
// a card was posted. It is not signed, so it is never authority.
type Bucket[T any] struct {
	store *Store
	kind  string
}

// NewBucket returns the values of a kind, which is one word.
func NewBucket[T any](s *Store, kind string) Bucket[T] { return Bucket[T]{store: s, kind: kind} }

func (b Bucket[T]) subject(key string) string {
	return channelSubjects + b.kind + "." + intent.Hash(key)[:32]
}

// Get returns a key's value and revision, or nil and zero.
func (b Bucket[T]) Get(ctx context.Context, key string) (*T, uint64, error) {
	msg, err := b.store.last(ctx, channelsStream, b.subject(key))
	if msg == nil {
		return nil, 0, err
	}
	value, err := decode[T](msg.data)
	return value, msg.seq, err
}

// Put stores a value for at least ttl, or returns ErrConflict if the key is no longer at that revision.
func (b Bucket[T]) Put(ctx context.Context, key string, revision uint64, value T, ttl time.Duration) (uint64, error) {
	return put(ctx, b.store, channelsStream, b.subject(key), revision, value, ttl)
}
