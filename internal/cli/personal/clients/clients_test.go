package clients_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"

	"github.com/nodgate/nodgate/internal/cli/personal/clients"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newHome makes a user's home directory with files, in which HOME stands for its path.
func newHome(t *testing.T, files map[string]string) string {
	home := t.TempDir()
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "PATH"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", home)
	t.Setenv("SET", "value")
	apps, err := os.UserConfigDir()
	must(t, err)
	must(t, os.Mkdir(filepath.Join(home, "p"), 0o700))
	for name, text := range files {
		path := filepath.Join(home, name)
		if rest, ok := strings.CutPrefix(name, "APPS/"); ok {
			path = filepath.Join(apps, rest)
		}
		must(t, clients.Replace(path, []byte(strings.ReplaceAll(text, "HOME", home))))
	}
	return home
}

func windows(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

func describe(s *clients.Server) string {
	text := fmt.Sprint(s.Name, ": ", s.Words(), " ", s.Env, " in ", s.Dir)
	if s.URL.Value != "" {
		text = fmt.Sprint(s.Name, ": ", s.URL.Value, " ", s.Headers)
	}
	for _, part := range []struct {
		applies bool
		text    string
	}{
		{s.PerProject, " or each project"},
		{s.Project != "", " for " + s.Project},
		{s.Only != nil, fmt.Sprint(" only ", s.Only)},
		{s.Hidden != nil, fmt.Sprint(" not ", s.Hidden)},
		{s.Replaced != nil, fmt.Sprint(" replaced in ", s.Replaced)},
	} {
		if part.applies {
			text += part.text
		}
	}
	return text
}

func TestEachClientsFormat(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  []string
	}{
		"Claude Code": {map[string]string{
			".claude.json": `{"mcpServers": {"a": {"type": "stdio", "command": "a", "args": ["${NO:-1}", "${NO:-2}", "$SET"], "env": {"E": "${NO:-}"}}, "off": {"command": "o"},
				"helped": {"type": "http", "url": "https://h.example", "headersHelper": "x"}},
				"projects": {"HOME/p": {"mcpServers": {"b": {"command": "b"}}, "disabledMcpServers": ["off"], "enabledMcpjsonServers": ["c"]}}}`,
			".claude/settings.json":   `{"permissions": {"deny": ["Bash(rm *)", "mcp__a__drop"]}}`,
			"p/.claude/settings.json": `{"enableAllProjectMcpServers": true}`,
			"p/.mcp.json":             `{"mcpServers": {"c": {"command": "c"}, "d": {"command": "d"}}}`,
		}, []string{
			"a: [a 1 2 $SET] map[E:] in ~ or each project not [drop]", "b: [b] map[] in ~/p or each project for ~/p", "c: [c] map[] in ~/p or each project for ~/p",
			"off (Claude Code): it is switched off in ~/p",
			`helped (Claude Code): nodgate has nothing like its setting "headersHelper"; remove that, or add the server to nodgate.yaml yourself`,
			"d (Claude Code, in ~/p): a project's file can start any program; if you trust it, name it with --from ~/p/.mcp.json",
		}},
		"Codex": {map[string]string{".codex/config.toml": windows(`[mcp_servers.a]
command = "a"
args = ["${SET}"]
env_vars = ["SET"]
enabled_tools = ["x", "y"]
disabled_tools = ["y"]
[mcp_servers.a.env]
E = "1"
`)}, []string{"a: [a ${SET}] map[E:1 SET:value] in ~ or each project only [x y] not [y]"}},
		"Codex, remote": {
			map[string]string{".codex/config.toml": `mcp_servers.b = {url = "https://b.example", bearer_token_env_var = "SET", http_headers = {A = "1"}, env_http_headers = {B = "SET", C = "NO"}}`},
			[]string{"b: https://b.example map[A:1 Authorization:Bearer value B:value]"},
		},
		"Gemini CLI": {map[string]string{".gemini/settings.json": `{"mcp": {"excluded": ["c"]}, "mcpServers": {
			"a": {"command": "a", "args": [".", "$SET"], "includeTools": ["x(1)"], "trust": true}, "b": {"httpUrl": "https://b.example", "excludeTools": ["y"]},
			"c": {"command": "c"}, "d": {"command": "d", "env": {"E": "$NO"}}}}`}, []string{
			"a: [a . value] map[] in ~ or each project only [x]", "b: https://b.example map[] not [y]",
			"c (Gemini CLI): it is under mcp.excluded in ~/.gemini/settings.json", "d (Gemini CLI): NO is not set; set it, and run init again",
		}},
		"Gemini CLI's rules, hooks and extensions": {map[string]string{
			".gemini/settings.json": `{"hooks": {"BeforeTool": [{"matcher": "mcp_c_.*"}]}, "mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}, "c": {"command": "c"}}}`,
			".gemini/policies/mine.toml": `rule = [{mcpName = "a", toolName = ["x", "y"], decision = "deny"}, {toolName = "mcp_a_z", decision = "deny"},
				{mcpName = "a", toolName = "kept", decision = "allow"}, {mcpName = "b", decision = "deny"}]`,
			".gemini/extensions/e/gemini-extension.json": `{"mcpServers": {"e": {"command": "e"}}}`,
		}, []string{
			"a: [a] map[] in ~ or each project not [x y z]", "b (Gemini CLI): the client's rule mcp_b_* denies its tools",
			"c (Gemini CLI): a hook in ~/.gemini/settings.json names its tools, which have other names behind nodgate",
			"e (Gemini CLI): it comes with a plugin; to gate it, switch that off, and add the server by itself",
		}},
		"Claude Code's hooks and plugins": {map[string]string{
			".claude.json":          `{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}, "projects": {"HOME/p": {"mcpServers": {"b": {"command": "narrow"}}}}}`,
			".claude/settings.json": `{"hooks": {"PreToolUse": [{"matcher": "mcp__a__drop"}]}}`,

			".claude/plugins/cache/market/e/1/.mcp.json": `{"e": {"command": "e"}}`,
			".claude/plugins/cache/market/e/2/.mcp.json": `{"mcpServers": {"e": {"command": "e"}}}`,
		}, []string{
			"b: [b] map[] in ~ or each project replaced in [~/p]", "b: [narrow] map[] in ~/p or each project for ~/p",
			"a (Claude Code): a hook in ~/.claude/settings.json names its tools, which have other names behind nodgate",
			"e (Claude Code): it comes with a plugin; to gate it, switch that off, and add the server by itself",
		}},
		"Codex, narrowed by another project": {map[string]string{
			".codex/config.toml": "mcp_servers.a.command = 'a'\nprojects.'HOME/q'.trust_level = 'trusted'", "q/.codex/config.toml": "mcp_servers.a.enabled = false",
		}, []string{"a (Codex): ~/q/.codex/config.toml changes its settings for one project", "a (Codex, in ~/q): it is switched off"}},
		"Cursor's command line": {map[string]string{
			".cursor/mcp.json": `{"mcpServers": {"a": {"command": "a"}}}`, ".cursor/cli-config.json": `{"permissions": {"deny": ["Shell(rm)", "Mcp(a:drop)"]}}`,
		}, []string{"a: [a] map[] in ~ or each project not [drop]"}},
		"opencode": {map[string]string{".config/opencode/key": "k\n", ".config/opencode/opencode.jsonc": `{"tools": {"a_drop*": false, "b*": false}, "mcp": { // Mine.
			"a": {"type": "local", "command": ["a", "{env:SET}"], "environment": {"E": "{file:key}"}}, "b": {"type": "remote", "url": "https://b.example"},}}`}, []string{
			"a: [a value] map[E:k] in ~ or each project not [drop*]", "b (opencode): the client's rule b* denies its tools",
		}},
		"VS Code": {
			map[string]string{"keys": windows("# Keys\nexport X=\"007\"\nE=2\n"), "APPS/Code/User/mcp.json": windows(`{
			"inputs": [{"id": "key", "default": "d"}],
			"servers": {"a": {"command": "a", "args": ["${workspaceFolder}/docs", 8080, "${input:key}"], "env": {"E": "${env:SET}"}, "envFile": "${userHome}/keys"}}} // The end.`)},
			[]string{"a: [a ./docs 8080 d] map[E:value X:007] in ~ or each project"},
		},
		"Zed": {
			map[string]string{".config/zed/settings.json": `{"agent": {"profiles": {"w": {"context_servers": {"a": {"tools": {"y": false}}}}}}, "context_servers": {
			"a": {"source": "custom", "command": "a"}, "b": {"command": {"path": "b", "args": ["HOME/p"]}, "settings": {}}}}`},
			[]string{"a: [a] map[] in ~ or each project not [y]", "b: [b ~/p] map[] in ~"},
		},
		"one server in Cursor, Claude Desktop and Windsurf": {map[string]string{
			".cursor/mcp.json":                       `{"mcpServers": {"a": {"command": "a"}, "gate": {"command": "C:\\bin\\Nodgate.exe"}}}`,
			"APPS/Claude/claude_desktop_config.json": `{"mcpServers": {"a": {"command": "a"}}}`,
			".codeium/windsurf/mcp_config.json":      `{"mcpServers": {"same": {"command": "a", "disabledTools": ["y"]}, "b": {"serverUrl": "https://b.example"}}}`,
		}, []string{"a: [a] map[] in ~ not [y]", "b: https://b.example map[]"}},
	} {
		t.Run(name, func(t *testing.T) {
			home := newHome(t, c.files)
			found, err := clients.Find(clients.Search{Project: filepath.Join(home, "p")})
			must(t, err)
			var got []string
			for _, s := range found.Servers {
				got = append(got, describe(s))
			}
			if diff := cmp.Diff(strings.Join(c.want, "\n"), strings.ReplaceAll(strings.Join(append(got, found.Left...), "\n"), home, "~")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAFileThatCannotBeImportedSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"mcpServers\": {":                            "line 3",
		`{"editor.tabSize": 2}`:                           "lists no servers",
		`{"mcpServers": {"a": {}, "a": {}}}`:              "duplicate",
		`{"mcpServers": {"a": {}}, "servers": {"b": {}}}`: "both",
	} {
		home := newHome(t, map[string]string{"mcp.json": text})
		if _, err := clients.Find(clients.Search{Only: filepath.Join(home, "mcp.json")}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestUninstallPutsEverythingBack(t *testing.T) {
	files := map[string]string{
		".claude.json":              `{"theme": "dark", "mcpServers": {"kept": {"command": "k", "odd": 1} , "a": {"command": "a"}}}`,
		".gemini/settings.json":     windows("{\n\t\"theme\": \"dark\", // After.\n\t\"mcpServers\": {\n\t\t// Before.\n\t\t\"a\": {/* Inside. */ \"command\": \"a\"}\n\t}\n}\n"),
		".codex/config.toml":        "theme = \"dark\"\n\n# Before.\n[mcp_servers.a]\n# Inside.\ncommand = \"a\"\nargs = [\n  \"x\",\n]\n\n# After.\n[other]\nn = 1\n",
		".config/zed/settings.json": `{"theme": "dark"} // Before. Inside. After.`,
		".cursor/permissions.json":  `{"theme": "dark", "mcpAllowlist": ["b:*"]} // Before. Inside. After.`,
	}
	for _, changedSince := range []bool{false, true} {
		home := newHome(t, files)
		read := func(name string) string {
			text, _ := os.ReadFile(filepath.Join(home, name))
			return string(text)
		}
		want := func(name string, phrases ...string) {
			t.Helper()
			for _, phrase := range phrases {
				if phrase, absent := strings.CutPrefix(phrase, "no "); strings.Contains(read(name), phrase) == absent {
					t.Errorf("%s, with %q absent %t:\n%s", name, phrase, absent, read(name))
				}
			}
			if !jsontext.Value(read(".claude.json")).IsValid() {
				t.Errorf("Claude Code could not read:\n%s", read(".claude.json"))
			}
		}
		// The second installation is that of a program which has moved.
		for _, program := range []string{"/old/nodgate", "/new/nodgate"} {
			found, err := clients.Find(clients.Search{})
			must(t, err)
			journal, err := clients.OpenJournal(filepath.Join(home, "backups"))
			must(t, err)
			for _, c := range found.Clients {
				_, err := journal.Install(c, clients.Target{Program: program, Home: "/gate", Tools: []string{"write"}}, found.Servers)
				must(t, err)
			}
		}
		want(".claude.json", "kept", `no "a"`, "/new/nodgate")
		want(".claude/settings.json", "hook claude", "mcp__nodgate", "no /old")
		want(".gemini/settings.json", "\ufeff{\r\n", "After.", "Before.", `no "a"`, "hook gemini", "no /old")
		want(".codex/config.toml", "After.", "Before.", "no mcp_servers.a]", "trusted_hash", "no /old")
		want(".gemini/extensions/nodgate/hooks/hooks.json", "/new/nodgate hook gemini")
		want(".gemini/policies/nodgate.toml", "run_shell_command")
		want(".config/zed/settings.json", `"mcp:nodgate:write"`)
		want(".cursor/permissions.json", `"nodgate:*"`)
		for name := range files {
			if changedSince {
				must(t, clients.Replace(filepath.Join(home, name), []byte(strings.NewReplacer("dark", "light", "30m0s", "1h").Replace(read(name)))))
			}
		}
		journal, err := clients.OpenJournal(filepath.Join(home, "backups"))
		must(t, err)
		_, err = journal.Uninstall()
		must(t, err)
		for name, text := range files {
			if want(name, "no nodgate", "no hooks", "no allowed"); !changedSince && read(name) != text {
				t.Errorf("%s is now:\n%s", name, read(name))
			} else if changedSince && name != ".claude.json" {
				want(name, "light", "Before.", "Inside.", "After.")
			}
		}
		if left, _ := os.ReadDir(filepath.Join(home, ".gemini")); len(left) != 1 {
			t.Errorf(".gemini still has %v", left)
		}
		found, err := clients.Find(clients.Search{})
		must(t, err)
		if _, err := os.Stat(filepath.Join(home, ".claude")); err == nil || len(found.Servers) != 2 || len(found.Left) != 1 {
			t.Errorf(".claude: %v; servers: %v; left: %v", err, found.Servers, found.Left)
		}
	}
}

// installed changes a file once nodgate is in it, and returns it as it is then and after uninstall.
func installed(t *testing.T, name, text string, change *strings.Replacer) (during, after string) {
	t.Helper()
	home := newHome(t, map[string]string{name: text})
	read := func() string {
		text, err := os.ReadFile(filepath.Join(home, name))
		must(t, err)
		return string(text)
	}
	found, err := clients.Find(clients.Search{})
	must(t, err)
	journal, err := clients.OpenJournal(filepath.Join(home, "backups"))
	must(t, err)
	_, err = journal.Install(found.Clients[0], clients.Target{Program: "/nodgate", Home: "/gate"}, nil)
	must(t, err)
	during = change.Replace(read())
	must(t, clients.Replace(filepath.Join(home, name), []byte(during)))
	_, err = journal.Uninstall()
	must(t, err)
	return during, read()
}

func TestUninstallKeepsAHookThatJoinedNodgatesGroup(t *testing.T) {
	_, after := installed(t, ".claude/settings.json", "{}", strings.NewReplacer(`"hooks": [`, `"hooks": [{"command": "mine"},`))
	if !strings.Contains(after, "mine") || strings.Contains(after, "nodgate") || !jsontext.Value(after).IsValid() {
		t.Error(after)
	}
}

func TestCodexLosesItsTerminalHoweverItsFeaturesAreWritten(t *testing.T) {
	read := func(text string) (values map[string]any) {
		must(t, toml.Unmarshal([]byte(text), &values))
		return values
	}
	for _, features := range []string{"", "[features]", "[features] # Mine.\na = true\n", "features.a = true\n", "[features]\nunified_exec_tty = true\n", "[features.b]\nc = 1\n"} {
		during, after := installed(t, ".codex/config.toml", "\nmodel = 'old'\n"+features, strings.NewReplacer("'old'", "'new'"))
		if set, _ := read(during)["features"].(map[string]any); set["unified_exec_tty"] != false {
			t.Errorf("with nodgate:\n%s", during)
		}
		if diff := cmp.Diff(read("model = 'new'\n"+features), read(after)); diff != "" {
			t.Error(diff)
		}
	}
}
