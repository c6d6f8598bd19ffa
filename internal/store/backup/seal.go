package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"filippo.io/age"

	"github.com/nodgate/nodgate/internal/keys"
)

const stanzaType = "nodgate-data-key"

// A dataKey is a backup's one age recipient. It is a secret, since anybody could make a file for a public key.
type dataKey []byte

// findDataKey returns the one with a fingerprint, or a [MissingKeyError].
func findDataKey(ctx context.Context, dir keys.Dir, fingerprint string) (dataKey, error) {
	key, err := dir.Secret(ctx, keys.Data, fingerprint)
	if errors.Is(err, keys.ErrNotHeld) {
		return nil, &MissingKeyError{Fingerprint: fingerprint, dir: dir}
	}
	return key, err
}

// A MissingKeyError names the data key that a backup is sealed under.
type MissingKeyError struct {
	Fingerprint string
	dir         keys.Dir
}

func (e *MissingKeyError) Error() string {
	where := "no file in " + e.dir.Path + " has it"
	if e.dir.FromCommand(keys.Data) {
		where = "keys.data_command does not print it"
	}
	return fmt.Sprintf("the backup needs the data key with the fingerprint %.32q, and %s", e.Fingerprint, where)
}

// Wrap implements [age.Recipient].
func (k dataKey) Wrap(fileKey []byte) ([]*age.Stanza, error) {
	return []*age.Stanza{{Type: stanzaType, Args: []string{keys.Fingerprint(k)}, Body: keys.WrapBackupKey(k, fileKey)}}, nil
}

// Unwrap implements [age.Identity].
func (k dataKey) Unwrap(stanzas []*age.Stanza) ([]byte, error) {
	if len(stanzas) != 1 {
		return nil, age.ErrIncorrectIdentity
	}
	return keys.UnwrapBackupKey(k, stanzas[0].Body)
}

// sealedUnder returns the fingerprint that the start of an age file names. It refuses a header that is longer than that start.
func sealedUnder(start []byte) (fingerprint string, err error) {
	header, _, whole := bytes.Cut(start, []byte("\n--- "))
	if _, err := fmt.Sscanf(string(header), "age-encryption.org/v1\n-> "+stanzaType+" %s\n", &fingerprint); err != nil || !whole {
		return "", ErrDamaged
	}
	return fingerprint, nil
}

// unseal returns a reader that passes on only what it has authenticated, and reaches its end only with the whole file.
func (k dataKey) unseal(sealed io.Reader) (io.Reader, error) {
	plain, err := age.Decrypt(sealed, k)
	return plain, asDamage(err)
}

// asDamage blames the file for every failure but that of the disk.
func asDamage(err error) error {
	if _, disk := errors.AsType[*fs.PathError](err); err == nil || disk {
		return err
	}
	return ErrDamaged
}
