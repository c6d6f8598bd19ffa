// Package channels keeps what approval channels remember, such as where a card was posted. It is not signed, so it is never authority.
package channels

import (
	"context"
	"math"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/log"
)

const subjects = "$KV.CHANNELS."

// The kinds that sign somebody in.
const (
	Sessions    = "session"
	Invitations = "invitation"
	Grants      = "grant"
)

// SignEverybodyOut removes every value of those kinds.
func SignEverybodyOut(ctx context.Context, channelsLog log.Remover) error {
	for _, kind := range []string{Sessions, Invitations, Grants} {
		if err := channelsLog.Purge(ctx, subjects+kind+".*", math.MaxInt64); err != nil {
			return err
		}
	}
	return nil
}

// A Bucket is one kind of value.
type Bucket[T any] struct {
	log  log.Log
	kind string
}

// NewBucket returns the values of a kind, which is one word.
func NewBucket[T any](channelsLog log.Log, kind string) Bucket[T] {
	return Bucket[T]{log: channelsLog, kind: kind}
}

func (b Bucket[T]) subject(key string) string { return subjects + b.kind + "." + intent.Hash(key)[:32] }

// Get returns a key's value and revision, or nil and zero.
func (b Bucket[T]) Get(ctx context.Context, key string) (*T, uint64, error) {
	return log.Get[T](ctx, b.log, b.subject(key))
}

// Put stores a value for at least ttl, or returns [log.ErrConflict] if the key is no longer at that revision.
func (b Bucket[T]) Put(ctx context.Context, key string, revision uint64, value T, ttl time.Duration) (uint64, error) {
	return log.PutFor(ctx, b.log, b.subject(key), revision, value, ttl)
}
