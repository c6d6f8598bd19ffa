package keyfile_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/internal/keys/keyfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func paths(t *testing.T) (private, public, secret string) {
	dir := filepath.Join(t.TempDir(), "keys")
	return filepath.Join(dir, "private"), filepath.Join(dir, "public"), filepath.Join(dir, "secret")
}

func TestFilesAreReadBackAndNeverOverwritten(t *testing.T) {
	t.Parallel()
	private, public, secret := paths(t)
	key, random := must(keyfile.Create(private, public)), must(keyfile.CreateSecret(secret))
	for _, err := range []error{
		failure(keyfile.Create(private, public+"2")), failure(keyfile.Create(private+"2", public)), failure(keyfile.CreateSecret(secret)),
	} {
		if !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v, want fs.ErrExist", err)
		}
	}
	if !key.Equal(must(keyfile.ReadPrivate(private))) || !must(keyfile.ReadPublic(public)).Equal(key.Public()) ||
		!bytes.Equal(random, must(keyfile.ReadSecret(secret))) {
		t.Error("what was read differs from what was created")
	}
	if left := must(os.ReadDir(filepath.Dir(private))); len(left) != 3 {
		t.Errorf("the directory holds %v, want three files", left)
	}
}

func TestOneOfManyCreatorsWins(t *testing.T) {
	t.Parallel()
	_, _, path := paths(t)
	won := make(chan []byte, 8)
	var creators sync.WaitGroup
	for range cap(won) {
		creators.Go(func() {
			if secret, err := keyfile.CreateSecret(path); err == nil {
				won <- secret
			}
		})
	}
	creators.Wait()
	if n := len(won); n != 1 || !bytes.Equal(<-won, must(keyfile.ReadSecret(path))) {
		t.Errorf("%d creators won, want one whose secret is stored", n)
	}
}

func TestAKeySavedOnWindowsIsTheSameKey(t *testing.T) {
	t.Parallel()
	private, public, _ := paths(t)
	key := must(keyfile.Create(private, public))
	saved := "\uFEFF" + strings.ReplaceAll(string(must(os.ReadFile(public))), "\n", "\r\n")
	if err := os.WriteFile(public, []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	if !must(keyfile.ReadPublic(public)).Equal(key.Public()) {
		t.Error("read another key")
	}
}

func TestWrongFilesAreRefused(t *testing.T) {
	t.Parallel()
	private, public, secret := paths(t)
	for _, err := range []error{failure(keyfile.ReadPrivate(private)), failure(keyfile.ReadPublic(public)), failure(keyfile.ReadSecret(secret))} {
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, want fs.ErrNotExist", err)
		}
	}
	must(keyfile.Create(private, public))
	must(keyfile.CreateSecret(secret))
	want := func(err error, text string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	want(failure(keyfile.ReadPublic(private)), "BEGIN PUBLIC KEY")
	want(failure(keyfile.ReadPrivate(secret)), "BEGIN PRIVATE KEY")
	if runtime.GOOS == "windows" {
		return
	}
	if err := errors.Join(os.Chmod(private, 0o640), os.Chmod(secret, 0o604)); err != nil {
		t.Fatal(err)
	}
	want(failure(keyfile.ReadPrivate(private)), "chmod 600")
	want(failure(keyfile.ReadSecret(secret)), "chmod 600")
}
