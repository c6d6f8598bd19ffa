package rig

import (
	"cmp"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var realPrograms = flag.Bool("real", false, "run the slow tests with real programs, and fail if one is not installed")

// Real skips a slow test unless -real is given. It returns the path of a file that a script in .ci/install.d installs.
func Real(t testing.TB, script string, file ...string) string {
	t.Helper()
	if !*realPrograms {
		t.Skip("it needs -real")
	}
	return Installed(t, script, file...)
}

// Installed returns the path of a file that a script in .ci/install.d installs.
func Installed(t testing.TB, script string, file ...string) string {
	t.Helper()
	home, _ := os.UserHomeDir() // Without one, nothing is installed there.
	path := filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "nodgate", script, filepath.Join(file...))
	if _, err := os.Stat(path); err != nil {
		Missing(t, script)
	}
	return path
}

// Missing skips a test that lacks what a script in .ci/install.d installs. With -real, or in .ci/run, it fails the test.
func Missing(t testing.TB, script string) {
	t.Helper()
	end := t.Skipf
	if *realPrograms || os.Getenv("NODGATE_TEST_INSTALLED") != "" {
		end = t.Fatalf
	}
	end("a program is missing; run .ci/install.d/%s", script)
}

// Output runs a command, and ends the test if that fails.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}
