package identity

import "crypto/ed25519"

// NewLocal returns the local issuer of a key that is not kept in a plain file.
func NewLocal(key ed25519.PrivateKey) *Local { return &Local{key: key} }
