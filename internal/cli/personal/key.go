package personal

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"filippo.io/age"
	"golang.org/x/text/unicode/norm"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

const (
	// PassphraseVariable gives a script the passphrase.
	PassphraseVariable = "NODGATE_PASSPHRASE" //nolint:gosec // It is the name.
	minPassphrase      = 8
	// workFactor is scrypt's, as a power of two. An agent can read the file, and guess at leisure.
	workFactor = 17
)

// ErrWrongPassphrase is worth another try.
var ErrWrongPassphrase = errors.New("that is not the passphrase")

// A Key is the issuer's, and so the person's authority. It is only ever in memory.
type Key struct {
	home    Home
	private ed25519.PrivateKey
}

// Issuer mints tokens and enrolment codes.
func (k *Key) Issuer() *identity.Local { return identity.NewLocal(k.private) }

// Locked reports whether the home has a passphrase.
func (h Home) Locked() bool { return h.has(lockedKeyFile) }

// normal gives a passphrase one spelling, whichever keyboard or file it came from.
func normal(passphrase string) string {
	return norm.NFC.String(strings.TrimSpace(strings.TrimPrefix(passphrase, "\ufeff")))
}

// Unlock opens the key, and renews the tokens that are kept. A home that is not locked ignores the passphrase.
func (h Home) Unlock(passphrase string) (*Key, error) {
	conceal()
	k := &Key{home: h}
	var err error
	if h.Locked() {
		k.private, err = h.decrypt(normal(passphrase))
	} else {
		k.private, err = keyfile.ReadPrivate(h.Path(openKeyFile))
	}
	if err != nil {
		return nil, err
	}
	return k, k.keepTokens()
}

func (h Home) decrypt(passphrase string) (ed25519.PrivateKey, error) {
	sealed, err := os.ReadFile(h.Path(lockedKeyFile))
	if err != nil {
		return nil, err
	}
	opener, err := age.NewScryptIdentity(passphrase)
	if err != nil {
		return nil, ErrWrongPassphrase // It is empty.
	}
	var seed []byte
	opened, err := age.Decrypt(bytes.NewReader(sealed), opener)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, ErrWrongPassphrase
	} else if err == nil {
		seed, err = io.ReadAll(opened)
	}
	if err != nil || len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("%s is damaged; delete it, and run nodgate init --personal", h.Path(lockedKeyFile))
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// CheckPassphrase refuses one that is too short.
func CheckPassphrase(passphrase string) error {
	if utf8.RuneCountInString(normal(passphrase)) < minPassphrase {
		return fmt.Errorf("a passphrase needs at least %d characters", minPassphrase)
	}
	return nil
}

// Lock gives the home a passphrase, and a new key, since any process could copy the old one.
// A gateway that is running has to be restarted.
func (h Home) Lock(passphrase string) (*Key, error) {
	if err := CheckPassphrase(passphrase); err != nil {
		return nil, err
	}
	conceal()
	public, private, _ := ed25519.GenerateKey(nil) // The system's source of randomness never fails.
	recipient, err := age.NewScryptRecipient(normal(passphrase))
	if err != nil {
		return nil, err
	}
	recipient.SetWorkFactor(workFactor)
	var sealed bytes.Buffer
	sealer, err := age.Encrypt(&sealed, recipient)
	if err != nil {
		return nil, err
	}
	if _, err := sealer.Write(private.Seed()); errors.Join(err, sealer.Close()) != nil {
		return nil, errors.New("the key could not be encrypted")
	}
	for _, file := range []string{openKeyFile, publicFile} {
		if err := os.Remove(h.Path(file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	k := &Key{home: h, private: private}
	if err := errors.Join(keyfile.WritePublic(h.Path(publicFile), public), k.keepTokens()); err != nil {
		return nil, err
	}
	// This comes last, so that after a crash the next init starts again.
	return k, h.replace(lockedKeyFile, sealed.Bytes())
}
