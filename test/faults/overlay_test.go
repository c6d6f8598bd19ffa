//go:build unix

package faults_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/test/rig"
)

// An overlay is the text of source files, by path, for one build. What is on disk stays as it is.
type overlay map[string]string

// replace fails the test unless the file has the text exactly once.
func (o overlay) replace(t testing.TB, path, text, with string) {
	t.Helper()
	if o[path] == "" {
		source, err := os.ReadFile(path)
		rig.Must(t, err)
		o[path] = string(source)
	}
	if count := strings.Count(o[path], text); count != 1 {
		t.Errorf("%s has %q %d times, so this change to it has to be written anew", path, text, count)
	}
	o[path] = strings.Replace(o[path], text, with, 1)
}

func (o overlay) build(t testing.TB, name, pkg string) (binary string) {
	t.Helper()
	if t.Failed() {
		t.FailNow()
	}
	dir, replace := t.TempDir(), map[string]string{}
	for path, source := range o {
		replace[path] = filepath.Join(dir, strings.ReplaceAll(path, "/", "_"))
		rig.Must(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	list, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	rig.Must(t, err)
	rig.Must(t, os.WriteFile(filepath.Join(dir, "overlay.json"), list, 0o600))
	binary, err = rig.Program(name, pkg, "-overlay", filepath.Join(dir, "overlay.json"))()
	rig.Must(t, err)
	return binary
}
