// Package interop_test puts nodgate between programs that others wrote. .ci/install.d/node-programs installs them.
package interop_test

import (
	"fmt"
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
	return programs(filepath.Dir(rig.Installed(t, "node-programs", "installed")))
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
