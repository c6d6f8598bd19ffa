//go:build linux

package clients_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/cli/watch"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace/pacetest"
	"github.com/nodgate/nodgate/test/rig"
)

// A laptop is a user's home directory, and a shell that has no variables of nodgate's.
type laptop struct {
	t                    *testing.T
	program, user, state string
	// dir is where commands run, and env is added to their variables.
	dir string
	env []string
}

const passphrase = "correct horse"

// asPerson is the laptop in a script of the person's own.
func (l laptop) asPerson() laptop {
	l.env = []string{"NODGATE_PASSPHRASE=" + passphrase}
	return l
}

// in is the laptop in a project, which is made if need be.
func (l laptop) in(project string) laptop {
	l.dir = filepath.Join(l.user, project)
	rig.Must(l.t, os.MkdirAll(l.dir, 0o700))
	return l
}

// refused returns what a command that has to fail says.
func (l laptop) refused(args ...string) string {
	l.t.Helper()
	said, err := l.command(args...).CombinedOutput()
	if err == nil {
		l.t.Fatalf("nodgate %v succeeded:\n%s", args, said)
	}
	return string(said)
}

func newLaptop(t *testing.T) laptop {
	user := t.TempDir()
	program, err := rig.Binary()
	rig.Must(t, err)
	l := laptop{t: t, program: program, user: user, dir: user, state: filepath.Join(user, ".config", "nodgate")}
	t.Cleanup(func() { _ = l.command("down").Run() })
	return l
}

func (l laptop) command(args ...string) *exec.Cmd {
	cmd := exec.Command(l.program, args...)
	cmd.Env, cmd.Dir = append([]string{"HOME=" + l.user, "PATH=" + l.user}, l.env...), l.dir
	return cmd
}

func (l laptop) run(input string, args ...string) string {
	l.t.Helper()
	cmd := l.command(args...)
	cmd.Stdin = strings.NewReader(input)
	said, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("nodgate %v: %v\n%s", args, err, said)
	}
	return string(said)
}

func (l laptop) write(name, text string) string {
	path := filepath.Join(l.user, name)
	rig.Must(l.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(l.t, os.WriteFile(path, []byte(text), 0o700))
	return path
}

func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// client starts the bridge as a desktop client would.
func (l laptop) client(args []string) (send func(string), next func() message) {
	cmd := l.command(args...)
	in, err := cmd.StdinPipe()
	rig.Must(l.t, err)
	out, err := cmd.StdoutPipe()
	rig.Must(l.t, err)
	rig.Must(l.t, cmd.Start())
	l.t.Cleanup(func() { _ = in.Close(); _ = cmd.Wait() })
	return lines(l.t, in, out)
}

func awaitPhrase(t *testing.T, text func() string, phrase string) {
	t.Helper()
	pacetest.Until(t, func() string {
		if got := text(); !strings.Contains(got, phrase) {
			return fmt.Sprintf("%q is not in:\n%.5000s", phrase, got)
		}
		return ""
	})
}

// watch runs nodgate watch in a terminal, and returns its keyboard and all that it has drawn.
func (l laptop) watch() (keyboard io.Writer, screen func() string) {
	cmd := l.command("watch")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 120})
	rig.Must(l.t, err)
	drawn, err := os.Create(filepath.Join(l.user, "screen"))
	rig.Must(l.t, err)
	var copying sync.WaitGroup
	copying.Go(func() { _, _ = io.Copy(drawn, terminal) })
	l.t.Cleanup(func() {
		_, _ = io.WriteString(terminal, "q")
		if err := cmd.Wait(); err != nil {
			l.t.Errorf("watch: %v", err)
		}
		copying.Wait()
		_, _ = terminal.Close(), drawn.Close()
	})
	screen = func() string { return read(drawn.Name()) }
	awaitPhrase(l.t, screen, "0 waiting")
	return terminal, screen
}

