// Package interop_test puts nodgate between programs that others wrote. .ci/install.d/node-programs installs them.
package interop_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

// programs is the directory of node and node_modules.
type programs string

func installed(t *testing.T) programs {
	t.Helper()
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		home, err := os.UserHomeDir()
		rig.Must(t, err)
		cache = filepath.Join(home, ".cache")
	}
	dir := filepath.Join(cache, "nodgate", "node-programs")
	if _, err := os.Stat(filepath.Join(dir, "installed")); err != nil {
		t.Skip("the Node programs are not installed; run .ci/install.d/node-programs")
	}
	return programs(dir)
}

func (p programs) node() string { return filepath.Join(string(p), "node") }

// codeCache is the variable with which Node keeps compiled code between processes and runs.
func (p programs) codeCache() string {
	return "NODE_COMPILE_CACHE=" + filepath.Join(string(p), "code-cache")
}

func (p programs) bin(name string) string {
	return filepath.Join(string(p), "node_modules", ".bin", name)
}

// command is the value of an upstream's command key.
func (p programs) command(name, argument string) string {
	return fmt.Sprintf("[%q, %q, %q]", p.node(), p.bin(name), argument)
}
