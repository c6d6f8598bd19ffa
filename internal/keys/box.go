package keys

import (
	"context"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"

	"golang.org/x/crypto/chacha20poly1305"
)

// A Box seals text for one purpose. What it seals, no other box opens.
//
// Sealed text is the ID of one of the keychain's secrets, a nonce, and XChaCha20-Poly1305
// under a key that is derived from that secret, the purpose and the salt.
type Box struct {
	chain *Chain
	info  string
}

// Box returns the box for a purpose. With a salt, destroying the salt destroys what the box has sealed.
func (c *Chain) Box(purpose string, salt []byte) Box {
	return Box{chain: c, info: purpose + "\x00" + string(salt)}
}

// ErrUnopenable means that text was changed after it was sealed, or that its key is lost.
var ErrUnopenable = errors.New("sealed text cannot be opened")

// Seal encrypts plain. It opens only together with bound, which stays readable.
func (b Box) Seal(plain, bound []byte) []byte {
	secrets := b.chain.current.Load().Secrets
	newest := secrets[len(secrets)-1]
	return seal(slices.Clone(newest[:secretIDBytes]), deriveAEAD(newest, b.info), plain, bound)
}

// Open is the reverse of Seal. Any error but [ErrUnopenable] can pass.
func (b Box) Open(ctx context.Context, sealed, bound []byte) ([]byte, error) {
	if len(sealed) < secretIDBytes {
		return nil, ErrUnopenable
	}
	id := sealed[:secretIDBytes]
	secret := b.chain.current.Load().secret(id)
	if secret == nil {
		// Another process may have seen a rotation first.
		if err := b.chain.Refresh(ctx); err != nil {
			return nil, err
		}
		if secret = b.chain.current.Load().secret(id); secret == nil {
			return nil, ErrUnopenable
		}
	}
	return open(deriveAEAD(secret, b.info), sealed[secretIDBytes:], bound)
}

func deriveAEAD(secret []byte, info string) cipher.AEAD {
	// Neither fails for these sizes.
	key, _ := hkdf.Expand(sha256.New, secret, "nodgate seal v2 "+info, chacha20poly1305.KeySize)
	aead, _ := chacha20poly1305.NewX(key)
	return aead
}

func seal(out []byte, aead cipher.AEAD, plain, bound []byte) []byte {
	nonce := random(aead.NonceSize())
	out = append(slices.Grow(out, len(nonce)+len(plain)+aead.Overhead()), nonce...)
	return aead.Seal(out, nonce, plain, bound)
}

func open(aead cipher.AEAD, sealed, bound []byte) ([]byte, error) {
	if len(sealed) < aead.NonceSize() {
		return nil, ErrUnopenable
	}
	plain, err := aead.Open(nil, sealed[:aead.NonceSize()], sealed[aead.NonceSize():], bound)
	if err != nil {
		return nil, ErrUnopenable
	}
	return plain, nil
}

func random(n int) []byte {
	bytes := make([]byte, n)
	_, _ = rand.Read(bytes) // It never fails.
	return bytes
}

// A LedgerBox seals amounts. It rests on the same secret as the accounts' names, so that budgets outlast a lost data key.
type LedgerBox struct{ aead cipher.AEAD }

// LedgerBox returns the one that there is.
func (c *Chain) LedgerBox() LedgerBox {
	return LedgerBox{deriveAEAD(c.current.Load().Naming, "ledger")}
}

// Seal is as for a [Box].
func (b LedgerBox) Seal(plain, bound []byte) []byte { return seal(nil, b.aead, plain, bound) }

// Open is the reverse of Seal. Its only error is [ErrUnopenable].
func (b LedgerBox) Open(sealed, bound []byte) ([]byte, error) { return open(b.aead, sealed, bound) }

// WrapBackupKey seals the key of one backup under a data key. Only a holder of that can make or open the result.
func WrapBackupKey(dataKey, fileKey []byte) []byte {
	return seal(nil, deriveAEAD(dataKey, "backup"), fileKey, nil)
}

// UnwrapBackupKey is the reverse of WrapBackupKey. Its only error is [ErrUnopenable].
func UnwrapBackupKey(dataKey, wrapped []byte) ([]byte, error) {
	return open(deriveAEAD(dataKey, "backup"), wrapped, nil)
}
