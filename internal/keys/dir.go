// Package keys holds a gateway's keys: the files that they are in, and what the
// store records so that all its processes use the same ones.
package keys

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

// A Name says what a key is for.
type Name string

const (
	// Decision signs votes and directives.
	Decision Name = "decision"
	// Call keys the hashes by which identical calls meet.
	Call Name = "call"
	// Data is the root of the keys that seal stored text.
	Data Name = "data"
	// Audit signs the audit log.
	Audit Name = "audit"
	// Account seals callers' tokens for backends. A gateway has one only once it needs it.
	Account Name = "account"
)

// Names lists the keys that every gateway has, in the order in which they are replaced: an old decision
// key must sign no other key's directive, and an old data key must seal no new call key.
var Names = []Name{Decision, Data, Call, Audit}

// All is Names and the account key.
var All = append(slices.Clip(Names), Account)

// Fingerprint identifies a secret, or the public half of a pair, and gives nothing away.
func Fingerprint(key []byte) string { return intent.Hash("fingerprint", string(key))[:32] }

// A Dir is the directory of key files. A key that replaces another gets the next
// number, as in data.key and data.2.key. Each method reads the files anew, and returns the newest first.
type Dir struct {
	Path string
	// DataCommand, if set, prints the data keys in place of their files. It runs in CommandDir.
	DataCommand []string
	CommandDir  string
}

const private, public = "key", "pub"

func (d Dir) file(name Name, number int, half string) string {
	if number == 1 && name != Audit {
		return filepath.Join(d.Path, fmt.Sprintf("%s.%s", name, half))
	}
	return filepath.Join(d.Path, fmt.Sprintf("%s.%d.%s", name, number, half))
}

// numbers returns those of a key's files, highest first.
func (d Dir) numbers(name Name, half string) (numbers []int, err error) {
	files, err := os.ReadDir(d.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		number, _ := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(file.Name(), string(name)+"."), "."+half))
		if number = max(number, 1); file.Name() == filepath.Base(d.file(name, number, half)) {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	slices.Reverse(numbers)
	return numbers, err
}

// Files returns the paths of a key's secret files.
func (d Dir) Files(name Name) ([]string, error) {
	return readAll(d, name, private, func(path string) (string, error) { return path, nil })
}

func readAll[Key any](d Dir, name Name, half string, read func(path string) (Key, error)) ([]Key, error) {
	numbers, err := d.numbers(name, half)
	keys := make([]Key, len(numbers))
	for i := 0; err == nil && i < len(numbers); i++ {
		keys[i], err = read(d.file(name, numbers[i], half))
	}
	return keys, err
}

// Private returns the decision keys, the audit keys or the account keys.
func (d Dir) Private(name Name) ([]ed25519.PrivateKey, error) {
	return readAll(d, name, private, keyfile.ReadPrivate)
}

// Public returns the public halves of the decision keys.
func (d Dir) Public() ([]ed25519.PublicKey, error) {
	return readAll(d, Decision, public, keyfile.ReadPublic)
}

// Secrets returns the call keys or the data keys.
func (d Dir) Secrets(ctx context.Context, name Name) ([][]byte, error) {
	if d.FromCommand(name) {
		return d.runDataCommand(ctx)
	}
	return readAll(d, name, private, keyfile.ReadSecret)
}

// FromCommand reports whether the key has no files, because a command prints it.
func (d Dir) FromCommand(name Name) bool { return name == Data && d.DataCommand != nil }

const (
	secretBytes    = 32
	commandTimeout = 30 * time.Second
)

func (d Dir) runDataCommand(ctx context.Context) (secrets [][]byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, d.DataCommand[0], d.DataCommand[1:]...)
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = d.CommandDir, os.Stderr, time.Second
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running keys.data_command: %w", err)
	}
	for word := range bytes.FieldsSeq(bytes.TrimPrefix(output, []byte("\uFEFF"))) {
		secret, err := base64.StdEncoding.DecodeString(string(word))
		if err != nil || len(secret) != secretBytes {
			secrets = nil
			break
		}
		secrets = append(secrets, secret)
	}
	if secrets == nil {
		return nil, errors.New("keys.data_command did not print keys; each line has to be 32 bytes in base64, such as openssl rand -base64 32 prints")
	}
	return secrets, nil
}

// Used reports whether the directory has a decision key, which every gateway that has run has.
func (d Dir) Used() (bool, error) {
	numbers, err := d.numbers(Decision, public)
	return len(numbers) > 0, err
}

// Add makes the next file of a key, and returns its path.
func (d Dir) Add(name Name) (path string, err error) { return d.add(name, true) }

// Ensure makes a key's first file, unless it has one.
func (d Dir) Ensure(name Name) error {
	if files, err := d.Files(name); len(files) > 0 || err != nil || d.FromCommand(name) {
		return err
	}
	_, err := d.add(name, false)
	return err
}

func (d Dir) add(name Name, besideOthers bool) (path string, err error) {
	number, err := d.addFile(name, besideOthers, func(number int) (err error) {
		switch path := d.file(name, number, private); name {
		case Decision, Account:
			_, err = keyfile.Create(path, d.file(name, number, public))
		case Audit:
			_, err = keyfile.CreatePrivate(path)
		default:
			_, err = keyfile.CreateSecret(path)
		}
		return err
	})
	return d.file(name, number, private), err
}

// addFile calls write with a key's next number. It waits its turn, since processes that share the directory can start together.
func (d Dir) addFile(name Name, besideOthers bool, write func(number int) error) (number int, err error) {
	if err := os.MkdirAll(d.Path, 0o700); err != nil {
		return 0, err
	}
	lock := flock.New(d.Path + ".lock")
	if err := lock.Lock(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	privates, privateErr := d.numbers(name, private)
	publics, publicErr := d.numbers(name, public)
	number = slices.Max(slices.Concat(privates, publics, []int{0})) + 1
	if err := errors.Join(privateErr, publicErr); err != nil || number > 1 && !besideOthers {
		return 0, err
	}
	return number, write(number)
}

// ErrNotHeld means that the store uses a key which this process does not have.
var ErrNotHeld = errors.New("the store's key is not here")

func (d Dir) lacks(name Name, half string) error {
	where := fmt.Sprintf("%s has no %s.%s or %[2]s.N.%[3]s with", d.Path, name, half)
	if d.FromCommand(name) {
		where = "keys.data_command does not print"
	}
	return notHeld(fmt.Sprintf("%s the %s key that this store uses; copy it from a process that works, or if it is lost, run: nodgate keys recover %[2]s", where, name))
}

type notHeld string

func (e notHeld) Error() string { return string(e) }
func (notHeld) Unwrap() error   { return ErrNotHeld }
