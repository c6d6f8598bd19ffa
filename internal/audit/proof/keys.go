package proof

import (
	"crypto/ed25519"
	"errors"
	"fmt"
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

// Sign makes a Signer a [note.Signer].
func (s *Signer) Sign(message []byte) ([]byte, error) { return ed25519.Sign(s.private, message), nil }

// note signs lines. The first says what they are, so no kind of note can pass for another.
func (s *Signer) note(lines ...string) (string, error) {
	signed, err := note.Sign(&note.Note{Text: strings.Join(lines, "\n") + "\n"}, s)
	return string(signed), err
}

// Keys are the public keys that a reader trusts.
type Keys []note.Verifier

// ParseKeys reads verifier keys that white space separates.
func ParseKeys(text string) (keys Keys, err error) {
	for _, field := range slices.Compact(slices.Sorted(strings.FieldsSeq(strings.TrimPrefix(text, byteOrderMark)))) {
		key, err := note.NewVerifier(field)
		if err != nil {
			return nil, errors.New("it is not a list of verifier keys")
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
	return slices.ContainsFunc(k, func(key note.Verifier) bool { return key.Verify(message, signature) })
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
	return strings.Split(strings.TrimSuffix(opened.Text, "\n"), "\n"), nil
}
