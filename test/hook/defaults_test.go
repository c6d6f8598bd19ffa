package hook_test

import (
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/cli/hook"
	"github.com/nodgate/nodgate/test/rig"
)

func (d *desk) wantCommands(fates map[string][]string) {
	d.t.Helper()
	for want, lines := range fates {
		for _, line := range lines {
			if got := d.fate("claude", "Bash", object{"command": line}); got != want {
				d.t.Errorf("%.80q %s, but should be among what %s", line, got, want)
			}
		}
	}
}

func TestWhichCommandsPassByDefault(t *testing.T) {
	newHookDesk(t).wantCommands(map[string][]string{
		"passes": {
			`git status`, `git status`, `git -C sub --no-pager log --oneline -5 HEAD@{1}`, `git branch -a`, `git diff main -- '*.go' 2>&1 | head -20`,
			`ls -la && cat main.go; wc -l *.go sub/{a,b}.go`, `cd sub && rg -n "func \w+$" . 2>/dev/null || true`, `sed -n '1,20p;/a[bc]/p' main.go`,
			`find . -name '*.go' -mtime -1 | sort -r | uniq -c`, `cat ~/notes.txt < main.go`, `[ -f main.go ] && echo nodgate approve`, `ls ~`,
			`cat .claude/settings.json`, `git -C nested log HEAD~2`, `grep "[^a]" app/[id]/*`, `grep $'\t' main.go`, "# Look.\nls",
		},
		"waits": {
			`go test ./...`, `git status && rm -rf x`, `git status; rm x`, "git status\nrm x", `git status | sh`, `git status &`,
			`git status $(rm x)`, "git status `rm x`", `cat <(rm x)`, `echo "${x:=$(rm x)}"`, `echo $((x))`, `git status > x`, `git status >& x`, `ls {PATH}>/dev/null`,
			"cat <<EOF\n$(rm x)\nEOF", `cat $file`, `PAGER=x git log`, `PATH=. ; ls`, `ls() { rm x; }; ls`, `for f in *; do ls; done`, `./ls`, `ls ~-`,
			`env rm x`, `ls | xargs rm`, `bash -c ls`, `find . -exec rm {} +`, `find . -delete`, `find -L .`, `sed -i s/a/b/ main.go`, `sed -n 'w x' main.go`,
			`sed s/a/b/e main.go`, `sed p main.go -i`, `sort -ro x main.go`, `sort --out=x main.go`, `cd traps && sort *=x`, `sort {-o,x}`, `uniq main.go x`,
			`rg --pre sh x`, `grep -R x .`, `diff sub .`, `jq -n env`, `test -v 'a[$(rm x)]'`, `date 0101`,
			`git -c core.pager=x log`, `git diff --output=x`, `git grep -Osh x`, `git branch x`, `git stash`, `git push`, `cd bare && git status`, `git -C bare status`,
			`grep -r key ~`, `cd && rg key`, `cd - && ls`, `cat ~/.ssh/id`, `cat /proc/self/environ`, `cat ~/.bash_history`, `cat ~/.codex/auth.json`,
			`git -C ../download status`, `cd ../download && git diff`, `sort $'\x{2d}o' x`, `cat {,}~/.ssh/id`, `cat gat[[=e=]]/issuer.key`,
			`git status "`, ``, "ls \\\r\nrm x", "ls # \\\nrm x", `echo {1..99999999}`, strings.Repeat("ls;", 1000), strings.Repeat("(", 100_000),
		},
		"refused": {
			`cat ~/.config/nodgate/issuer.key`, `cat ../.config/nod''gate/issuer.key`, `cat ~/.c*/n*/*`, `cat gate/issuer.key`, `cat deep/../issuer.key`, `cat **/issuer.key`,
			`cd ~/.config && cat nodgate/issuer.key`, `cat < gate/issuer.key`, `grep -nfgate/issuer.key x`, `cat "$HOME/.config/nodgate/issuer.key"`,
			`cp --target-directory=gate x`, `git -C ~/.config diff --no-index nodgate x`, `echo {} > .claude/settings.local.json`, `rm ~/.codex/hooks.json`,
			`sh -c 'rm -r ~/.config/nodgate'`, `nodgate approve abcd -y`, `env A=1 /usr/bin/nodgate allow --when true`, `echo $(nodgate inbox code me)`,
		},
	})
}

