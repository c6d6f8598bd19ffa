package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// releasedCommit stores format 1.
const releasedCommit = "911cd5eb35be7d7307f6df3a9693705e111e502a"

func released(t testing.TB) string {
	binary, err := releasedBinary()
	rig.Must(t, err)
	return binary
}

func today(t testing.TB) string {
	binary, err := rig.Binary()
	rig.Must(t, err)
	return binary
}

// releasedBinary builds the release from this repository's history, once for each machine.
var releasedBinary = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "nodgate", "released-"+releasedCommit)
	binary := filepath.Join(dir, "nodgate")
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(dir, "source")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	archive, built := filepath.Join(source, "source.tar"), filepath.Join(source, "built")
	for _, step := range [][]string{
		{"git", "-C", filepath.Join("..", ".."), "archive", "--output", archive, releasedCommit},
		{"tar", "-C", source, "-xf", archive},
		{"go", "-C", source, "build", "-race=false", "-buildvcs=false", "-o", built, "./cmd/nodgate"},
	} {
		cmd := exec.Command(step[0], step[1:]...)
		cmd.Env = append(os.Environ(), "GOWORK=off")
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building the release, which takes a clone that has commit %s: %s: %w\n%s", releasedCommit, step[0], err, output)
		}
	}
	// Only a whole binary gets the name, so test runs that overlap need no lock.
	return binary, os.Rename(built, binary)
})
