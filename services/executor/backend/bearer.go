package backend

import (
	"context"
	"sync/atomic"
)

// A Bearer is a caller's own access token, for one attempt.
type Bearer struct {
	// Account is the ID of the account that it belongs to.
	Account, Token string
	// Rejected is set by a backend that was answered 401 to it.
	Rejected atomic.Bool
}

type bearerKey struct{}

// WithBearer has every request that is made for ctx carry the token.
func WithBearer(ctx context.Context, b *Bearer) context.Context {
	return context.WithValue(ctx, bearerKey{}, b)
}

// BearerOf returns nil unless the context is of a call that runs as its caller.
func BearerOf(ctx context.Context) *Bearer {
	b, _ := ctx.Value(bearerKey{}).(*Bearer)
	return b
}
