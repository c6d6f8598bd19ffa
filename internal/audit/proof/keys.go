package proof

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/mod/sumdb/note"
)

const byteOrderMark = "\ufeff"

// A Signer is the checkpoint key under a log's name.
type Signer struct {
	note.Verifier
	// Public is the key's text, as a verifier takes it.
	Public  string
	private ed25519.PrivateKey
}

// NewSigner names a key.
func NewSigner(name string, key ed25519.PrivateKey) (*Signer, error) {
	public, err := note.NewEd25519VerifierKey(name, key.Public().(ed25519.PublicKey))
	if err != nil {
		return nil, err
	}
	verifier, err := note.NewVerifier(public)
	return &Signer{Verifier: verifier, Public: public, private: key}, err
}

// PublicKey returns the bare key in a verifier key's text, or nil.
func PublicKey(text string) ed25519.PublicKey {
	if _, err := note.NewVerifier(text); err != nil {
		return nil
	}
	key, _ := base64.StdEncoding.DecodeString(strings.SplitN(text, "+", 3)[2]) // NewVerifier has decoded it.
	return key[1:]                                                             // The first byte names the algorithm.
}

// Sign makes a Signer a [note.Signer]. It never fails.
func (s *Signer) Sign(message []byte) ([]byte, error) { return ed25519.Sign(s.private, message), nil }

// note signs lines. The first says what they are, so no kind of note can pass for another.
func (s *Signer) note(lines ...string) (string, error) {
	signed, err := note.Sign(&note.Note{Text: strings.Join(lines, "\n") + "\n"}, s)
	return string(signed), err
}

// Keys are the public keys that a reader trusts.
type Keys []note.Verifier

// CompromisedMark goes before a key in a list, and outweighs the same key without it.
const CompromisedMark = "compromised:"

// A compromised key may be in other hands, so its signature proves nothing.
type compromised struct{ note.Verifier }

func isCompromised(key note.Verifier) bool { _, is := key.(compromised); return is }

// ParseKeys reads verifier keys that white space separates.
func ParseKeys(text string) (keys Keys, err error) {
	marked := map[string]bool{}
	for field := range strings.FieldsSeq(strings.TrimPrefix(text, byteOrderMark)) {
		public, has := strings.CutPrefix(field, CompromisedMark)
		marked[public] = marked[public] || has
	}
	for _, public := range slices.Sorted(maps.Keys(marked)) {
		key, err := note.NewVerifier(public)
		if err != nil {
			return nil, errors.New("it is not a list of verifier keys")
		}
		if marked[public] {
			key = compromised{key}
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("it holds no key")
	}
	return keys, nil
}

// Signed reports whether one of the keys made the signature.
func (k Keys) Signed(message, signature []byte) bool {
	return slices.ContainsFunc(k, func(key note.Verifier) bool { return !isCompromised(key) && key.Verify(message, signature) })
}

// withCompromised returns keys that trust the compromised ones too.
func (k Keys) withCompromised() Keys {
	all := slices.Clone(k)
	for i, key := range all {
		if marked, is := key.(compromised); is {
			all[i] = marked.Verifier
		}
	}
	return all
}

// open returns the lines of a note that one of the keys signed.
func (k Keys) open(signed string) ([]string, error) {
	opened, err := note.Open([]byte(signed), note.VerifierList(k...))
	if unknown, ok := errors.AsType[*note.UnverifiedNoteError](err); ok {
		by := unknown.Note.UnverifiedSigs[0]
		return nil, fmt.Errorf("it is signed by %s+%08x, which is not among the keys given; it is another log's, or the key has been rotated since you saved it", by.Name, by.Hash)
	} else if err != nil {
		return nil, errors.New("its signature does not hold, so it was edited")
	}
	if by := opened.Sigs[0]; slices.ContainsFunc(k, func(key note.Verifier) bool {
		return isCompromised(key) && key.Name() == by.Name && key.KeyHash() == by.Hash
	}) {
		return nil, fmt.Errorf("it is signed by %s+%08x, which was replaced as compromised; get it from the gateway again", by.Name, by.Hash)
	}
	return strings.Split(strings.TrimSuffix(opened.Text, "\n"), "\n"), nil
}
