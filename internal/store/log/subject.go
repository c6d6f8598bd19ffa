package log

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/nodgate/nodgate/internal/intent"
)

// tenantTokens spares each step of a flow several hashes.
var tenantTokens = NewCache[string, string](4096)

// TenantToken stands for a tenant in subjects, in which no token is text that somebody chose.
func TenantToken(tenant string) string {
	token, known := tenantTokens.Peek(tenant)
	if !known {
		token = intent.Hash("tenant", tenant)[:24]
		tenantTokens.Add(tenant, token)
	}
	return token
}

// NewCache returns one that remembers the values that were used last. Its size is at least one.
func NewCache[K comparable, V any](size int) *lru.Cache[K, V] {
	cache, _ := lru.New[K, V](max(size, 1)) // It fails only for a size below one.
	return cache
}
