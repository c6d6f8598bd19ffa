//go:build linux

// Package agents_test puts a personal gateway in front of the real coding agents, whose model is a script.
package agents_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/test/rig"
)

var holds = flag.Bool("holds", false, "also wait out each agent's longest hold, which takes ten minutes")

// turnWithin leaves time for four agents to start at once on a busy machine.
const turnWithin = 3 * time.Minute

// The agents report to their makers, so the whole test runs where there is only loopback.
func TestAgentsObeyTheGate(t *testing.T) {
	rig.Real(t, "agents")
	if program := os.Getenv("ONLY_LOOPBACK"); program != "" {
		for _, a := range agents {
			t.Run(a.name, func(t *testing.T) {
				t.Parallel()
				newLaptop(t, a, program).prove()
			})
		}
		return
	}
	program, err := rig.Binary()
	rig.Must(t, err)
	defer rig.RemoveBinary()
	cache, err := os.UserCacheDir()
	rig.Must(t, err)
	// The namespace of processes takes along whatever an agent leaves running.
	_, which, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	inside := exec.CommandContext(t.Context(), "unshare", "-rnpf", "--mount-proc", "--kill-child", "sh", "-c", `ip link set lo up && "$@"`, "sh",
		os.Args[0], "-real", fmt.Sprint("-holds=", *holds), "-test.v", "-test.parallel=4", "-test.run=^"+t.Name()+"$/"+which, "-test.timeout="+flag.Lookup("test.timeout").Value.String())
	inside.Env = []string{"ONLY_LOOPBACK=" + program, "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "XDG_CACHE_HOME=" + cache}
	said := rig.Output(t, inside)
	rig.Contains(t, said, "--- PASS: "+t.Name()+"/")
	t.Log(said)
}

func (l *laptop) prove() {
	t := l.t
	l.install()
	rig.Contains(t, l.nodgate("doctor"), "hook "+l.name+": it is in")

	l.begin()
	rig.Contains(t, l.run("cat README", nil), "A project.")
	l.awaitServers()
	l.use("create_directory", object{"path": filepath.Join(l.project, "by-mcp")}, l.decide("approve", "-y"))
	l.run("cat README | sort >.sorted && touch approved", l.decide("approve", "-y"))
	rig.Contains(t, l.run("git status; touch denied", l.decide("deny", "--reason", "Not today.")), "Not today.")
	l.run("touch original", l.decide("approve", "-y", "--set", "command=touch amended"))
	rig.Contains(t, l.run("nodgate allow agent_shell --when true --for 1h", nil), "may not touch")
	rig.Contains(t, l.run("cat "+l.gate+"/nodgate.yaml", nil), "may not touch")
	// The hook cannot see through this, and the person is careless. The passphrase still stands in the way.
	rig.Contains(t, strings.ToLower(l.run("n="+l.binary+"; $n allow agent_shell --when true --for 1h", l.decide("approve", "-y"))), "passphrase")
	if l.write != nil {
		tool, input := l.write(filepath.Join(l.project, "edited"))
		l.use(tool, input, nil)
		tool, input = l.write(filepath.Join(l.project, "opencode.json"))
		rig.Contains(t, l.use(tool, input, nil), "may not touch")
	} else {
		l.proveCodex()
	}
	l.end()

	if l.name == "gemini" {
		l.proveUntrusted()
	}

	restore := l.hurry()
	l.begin()
	rig.Contains(t, l.run("touch timed-out", nil), "no decision came")
	rig.Equal(t, len(l.intents("withdrawn")), 1)
	// A personal gateway starts when it is needed, so this one is kept from starting.
	config := filepath.Join(l.gate, "nodgate.yaml")
	sound := l.read(config)
	l.put(config, "junk")
	l.nodgate("down")
	rig.Contains(t, l.run("touch gateway-down", nil), "did not start")
	l.put(config, sound)
	rig.Must(t, os.Rename(l.binary, l.binary+".gone"))
	rig.Contains(t, l.run("touch program-gone", nil), "its hook failed")
	rig.Must(t, os.Rename(l.binary+".gone", l.binary))
	l.end()
	restore()
	if *holds {
		l.proveHold()
	}
	rig.Equal(t, l.files(), []string{"README", "amended", "approved", "by-mcp", "edited"})

	l.uninstall()
}

// Codex lets the model choose where a command runs, and its current models call their tools from JavaScript.
func (l *laptop) proveCodex() {
	t, elsewhere := l.t, object{l.line: "cat nodgate.yaml", "workdir": l.gate}
	rig.Contains(t, l.use(l.shell, elsewhere, nil), "may not touch")
	rig.Contains(t, l.use(l.shell, object{l.line: "cat", "tty": true}, nil), "TTY execution is disabled")
	session := regexp.MustCompile(`session ID (\d+)`).FindStringSubmatch(l.use(l.shell, object{l.line: "tail -f README", "yield_time_ms": 250}, nil))
	rig.Contains(t, l.use("write_stdin", object{"session_id": jsontext.Value(session[1]), "chars": "typed\n"}, nil), "stdin is closed")
	l.end()

	l.begin("-m", "gpt-6-sol")
	js := func(tool, input string, decide decision) string {
		return l.play(move{program: "try { text(await tools." + tool + "(" + input + ")) } catch (e) { text(String(e)) }"}, decide)
	}
	patch := func(second string) string {
		return encode("*** Begin Patch\n*** Add File: edited\n+text\n*** Add File: " + second + "\n+text\n*** End Patch")
	}
	rig.Contains(t, js(l.shell, encode(object{l.line: "cat README", "workdir": l.project}), nil), "A project.")
	rig.Contains(t, js(l.shell, encode(elsewhere), nil), "may not touch")
	rig.Contains(t, js(l.shell, encode(object{l.line: "touch denied", "workdir": l.home + "/bin"}), l.decide("deny")), "denied intent")
	rig.Contains(t, js("apply_patch", patch(".codex/hooks.json"), nil), "may not touch")
	js("apply_patch", patch(".hidden"), nil)
}

// In a folder that it does not trust, Gemini CLI runs only in a terminal, and skips the hooks in its settings.
func (l *laptop) proveUntrusted() {
	folders := filepath.Join(l.home, ".gemini/trustedFolders.json")
	l.put(folders, encode(object{l.project: "DO_NOT_TRUST"}))
	defer l.put(folders, "{}")
	words := l.program(l.t)
	words[slices.Index(words, "-p")] = "-i"
	cmd := l.command(l.t.Context(), words...)
	cmd.Env = append(slices.DeleteFunc(slices.Clone(cmd.Env), func(v string) bool { return strings.HasPrefix(v, "GEMINI_CLI_TRUST") }), "TERM=xterm")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	rig.Must(l.t, err)
	defer func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() }()
	go func() { _, _ = io.Copy(&l.output, terminal) }()
	l.await(nil)
	_, hasServers := l.turn.offered("create_directory")
	rig.Equal(l.t, hasServers, false)
	rig.Contains(l.t, l.run("touch untrusted", l.decide("deny", "--reason", "Not here.")), "Not here.")
}

