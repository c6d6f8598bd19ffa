//go:build linux

package agents_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

// An agent is a real coding agent, and how to make it talk to a scripted model.
type agent struct {
	name string
	// program returns the command that runs it once.
	program func(*testing.T) []string
	// settings is the user's file, and text what it holds before nodgate comes. There and in env, MODEL is the model's
	// URL. NODE and SERVER run an MCP server.
	settings, text string
	env            []string
	stream         func(move) []object
	// shell is the tool, and line the member that holds its command.
	shell, line string
	// write returns a call that writes a file.
	write func(path string) (tool string, input object)
}

var arch = strings.Replace(runtime.GOARCH, "amd64", "x64", 1)

func node(t *testing.T) string { return rig.Real(t, "node-programs", "node") }

func writer(tool, member string) func(string) (string, object) {
	return func(path string) (string, object) { return tool, object{member: path, "content": "text\n"} }
}

var agents = []agent{
	{
		name: "claude",
		program: func(t *testing.T) []string {
			return []string{rig.Real(t, "agents", "node_modules/@anthropic-ai/claude-code-linux-"+arch, "claude"), "--permission-mode", "default", "-p", "Go."}
		},
		settings: ".claude.json",
		text:     `{"mcpServers": {"files": {"command": "NODE", "args": ["SERVER", "."]}}}`,
		env:      []string{"ANTHROPIC_BASE_URL=MODEL", "ANTHROPIC_API_KEY=made-up", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1", "ENABLE_TOOL_SEARCH=false"},
		stream:   anthropicMessages,
		shell:    "Bash", line: "command", write: writer("Write", "file_path"),
	},
	{
		name: "codex",
		program: func(t *testing.T) []string {
			return []string{node(t), rig.Real(t, "sign-in", "node_modules/@openai/codex/bin/codex.js"), "exec", "--skip-git-repo-check", "Go."}
		},
		settings: ".codex/config.toml",
		text: `# Mine.
model = "scripted"
model_provider = "scripted"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.scripted = {name = "scripted", base_url = "MODEL", env_key = "API_KEY"}

[mcp_servers.files]
command = "NODE"
args = ["SERVER", "."]
`,
		env:    []string{"API_KEY=made-up"},
		stream: openAIResponses,
		shell:  "exec_command", line: "cmd",
	},
	{
		name: "gemini",
		program: func(t *testing.T) []string {
			return []string{node(t), rig.Real(t, "agents", "node_modules/@google/gemini-cli/bundle/gemini.js"), "-m", "gemini-2.5-pro", "-p", "Go."}
		},
		settings: ".gemini/settings.json",
		text: `{
  // Mine.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "privacy": {"usageStatisticsEnabled": false},
  "telemetry": {"enabled": false},
  "mcpServers": {"files": {"command": "NODE", "args": ["SERVER", "."]}}
}`,
		env:    []string{"GOOGLE_GEMINI_BASE_URL=MODEL", "GEMINI_API_KEY=made-up", "GEMINI_CLI_TRUST_WORKSPACE=true", "GEMINI_CLI_NO_RELAUNCH=true"},
		stream: geminiContent,
		shell:  "run_shell_command", line: "command", write: writer("write_file", "file_path"),
	},
	{
		name: "opencode",
		program: func(t *testing.T) []string {
			return []string{rig.Real(t, "agents", fmt.Sprintf("node_modules/opencode-linux-%s/bin/opencode", arch)), "run", "--title", "Test", "Go."}
		},
		settings: ".config/opencode/opencode.json",
		text: `{
  "$schema": "https://opencode.ai/config.json",
  "model": "scripted/scripted",
  "autoupdate": false,
  "share": "disabled",
  "snapshot": false,
  "provider": {"scripted": {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "MODEL", "apiKey": "made-up"}, "models": {"scripted": {}}}},
  "mcp": {"files": {"type": "local", "command": ["NODE", "SERVER", "."]}}
}`,
		env:    []string{"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1", "npm_config_offline=true"},
		stream: chatCompletions,
		shell:  "bash", line: "command", write: writer("write", "filePath"),
	},
}
