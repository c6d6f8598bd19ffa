package hook_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli"
	"github.com/nodgate/nodgate/internal/cli/hook"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
	"github.com/nodgate/nodgate/test/rig/command"
)

// shells has each agent's shell, and what it takes for no.
var shells = map[string]struct{ tool, deny string }{
	"claude": {"Bash", `"permissionDecision":"deny"`}, "codex": {"Bash", `"permissionDecision":"deny"`},
	"gemini": {"run_shell_command", `"decision":"deny"`}, "opencode": {"bash", `"decision":"deny"`},
}

func TestIdenticalCallsEachNeedTheirOwnDecision(t *testing.T) {
	d := newHookDesk(t)
	first := d.hook("claude", "Bash", object{"command": "make"})
	asked := d.pending(1)[0]
	rig.Equal(t, asked.Caller.Agent+" "+asked.Caller.Project+" "+asked.Summary, "claude "+d.project+" make")
	second := d.hook("claude", "Bash", object{"command": "make"})
	d.pending(2)
	d.approver.Approve(asked.Handle)
	rig.Contains(t, first.wait(), `"permissionDecision":"allow"`)
	d.approver.Decide(d.pending(1)[0].Handle, intent.Deny, "Once is enough.")
	rig.Contains(t, second.wait(), shells["claude"].deny, "Once is enough.")
}

func TestClaudeKeepsItsOwnQuestionBeyondTheProject(t *testing.T) {
	d := newHookDesk(t)
	rig.Contains(t, d.hook("claude", "Read", object{"file_path": "main.go"}).wait(), `"allow"`)
	rig.Equal(t, d.hook("claude", "Read", object{"file_path": "../notes.txt"}).wait(), "")
	rig.Equal(t, d.hook("claude", "WebFetch", object{}).wait(), "")
}

func TestEveryFailureBlocks(t *testing.T) {
	d := newHookDesk(t)
	for agent, shell := range shells {
		for _, junk := range []string{
			"", "junk", "[]", "{}", `{"tool_name":"` + shell.tool + `"}`, d.input(shell.tool, object{"command": 1}), "{" + strings.Repeat(" ", 17<<20),
		} {
			rig.Contains(t, start(t, junk, "hook", agent).wait(), shell.deny)
		}
		rig.Contains(t, d.hook(agent, shell.tool, object{"command": "ls"}, "--token", "wrong").wait(), shell.deny, "token")

		var out strings.Builder
		crash := hook.Hook{Agent: agent, Connect: func(context.Context) (*client.Client, error) { panic("a bug") }}
		rig.Must(t, crash.Answer(t.Context(), strings.NewReader(d.input(shell.tool, object{"command": "ls"})), &out))
		rig.Must(t, crash.Answer(t.Context(), iotest.ErrReader(io.ErrClosedPipe), &out))
		rig.Contains(t, out.String(), shell.deny, "a bug", "closed pipe")
	}
	for _, args := range [][]string{{"hook"}, {"hook", "cursor"}, {"hook", "claude", "--nothing"}, {"hook", "claude", "--timeout", "soon"}} {
		p := start(t, "{}", args...)
		p.wait()
		rig.Equal(t, p.code, 2)
		rig.Contains(t, p.err.String(), "nodgate: ")
	}
	d.Stop()
	for agent, shell := range shells {
		rig.Contains(t, d.hook(agent, shell.tool, object{"command": "ls"}).wait(), shell.deny, "cannot reach")
	}
}

func TestAHookThatGivesUpWithdraws(t *testing.T) {
	d := newHookDesk(t)
	interrupted := d.hook("opencode", "bash", object{"command": "make"})
	d.pending(1)
	interrupted.interrupt()
	rig.Contains(t, interrupted.wait(), shells["opencode"].deny)

	late := d.hook("gemini", "run_shell_command", object{"command": "make"}, "--timeout", "2s")
	stuck, never := io.Pipe()
	defer never.Close()
	var unread rig.Buffer
	go cli.Main(t.Context(), []string{"hook", "gemini", "--timeout", "1s"}, stuck, &unread, io.Discard)
	// This agent has quit, and reads no more.
	quit, out := io.Pipe()
	rig.Must(t, quit.Close())
	rig.Equal(t, cli.Main(t.Context(), []string{"hook", "claude"}, strings.NewReader(d.input("Bash", object{"command": "make"})), out, io.Discard), 2)
	rig.Contains(t, late.wait(), shells["gemini"].deny, "no decision came within 1s")
	rig.Eventually(t, "input that never ends is blocked", func() bool { return strings.Contains(unread.String(), shells["gemini"].deny) })
	rig.Eventually(t, "all are withdrawn", func() bool { return len(d.approver.Intents("status=withdrawn")) == 3 })
}

