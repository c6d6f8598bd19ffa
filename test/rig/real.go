package rig

import (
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
	cache, err := os.UserCacheDir()
	Must(t, err)
	path := filepath.Join(append([]string{cache, "nodgate", script}, file...)...)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run .ci/install.d/%s", err, script)
	}
	return path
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
