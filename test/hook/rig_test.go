// Package hook_test calls nodgate hook and nodgate run as agents and scripts do, against a real gateway.
package hook_test

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/cli/hook"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

type object = map[string]any

// A desk is a developer's home with a project in it, and a gateway.
type desk struct {
	*rig.Rig
	t             testing.TB
	home, project string
	approver      *rig.User
}

func newHome(t testing.TB) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	rig.Must(t, err)
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "NODGATE_HOME", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "CDPATH"} {
		t.Setenv(name, "")
	}
	return home
}

func newDesk(t testing.TB, tools string) *desk {
	d := &desk{t: t, home: newHome(t)}
	d.project = filepath.Join(d.home, "project")
	t.Setenv("NODGATE_HOME", filepath.Join(d.home, ".config/nodgate"))
	for _, file := range []string{
		".config/nodgate/issuer.key", ".ssh/id", "notes.txt", "project/main.go", "project/sub/a.go", "project/.git/config",
		"project/.claude/settings.json", "project/bare/HEAD", "project/traps/--output=x", "project/bin/cat",
		"download/.git/config", "project/nested/.git/config", "project/scripts/$p", "project/scripts/1e id",
	} {
		write(t, filepath.Join(d.home, file), "")
	}
	for link, target := range map[string]string{"gate": "../.config/nodgate", "out": "..", "dangling": "../new.txt", "loop": "loop", "deep": "../.config/nodgate/data"} {
		rig.Must(t, os.Symlink(target, filepath.Join(d.project, link)))
	}
	t.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Join(d.project, "bin")+":"+filepath.Join(d.project, "unmade"))
	d.Rig = rig.New(t, "tools:\n  "+strings.ReplaceAll(tools, "\n", "\n  "))
	d.approver = d.Person("approver", "Personal.Approve")
	t.Setenv("NODGATE_URL", d.URL)
	t.Setenv("NODGATE_TOKEN", d.Token("developer", nil, nil))
	return d
}

func newHookDesk(t testing.TB) *desk { return newDesk(t, hook.Tools) }

func write(t testing.TB, path, text string) {
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
}

func encode[T any](t testing.TB, value T) string {
	text, err := json.Marshal(value)
	rig.Must(t, err)
	return string(text)
}

// A process is nodgate at work.
type process struct {
	out, err  rig.Buffer
	code      int
	ended     chan struct{}
	interrupt func()
}

func start(t testing.TB, input string, args ...string) *process {
	ctx, interrupt := context.WithCancel(t.Context())
	p := &process{ended: make(chan struct{}), interrupt: interrupt}
	go func() {
		defer close(p.ended)
		p.code = cli.Main(ctx, args, strings.NewReader(input), &p.out, &p.err)
	}()
	return p
}

// wait returns all that the process printed.
func (p *process) wait() string {
	<-p.ended
	return p.out.String() + p.err.String()
}

func (d *desk) input(tool string, input object) string {
	return encode(d.t, object{"cwd": d.project, "tool_name": tool, "tool_input": input})
}

func (d *desk) hook(agent, tool string, input object, flags ...string) *process {
	return start(d.t, d.input(tool, input), append([]string{"hook", agent}, flags...)...)
}

// pending returns the calls that wait, once there are so many.
func (d *desk) pending(count int) (waiting []api.Intent) {
	d.t.Helper()
	rig.Eventually(d.t, "calls wait", func() bool {
		waiting = d.approver.Intents("status=pending")
		return len(waiting) == count
	})
	return waiting
}

// amend changes some arguments of the one call that waits.
func (d *desk) amend(changes object) {
	d.t.Helper()
	in, arguments := d.pending(1)[0], object{}
	rig.Must(d.t, json.Unmarshal(in.Arguments, &arguments))
	maps.Copy(arguments, changes)
	rig.As[api.Intent](d.approver.Do("POST", "/v1/intents/"+string(in.ID)+"/decisions",
		api.DecisionRequest{Verdict: "amend", Digest: in.Digest, Arguments: jsontext.Value(encode(d.t, arguments))}))
}

// fate returns whether the policy lets a call pass, has it wait, or refuses it.
func (d *desk) fate(agent, tool string, input object) (fate string) {
	d.t.Helper()
	p := d.hook(agent, tool, input)
	rig.Eventually(d.t, "the hook ends or waits", func() bool {
		select {
		case <-p.ended:
			switch said := p.wait(); {
			case strings.Contains(said, "may not touch"):
				fate = "refused"
			case p.code == 0 && !strings.Contains(said, "deny"):
				fate = "passes"
			default:
				fate = said
			}
		default:
			for _, in := range d.approver.Intents("status=pending") {
				d.approver.Decide(in.Handle, intent.Deny, "")
				fate = "waits"
				p.wait()
			}
		}
		return fate != ""
	})
	return fate
}
