package personal_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodgate/nodgate/internal/cli/personal"
	"github.com/nodgate/nodgate/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
}

// save writes a file as a Windows editor does.
func save(t *testing.T, path, text string) string {
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	return path
}

func TestAFileOfVSCode(t *testing.T) {
	t.Setenv("FROM_SHELL", "shell-secret")
	project := t.TempDir()
	save(t, filepath.Join(project, ".env"), "# Keys\nexport EXTRA=\"007\"\nPORT=1\n")
	im, err := personal.ReadClient(save(t, filepath.Join(project, ".vscode", "mcp.json"), `{
		// Asked for at the first start.
		"inputs": [{"type": "promptString", "id": "api-key", "password": true}],
		"servers": {
			"my files": {"command": "files", "args": ["${workspaceFolder}/docs", "--api-key", "k1", "db://u:p@db.example/x",],
				"env": {"PORT": 8080, "TOKEN": "${env:FROM_SHELL}", "UNSET": null}, "envFile": "${workspaceFolder}/.env"},
			"remote": {"type": "http", "url": "https://mcp.example/mcp", "headers": {"Authorization": "Bearer ${input:api-key}"}}, /* more */
			"off": {"command": "x", "disabled": true},
			"gate": {"command": "C:\\bin\\Nodgate.exe", "args": ["stdio"]},
			"old": {"type": "sse", "url": "https://mcp.example/events"},
			"odd": {"command": "${command:pick}"},
		},
	} // The end.`))
	must(t, err)
	same(t, im.Servers, []*personal.Server{
		{
			Entry: "my files", Name: "my-files", Dir: project,
			Command: []string{"files", project + "/docs", "--api-key", "${MCP_MY_FILES_ARGUMENT}", "${MCP_MY_FILES_ARGUMENT_2}"},
			Env:     map[string]string{"PORT": "${MCP_MY_FILES_PORT}", "TOKEN": "${FROM_SHELL}", "EXTRA": "${MCP_MY_FILES_EXTRA}", "UNSET": ""},
		},
		{Entry: "remote", Name: "remote", URL: "https://mcp.example/mcp", Headers: map[string]string{"Authorization": "Bearer ${MCP_API_KEY}"}},
	})
	same(t, im.Variables, map[string]string{
		"MCP_MY_FILES_ARGUMENT": "k1", "MCP_MY_FILES_ARGUMENT_2": "db://u:p@db.example/x", "MCP_MY_FILES_PORT": "8080",
		"MCP_MY_FILES_EXTRA": "007", "FROM_SHELL": "shell-secret", "MCP_API_KEY": "",
	})
	same(t, im.Missing(), []string{"MCP_API_KEY"})
	same(t, im.Skipped, []string{
		"gate: it is nodgate already", "odd: only its client knows what ${command:pick} is; write the value instead",
		"off: it is disabled", "old: it uses the old SSE transport; give its streamable HTTP address instead",
	})
}

func TestOnlyServersWhoseNamesClashGetAPrefix(t *testing.T) {
	im, err := personal.ReadClient(save(t, filepath.Join(t.TempDir(), "mcp.json"),
		`{"mcpServers": {"a": {"command": "a", "args": ["${", "#: \"x\""]}, "b": {"command": "b"}, "c": {"command": "c"}}}`))
	must(t, err)
	home := personal.Home(t.TempDir())
	_, err = im.Survey(t.Context(), home, personal.Probe{
		Check: func(*config.Config) error { return nil },
		List: func(_ context.Context, _ *config.Config, name string) ([]personal.Tool, error) {
			return []personal.Tool{{Name: map[string]string{"a": "search", "b": "search", "c": "fetch"}[name], ReadOnly: true}}, nil
		},
	})
	must(t, err)
	must(t, im.Write(home))
	cfg, err := config.Load(home.Path(personal.ConfigFile))
	must(t, err)
	same(t, cfg.Backends["a"].MCP.Command, []string{"a", "${", `#: "x"`})
	for name, prefix := range map[string]string{"a": "a_", "b": "b_", "c": ""} {
		backend := cfg.Backends[name]
		same(t, backend.Prefix, prefix)
		if len(backend.Expose) != 1 || !backend.Expose[0].Approval.AllowSelf {
			t.Errorf("%s is not all gated, with self-approval: %+v", name, backend.Expose)
		}
	}
}

func TestAFileThatCannotBeImportedSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"mcpServers\": {":                            "line 3",
		`{"editor.tabSize": 2}`:                           `nothing under "mcpServers"`,
		`{"mcpServers": {"a": {}, "a": {}}}`:              "duplicate",
		`{"mcpServers": {"a": {}}, "servers": {"b": {}}}`: "both",
	} {
		if _, err := personal.ReadClient(save(t, filepath.Join(t.TempDir(), "mcp.json"), text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