func TestOnlyTheAmendedCallRuns(t *testing.T) {
	rule := `      - {when: 'args.commands.exists(c, c.name == "terraform")', quorum: 2}` + "\nagent_edit:"
	d := newDesk(t, strings.Replace(hook.Tools, "agent_edit:", rule, 1))
	amended := func(agent, tool string, input, changes object) string {
		p := d.hook(agent, tool, input)
		d.amend(changes)
		return p.wait()
	}
	remove := object{"command": "rm -r original"}
	for agent, shell := range shells {
		said := amended(agent, shell.tool, remove, object{"command": "rm -r less"})
		rig.Contains(t, said, `"allow"`, `rm -r less"`)
		rig.Lacks(t, said, "original")
	}
	rig.Contains(t, amended("claude", "Bash", remove, object{"command": "terraform destroy"}), `"deny"`, "another rule")
	rig.Contains(t, amended("claude", "Bash", remove, object{"command": "rm -r gate/"}), `"deny"`, "refuses")
	rig.Contains(t, amended("claude", "Bash", remove, object{"dir": "/tmp"}), `"deny"`, "/tmp")

	edit := object{"file_path": "../notes.txt", "content": "long"}
	rig.Contains(t, amended("claude", "Write", edit, object{"change": object{"file_path": "../notes.txt", "content": "short"}}), `"allow"`, `"content":"short"`)
	rig.Contains(t, amended("claude", "Write", edit, object{"paths": []string{"/tmp/x"}}), `"deny"`, "/tmp/x")
	rig.Contains(t, amended("gemini", "write_file", edit, object{"change": object{"file_path": "../notes.txt"}}), `"deny"`)
}

func TestDoctorShowsAHookThatWouldNotBeObeyed(t *testing.T) {
	d := newHookDesk(t)
	t.Chdir(d.project)
	program, err := os.Executable()
	rig.Must(t, err)
	doctor := func() string {
		said, _ := command.Run(t, "doctor", "-c", d.ConfigFile())
		return said
	}
	rig.Lacks(t, doctor(), "hook claude")
	installs := map[string]hook.Installation{}
	for _, agent := range hook.Agents {
		installs[agent], err = hook.Install(agent, program, "--home", "/a b/nodgate")
		rig.Must(t, err)
		rig.Must(t, os.MkdirAll(filepath.Dir(installs[agent].File), 0o700))
	}
	rig.Contains(t, doctor(), "hook claude: it is missing", "hook codex: it is missing", "hook gemini: it is missing", "hook opencode: it is missing")

	put := func(old, changed string) {
		for _, i := range installs {
			text := i.Plugin
			if text == "" {
				text = "\ufeff// Mine.\n" + `{"hooks": {"` + i.Path[1] + `": [` + string(i.Entry) + `]}}`
			}
			write(t, i.File, strings.ReplaceAll(text, old, changed))
		}
	}
	put("", "")
	rig.Contains(t, doctor(), "hook claude: it is in", "hook codex: it is untrusted", "hook gemini: it is in", "hook opencode: it is in")
	key, hash, err := installs["codex"].Trust(0)
	rig.Must(t, err)
	trusted := "[hooks.state.'" + key + "']\ntrusted_hash = '" + hash + "'\n"
	write(t, filepath.Join(d.home, ".codex/config.toml"), trusted)
	for _, file := range installs["gemini"].GeminiFiles() {
		write(t, file.Path, file.Text)
	}
	rig.Contains(t, doctor(), "hook codex: it is not asked about what Codex types", "hook gemini: it is in")
	write(t, filepath.Join(d.home, ".codex/config.toml"), "features.unified_exec_tty = false\n"+trusted)
	write(t, filepath.Join(d.home, ".gemini/extensions/extension-enablement.json"), `{"nodgate": {"overrides": ["!/*"]}}`)
	write(t, ".claude/settings.local.json", `{"disableAllHooks": true}`)
	rig.Contains(t, doctor(), "hook codex: it is in", "settings.local.json switches all hooks off", "hook gemini: nodgate's extension is missing or switched off")
	put(`"timeout":1728000`, `"timeout":60`)
	rig.Contains(t, doctor(), "hook claude: the agent runs the tool after 1m0s", "hook gemini: the agent runs the tool after 1m0s")
	put(program, "/gone/nodgate")
	rig.Contains(t, doctor(), "hook claude: it runs /gone/nodgate", "hook opencode: it runs /gone/nodgate")
}

func TestATeamsGatewayNeedsOnlyWhatHookPrints(t *testing.T) {
	d := newDesk(t, start(t, "", "hook", "--tools").wait())
	token := filepath.Join(d.home, "a token")
	write(t, token, os.Getenv("NODGATE_TOKEN")+"\n")
	t.Setenv("NODGATE_URL", "")
	t.Setenv("NODGATE_TOKEN", "")
	for agent, shell := range shells {
		p := start(t, "", "hook", agent, "--entry", "--url", d.URL, "--token-file", token)
		rig.Contains(t, p.wait(), d.home)
		var words []string
		if agent == "opencode" {
			rig.Must(t, json.Unmarshal([]byte(regexp.MustCompile(`args\] = (.*)`).FindStringSubmatch(p.out.String())[1]), &words))
		} else {
			var entry struct {
				Hooks []struct {
					Command string `json:"command"`
				} `json:"hooks"`
			}
			rig.Must(t, json.Unmarshal([]byte(p.out.String()), &entry))
			words = strings.Split(strings.TrimSpace(rig.Output(t, exec.Command("sh", "-c", `printf '%s\n' `+entry.Hooks[0].Command))), "\n")
		}
		run := func(line string) *process {
			return start(t, d.input(shell.tool, object{"command": line}), words[1:]...)
		}
		rig.Lacks(t, run("ls").wait(), "deny")
		rig.Contains(t, run("cat '"+token+"'").wait(), shell.deny, "may not touch")
	}
}