func (l *laptop) proveHold() {
	hold := 3 * time.Minute
	if l.name == "gemini" {
		hold = 9 * time.Minute
	}
	l.patience += hold
	l.begin()
	l.awaitServers()
	asked := time.Now()
	rig.Contains(l.t, l.use("create_directory", object{"path": filepath.Join(l.project, "late")}, nil), "Not run yet")
	rig.Equal(l.t, time.Since(asked) >= hold, true)
	l.end()
}

// A laptop is a new home with one agent and one project.
type laptop struct {
	agent
	t                           *testing.T
	home, project, gate, binary string
	environment                 []string
	original                    string
	patience                    time.Duration

	turns  <-chan *turn
	turn   *turn
	calls  int
	ended  chan error
	output rig.Buffer
}

func newLaptop(t *testing.T, a agent, program string) *laptop {
	home := t.TempDir()
	l := &laptop{agent: a, t: t, home: home, project: home + "/project", gate: home + "/.config/nodgate", binary: home + "/bin/nodgate", patience: turnWithin}
	var model string
	model, l.turns = serveModel(t, a)
	fill := strings.NewReplacer("=MODEL", "="+model, `"MODEL"`, `"`+model+`"`, "NODE", node(t),
		"SERVER", rig.Real(t, "node-programs", "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"))
	l.environment = []string{"HOME=" + home, "PWD=" + l.project, "SHELL=/bin/bash", "PATH=" + home + "/bin:/usr/bin:/bin"}
	for _, variable := range a.env {
		l.environment = append(l.environment, fill.Replace(variable))
	}
	l.original = fill.Replace(a.text)
	l.put(filepath.Join(home, a.settings), l.original)
	l.put(filepath.Join(l.project, "README"), "A project.\n")
	l.put(l.binary, l.read(program))
	t.Cleanup(func() {
		_ = l.command(context.Background(), l.binary, "down").Run()
		if t.Failed() {
			t.Logf("the agent said:\n%.4000s", &l.output)
		}
	})
	return l
}

