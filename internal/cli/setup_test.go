package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHelpAndUsage(t *testing.T) {
	t.Parallel()
	run(t, "").want(0, "demo", "audit tail")
	run(t, "", "help", "approve").want(0, "--digest")
	run(t, "", "deny", "--help").want(0, "--reason")
	run(t, "", "--version").want(0, "nodgate ")
	run(t, "", "aprove").want(2, `"approve"`)
}

func TestInitOverwritesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("/data/\r\nmine"), 0o600))
	run(t, "", "init", dir).want(0, "serve -c")
	if got := read(t, dir, ".gitignore"); got != "/data/\r\nmine\n/issuer.key\n" {
		t.Errorf(".gitignore is %q", got)
	}
	wantPrivate(t, dir, "issuer.key")
	key := read(t, dir, "issuer.key")
	run(t, "", "check", "-c", filepath.Join(dir, "nodgate.yaml")).want(0, "2 tools (1 gated)")

	must(t, os.Remove(filepath.Join(dir, "nodgate.yaml")))
	run(t, "", "init", dir).want(1, "issuer.key already exists")
	if read(t, dir, "issuer.key") != key {
		t.Error("the key changed")
	}
}

func TestCheckAndServeNameTheLine(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "nodgate.yaml")
	run(t, "", "check", "-c", file).want(1, "nodgate init")
	run(t, "", "token", "someone", "--key", filepath.Join(dir, "issuer.key")).want(1, "nodgate init")
	run(t, "", "init", dir).want(0)
	run(t, "", "check", "-c", file, "--services", "MCP").want(1, "nats.url")
	must(t, os.WriteFile(file, []byte("lisen: x\n"+read(t, file)), 0o600))
	for _, command := range []string{"check", "serve"} {
		run(t, "", command, "-c", file).want(1, "nodgate.yaml:1:", "listen")
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	r := run(t, "", "demo").want(0, "a sample approver", "order A-17 is cancelled", "1 payment", "self_approval", "wrong_status")
	if r.err != "" {
		t.Errorf("the demo logged %s", r.err)
	}
}

func TestDevKeepsAWaitingCallAcrossRuns(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "dev")
	up := func() (*process, string) {
		dev := start(t, nil, "dev", "--dir", dir, "--listen", "127.0.0.1:0")
		return dev, dev.await(`"url": "(.*)/mcp"`)
	}
	dev, url := up()
	wantPrivate(t, dir, "agent.token", "approver.token", "approver2.token", "auditor.token")
	agent := user{t, url, read(t, dir, "agent.token")}
	id := agent.ask("cancel_order", dev.await(`cancel_order '(.*)'`))
	run(t, "", "dev", "--dir", t.TempDir(), "--listen", strings.TrimPrefix(url, "http://")).want(1, "is taken", "--listen")
	if code := dev.stop(); code != 0 {
		t.Fatalf("dev ended with %d", code)
	}

	port := read(t, dir, "shop", "port")
	_, agent.url = up()
	if read(t, dir, "shop", "port") != port {
		t.Skip("another program took the shop's port between the runs")
	}
	user{t, agent.url, read(t, dir, "approver2.token")}.run("approve", id, "--yes").want(0)
	agent.run("await", id).want(0, "cancelled")
	user{t, agent.url, read(t, dir, "auditor.token")}.run("audit", "tail").want(0, "approver2")
}

func TestDevRefuses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, "", "init", dir).want(0)
	run(t, "", "dev", "--dir", dir, "--listen", ":0").want(1, "only on loopback")
	run(t, "", "dev", "--dir", dir, "--listen", "127.0.0.1:0").want(1, "not dev's")
}

func wantPrivate(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		info, err := os.Stat(filepath.Join(dir, name))
		if must(t, err); info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}