func TestADayOnALaptop(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	const secret = `s3cret "quoted" $HOME\`
	files, err := rig.FilesServer()
	rig.Must(t, err)
	source := fmt.Sprintf(`{"mcpServers": {"files": {"command": %q, "env": {%q: %q}}, "all": {"command": %[1]q, "args": [%[4]q]}}}`, files, "FILES_SECRET", secret, l.user)
	from := l.write("claude_desktop_config.json", source)
	l.write("notify-send", "#!/bin/sh\nprintf '%s\\n' \"$@\" >>\"$HOME/alerts\"\n")

	said := l.asPerson().run("y\n", "init", "--personal", "--from", from)
	rig.Contains(t, said, "only read: read_text_file", "Left out", "all (Claude Desktop)")
	rig.Equal(t, read(from), source)
	rig.Equal(t, strings.Contains(said+read(filepath.Join(l.state, "nodgate.yaml")), "s3cret"), false)
	info, err := os.Stat(filepath.Join(l.state, "env.json"))
	rig.Must(t, err)
	rig.Equal(t, info.Mode().Perm(), 0o600)
	args := []string{"stdio", "--home", l.state}
	rig.Contains(t, said, fmt.Sprintf(`"args":["stdio","--home",%q]`, l.state))

	// Clients that start together share one gateway.
	send, next := l.client(args)
	sendOther, nextOther := l.client(args)
	for range 3 {
		l.client(args)
	}
	send(request(1, "tools/list", ""))
	sendOther(request(1, "resources/read", `"uri":"files:///secret"`))
	rig.Contains(t, next().raw, `"name":"write_file"`)
	rig.Contains(t, nextOther().raw, fmt.Sprintf("%q", secret))
	sendOther(request(2, "prompts/get", `"name":"tidy"`))
	rig.Contains(t, nextOther().raw, "Tidy the files.")
	rig.Equal(t, strings.Count(read(filepath.Join(l.state, "gateway.log")), `"listening"`), 1)

	// A write of a large file waits, shows as a diff, and takes one key.
	keyboard, screen := l.asPerson().watch()
	bulk := strings.Repeat("An unchanged line.\n", 50_000)
	notes := l.write("notes.txt", bulk+"old\n")
	writeFile := func(path, content string) {
		send(request(2, "tools/call", fmt.Sprintf(`"name":"write_file","arguments":{"path":%q,"content":%q}`, path, content)))
	}
	writeFile(notes, bulk+"new\n")
	awaitPhrase(t, screen, "+ new")
	rig.Contains(t, screen(), "- old", "\a")
	awaitPhrase(t, func() string { return read(filepath.Join(l.user, "alerts")) }, "Waiting: write_file")
	byAgent := l.command("approve", "--url", strings.TrimSuffix(strings.Fields(l.run("", "up"))[4], ","), "--token", read(filepath.Join(l.state, "agent.token")))
	byAgent.Stdin = strings.NewReader("y\n")
	refusal, _ := byAgent.CombinedOutput()
	rig.Contains(t, string(refusal), "Only a person can decide")
	rig.Equal(t, read(notes) == bulk+"old\n", true)
	time.Sleep(watch.Settle)
	_, _ = io.WriteString(keyboard, "a")
	rig.Equal(t, next().Result.Meta.Intent.Status, intent.Succeeded)
	rig.Equal(t, read(notes) == bulk+"new\n", true)

	// An allowance approves a new file, and outlives a crash.
	l.asPerson().run("", "allow", "write_file", "--when", `args.path.endsWith(".md")`, "--for", "1h")
	var state struct {
		PID int `json:"pid"`
	}
	rig.Must(t, json.Unmarshal([]byte(read(filepath.Join(l.state, "gateway.json"))), &state))
	rig.Must(t, syscall.Kill(state.PID, syscall.SIGKILL))
	awaitPhrase(t, func() string {
		return fmt.Sprint(strings.Count(read(filepath.Join(l.state, "gateway.log")), `"listening"`))
	}, "2")
	rig.Contains(t, l.asPerson().run("", "allow", "--list"), "write_file")
	writeFile(filepath.Join(l.user, "plan.md"), "# Plan\n")
	rig.Equal(t, next().Result.Meta.Intent.Status, intent.Succeeded)

	// A tool's error is the agent's to deal with, and leaves nothing for a person to settle.
	writeFile(filepath.Join(l.user, "missing", "plan.md"), "# Plan\n")
	failed := next()
	rig.Equal(t, failed.Result.Meta.Intent.Status, intent.Errored)
	rig.Contains(t, failed.raw, "no such file or directory")

	rig.Contains(t, l.run("", "down"), "stopped")
	send(request(3, "tools/call", `"name":"read_text_file","arguments":{"path":"plan.md"}`))
	rig.Contains(t, next().raw, "# Plan")
	rig.Contains(t, l.run("", "explain", "write_file", `{"path":"x","content":""}`), "Personal.Approve")
	rig.Contains(t, l.run("", "audit", "tail"), "allowed")
}

func TestAMissingSecretCostsOnlyItsServer(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	files, err := rig.FilesServer()
	rig.Must(t, err)
	from := l.write("mcp.json", fmt.Sprintf(`{"servers": {"needy": {"command": "files", "env": {"KEY": "${input:key}"}}, "files": {"command": %q, "env": {"KEY": "${KEY:-}"}}}}`, files))
	rig.Contains(t, l.run("", "init", "--personal", "--from", from), "needy (VS Code): MCP_KEY is not set")
	rig.Contains(t, l.run("", "call"), "write_file")
}

func TestCheckSeesAPersonalGatewaysSecrets(t *testing.T) {
	t.Parallel()
	l := newLaptop(t)
	l.run("", "init", "--personal", "--from", l.write("mcp.json", `{"mcpServers": {"files": {"command": "files", "env": {"KEY": "secret"}}}}`))
	rig.Contains(t, l.run("", "check"), "is valid")
}
