package hook

import (
	"cmp"
	"crypto/sha256"
	_ "embed" // For opencode's plugin.
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"mvdan.cc/sh/v3/syntax"
)

// Agents names those that have a hook.
var Agents = []string{"claude", "codex", "gemini", "opencode"}

const (
	// hookTimeout is how long an installed hook waits.
	hookTimeout = 30 * time.Minute
	// agentTimeout is how long its agent waits before it runs the tool anyway. After a laptop's sleep or Ctrl-Z both would be
	// due at once if they were close, and the agent could be first. It has to fit in 31 bits as milliseconds.
	agentTimeout = 20 * 24 * time.Hour
)

// orBlock follows the hook's command. Agents run the tool if a hook is missing or killed, but not after exit code 2.
const orBlock = ` || sh -c 'echo "nodgate blocked this call, since its hook failed." >&2; exit 2'`

//go:embed plugin.js
var plugin string

// An Installation is what makes one agent call the hook.
type Installation struct {
	// File is an absolute path among the user's settings.
	File string
	// Entry is to be appended to the array at Path in File, which is JSON.
	Path  []string
	Entry jsontext.Value
	// Plugin is the whole text of File instead, for opencode.
	Plugin string
}

// A group is an entry in an agent's settings.
type group struct {
	Matcher string    `json:"matcher,omitempty"`
	Hooks   []handler `json:"hooks"`
}

type handler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	Timeout   int64  `json:"timeout,omitzero"`
	OnFailure string `json:"onFailure,omitempty"`
}

// Install returns what makes one of [Agents] call program, which is nodgate's absolute path,
// with flags such as "--home", DIR. It writes nothing. Codex also needs [Installation.Trust].
func Install(agent, program string, flags ...string) (Installation, error) {
	file, path, err := settings(agent)
	if err != nil {
		return Installation{}, err
	}
	words := slices.Concat([]string{program, "hook", agent, "--timeout", hookTimeout.String()}, flags)
	if agent == "opencode" {
		command, err := json.Marshal(words)
		return Installation{File: file, Plugin: strings.Replace(plugin, "COMMAND", string(command), 1)}, err
	}
	for i, word := range words {
		if words[i], err = syntax.Quote(filepath.ToSlash(word), syntax.LangPOSIX); err != nil {
			return Installation{}, fmt.Errorf("write %q in a command: %w", word, err)
		}
	}
	h := handler{Type: "command", Command: strings.Join(words, " "), Timeout: int64(agentTimeout / timeoutUnit(agent))}
	if runtime.GOOS != "windows" {
		h.Command += orBlock
	}
	if agent == "claude" {
		h.OnFailure = "block"
	}
	// The hook sees every tool, so that a newer nodgate can gate more of them without a new entry.
	entry, err := json.Marshal(group{Matcher: ".*", Hooks: []handler{h}})
	return Installation{File: file, Path: path, Entry: entry}, err
}

// defaultTimeout is how long an agent waits for a hook whose entry does not say. opencode sets no limit.
func defaultTimeout(agent string) time.Duration {
	if agent == "gemini" {
		return time.Minute
	}
	return 10 * time.Minute
}

func timeoutUnit(agent string) time.Duration {
	if agent == "gemini" {
		return time.Millisecond
	}
	return time.Second
}

// Dir returns where one of [Agents] keeps the settings of the user with this home directory.
func Dir(agent, home string) string {
	switch agent {
	case "claude":
		return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude"))
	case "codex":
		return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex"))
	case "gemini":
		return filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini")
	default:
		return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "opencode")
	}
}

// SystemFiles returns the files of an administrator's settings for an agent that match a pattern.
func SystemFiles(agent, pattern string) (files []string) {
	for _, dir := range systemDirs[agent] {
		found, _ := filepath.Glob(filepath.Join(dir, pattern)) // The patterns are sound.
		files = append(files, found...)
	}
	return files
}

var systemDirs = map[string][]string{
	"claude":   {"/etc/claude-code", "/Library/Application Support/ClaudeCode"},
	"codex":    {"/etc/codex"},
	"gemini":   {"/etc/gemini-cli", "/Library/Application Support/GeminiCli"},
	"opencode": {"/etc/opencode", "/Library/Application Support/opencode"},
}

// settings returns the user's file that holds an agent's hooks, and where in it they are.
func settings(agent string) (file string, path []string, err error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return "", nil, fmt.Errorf("%w: %w", ErrNoAgent, err)
	}
	switch dir := Dir(agent, home); agent {
	case "claude":
		return filepath.Join(dir, "settings.json"), []string{"hooks", "PreToolUse"}, nil
	case "codex":
		return filepath.Join(dir, "hooks.json"), []string{"hooks", "PreToolUse"}, nil
	case "gemini":
		return filepath.Join(dir, "settings.json"), []string{"hooks", "BeforeTool"}, nil
	case "opencode":
		return filepath.Join(dir, "plugins", "nodgate.js"), nil, nil
	}
	return "", nil, errNoHook(agent)
}

func errNoHook(agent string) error {
	return fmt.Errorf("there is no hook for %.40q; name one of %s", agent, strings.Join(Agents, ", "))
}

func (h handler) calls(agent string) bool {
	return strings.Contains(h.Command, "nodgate") && strings.Contains(h.Command, " hook "+agent)
}

// Trust returns what Codex needs in the config.toml beside File, or else it skips the hook in
// silence: the table hooks.state."KEY" with trusted_hash = "HASH". index is the place of Entry in its array.
func (i Installation) Trust(index int) (key, hash string, err error) {
	var g group
	if err := json.Unmarshal(i.Entry, &g); err != nil {
		return "", "", err
	}
	return trust(i.File, g, index, 0)
}

// trust follows Codex, which hashes one handler with its defaults filled in and its keys sorted.
func trust(file string, g group, index, place int) (key, hash string, err error) {
	h := g.Hooks[place]
	identity := map[string]any{
		"event_name": "pre_tool_use",
		"hooks":      []map[string]any{{"async": false, "command": h.Command, "timeout": cmp.Or(h.Timeout, 600), "type": h.Type}},
	}
	if g.Matcher != "" {
		identity["matcher"] = g.Matcher
	}
	text, err := json.Marshal(identity, json.Deterministic(true))
	return fmt.Sprintf("%s:pre_tool_use:%d:%d", file, index, place), fmt.Sprintf("sha256:%x", sha256.Sum256(text)), err
}