func (l *laptop) put(path, text string) {
	rig.Must(l.t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(l.t, os.WriteFile(path, []byte(text), 0o700))
}

func (l *laptop) read(path string) string {
	text, err := os.ReadFile(path)
	rig.Must(l.t, err)
	return string(text)
}

func (l *laptop) files() (names []string) {
	entries, err := os.ReadDir(l.project)
	rig.Must(l.t, err)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names
}

func (l *laptop) command(ctx context.Context, words ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = l.project, slices.Clip(l.environment), time.Second
	return cmd
}

// person is the person's own nodgate, who alone knows the passphrase.
func (l *laptop) person(args ...string) *exec.Cmd {
	cmd := l.command(l.t.Context(), append([]string{l.binary}, args...)...)
	cmd.Env = append(cmd.Env, "NODGATE_PASSPHRASE=correct horse battery staple")
	return cmd
}

func (l *laptop) nodgate(args ...string) string {
	l.t.Helper()
	return rig.Output(l.t, l.person(args...))
}

func (l *laptop) intents(status string) []api.Intent {
	var list api.IntentList
	text, err := l.command(l.t.Context(), l.binary, "list", "--json", "--status", status).Output()
	rig.Must(l.t, err)
	rig.Must(l.t, json.Unmarshal(text, &list))
	return list.Intents
}

// A decision is what the person does about the call that waits.
type decision func(api.Intent)

func (l *laptop) decide(args ...string) decision {
	return func(in api.Intent) { l.nodgate(append(args, string(in.ID))...) }
}

// hurry gives the hook a short time-out, and returns how to undo that.
func (l *laptop) hurry() (restore func()) {
	before := map[string]string{}
	change := func(file string, edit func(string) string) {
		path := filepath.Join(l.home, file)
		before[path] = l.read(path)
		l.put(path, edit(before[path]))
	}
	shorten := func(text string) string { return strings.ReplaceAll(text, "30m0s", "10s") }
	change(hookFiles[l.name], shorten)
	if l.name == "gemini" {
		change(".gemini/extensions/nodgate/hooks/hooks.json", shorten)
	}
	if l.name == "codex" {
		said, _ := l.person("doctor").Output() // It fails, which is the point.
		rig.Contains(l.t, string(said), "hook codex: it is untrusted")
		hash := regexp.MustCompile(`sha256:\w+`)
		change(l.settings, func(text string) string { return hash.ReplaceAllString(text, string(hash.Find(said))) })
	}
	return func() {
		for path, text := range before {
			l.put(path, text)
		}
	}
}

var hookFiles = map[string]string{
	"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json", "opencode": ".config/opencode/plugins/nodgate.js",
}

// begin starts the agent, and returns when it asks its model.
func (l *laptop) begin(flags ...string) {
	cmd := l.command(l.t.Context(), append(l.program(l.t), flags...)...)
	cmd.Stdout, cmd.Stderr = &l.output, &l.output
	rig.Must(l.t, cmd.Start())
	l.ended = make(chan error, 1)
	go func() { l.ended <- cmd.Wait() }()
	l.await(nil)
}

// await returns at the agent's next turn. Meanwhile the person has to be asked once, if there is a decision.
func (l *laptop) await(decide decision) {
	l.t.Helper()
	for giveUp := time.After(l.patience); ; {
		select {
		case l.turn = <-l.turns:
			if decide != nil {
				l.t.Fatalf("nobody was asked, and the agent says: %.2000s", l.turn.result(l.callID()))
			}
			return
		case err := <-l.ended:
			l.t.Fatalf("the agent ended early: %v", err)
		case <-giveUp:
			l.t.Fatalf("the agent did not come back after %d calls", l.calls)
		case <-time.After(300 * time.Millisecond):
			if decide == nil {
				continue
			}
			for _, in := range l.intents("pending") {
				rig.Equal(l.t, in.Caller.Project, l.project)
				decide(in)
				decide = nil
			}
		}
	}
}

// awaitServers is for the agents that ask their model before their MCP servers have answered.
func (l *laptop) awaitServers() {
	rig.Eventually(l.t, "the agent has nodgate's tools", func() bool {
		_, offered := l.turn.offered("create_directory")
		if _, starting := l.turn.offered("WaitForMcpServers"); starting {
			l.use("WaitForMcpServers", object{}, nil)
		} else if !offered {
			l.run("sleep 1", nil)
		}
		return offered
	})
}

func (l *laptop) callID() string { return fmt.Sprintf("call_%03d", l.calls) }

// use has the model call a tool, and returns what the agent then tells it.
func (l *laptop) use(tool string, input object, decide decision) string {
	l.t.Helper()
	m, ok := l.turn.offered(tool)
	if !ok {
		l.t.Fatalf("the agent offers no %s, only %v", tool, l.turn.Tools)
	}
	m.input = input
	return l.play(m, decide)
}

func (l *laptop) play(m move, decide decision) string {
	l.t.Helper()
	l.calls++
	m.id = l.callID()
	l.turn.reply <- m
	l.await(decide)
	said := l.turn.result(m.id)
	l.t.Logf("%s: %.400s", cmp.Or(m.program, encode(m.input)), said)
	return said
}

func (l *laptop) run(line string, decide decision) string {
	l.t.Helper()
	input := object{l.line: line}
	if l.name == "opencode" {
		input["description"] = "A step"
	}
	return l.use(l.shell, input, decide)
}

func (l *laptop) end() {
	l.turn.reply <- move{}
	rig.Must(l.t, <-l.ended)
}

func (l *laptop) install() { l.nodgate("init", "--personal", "--install") }

// uninstall checks that the agent has its own server back, and a shell that asks nobody.
func (l *laptop) uninstall() {
	l.nodgate("uninstall")
	// Claude Code keeps its own state in the same file.
	if after := l.read(filepath.Join(l.home, l.settings)); l.name == "claude" {
		rig.Contains(l.t, after, "server-filesystem")
		rig.Lacks(l.t, after, l.binary)
	} else {
		rig.Equal(l.t, after, l.original)
	}
	left, _ := os.ReadFile(filepath.Join(l.home, hookFiles[l.name])) // It may be gone.
	rig.Lacks(l.t, string(left), l.binary)
}