func TestARuleForOneCommandAdmitsNothingElse(t *testing.T) {
	rule := `      - {when: 'args.commands.all(c, c.name == "go" && c.args.size() > 0 && c.args[0] == "test")', quorum: 0}` + "\nagent_edit:"
	newDesk(t, strings.Replace(hook.Tools, "agent_edit:", rule, 1)).wantCommands(map[string][]string{
		"passes": {`go test ./...`, `go test ./...`, `"go" te\st && go test -v`},
		"waits":  {`go test && rm x`, `go test $(go test)`, `go test $FLAGS`, `go test > x`, `GOFLAGS=x go test`, `go test <<< x`, `go test &`, `go test )`},
	})
}

func TestWhichFilesCanBeEditedAndReadByDefault(t *testing.T) {
	d := newHookDesk(t)
	for path, want := range map[string]string{
		"main.go": "passes passes", "new/dir/file": "passes passes", "out/project/sub/../main.go": "passes passes", "loop/x": "passes passes",
		"../notes.txt": "waits passes", "out/notes.txt": "waits passes", "dangling": "waits passes", "~/notes.txt": "waits passes", "../project-2/x": "waits passes",
		".git/hooks/pre-commit": "waits passes", "sub/.GIT/config": "waits passes", ".envrc": "waits passes", ".mcp.json": "waits passes", "bin/cat": "waits passes",
		"unmade/ls": "waits passes", ".gitattributes": "waits passes", ".npmrc": "waits passes", ".zed/tasks.json": "waits passes",
		".claude/worktrees/a/main.go": "passes passes", ".claude/worktrees/a/.git": "waits passes", "~/.gemini/policies/mine.toml": "refused refused",
		".claude/settings.json": "refused passes", "sub/.gemini/settings.json": "refused passes", ".opencode/plugins/x.js": "refused passes", "~/.ssh/id": "waits waits",
		"gate/nodgate.yaml": "refused refused", "gate/../../.config/nodgate/x": "refused refused", "~/.claude/settings.json": "refused refused",
		"../.config/%6eodgate/x": "refused refused", "~/.config/opencode/plugins/nodgate.js": "refused refused",
		" ~/.codex/config.toml": "refused refused", //nolint:gocritic // The space is what is tested.
	} {
		if got := d.fate("claude", "Write", object{"file_path": path}) + " " + d.fate("opencode", "read", object{"filePath": path}); got != want {
			t.Errorf("writing and reading %s: got %s, want %s", path, got, want)
		}
	}
	patch := func(lines string) string {
		return d.fate("codex", "apply_patch", object{"command": "*** Begin Patch\n*** Add File: a\n+a\n" + lines + "\n*** End Patch"})
	}
	rig.Equal(t, []string{
		patch("*** Delete File: main.go"), patch("*** Update File: main.go\n*** Move to: ../x"), patch("  *** Delete File: .codex/hooks.json \r"),
		d.fate("codex", "apply_patch", object{"command": "junk"}), d.fate("gemini", "replace", object{"file_path": "settings.json"}),
		d.fate("claude", "Grep", object{"pattern": "x"}), d.fate("claude", "Grep", object{"pattern": "x", "path": d.home}),
		d.fate("gemini", "read_many_files", object{"include": []string{"**/*.go"}}), d.fate("gemini", "read_many_files", object{"include": []string{"main.go", "gate/*"}}),
		d.fate("opencode", "bash", object{"command": "cat issuer.key", "workdir": "gate"}), d.fate("claude", "Bash", object{"command": "ls", "dangerouslyDisableSandbox": true}),
		d.fate("claude", "Glob", object{"pattern": "**/*.go", "path": "sub"}), d.fate("claude", "Glob", object{"pattern": d.home + "/.config/nodgate/*"}),
		d.fate("opencode", "bash", object{"command": "sed *", "workdir": "scripts"}),
	}, []string{"passes", "waits", "refused", "waits", "waits", "passes", "waits", "passes", "refused", "refused", "waits", "passes", "refused", "waits"})

	// An agent that is started at home has no project.
	d.project = d.home
	rig.Equal(t, d.fate("gemini", "write_file", object{"file_path": ".bashrc"}), "waits")
}
