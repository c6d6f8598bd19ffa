package hook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"mvdan.cc/sh/v3/syntax"
)

// The errors of [Check] for an agent without the hook.
var (
	ErrNoAgent = errors.New("the agent has no settings here")
	ErrMissing = errors.New("the hook is missing")
)

// agentSettings is what decides whether Claude Code, Codex or Gemini calls a hook.
type agentSettings struct {
	Hooks struct {
		PreToolUse []group `json:"PreToolUse"`
		BeforeTool []group `json:"BeforeTool"`
	} `json:"hooks"`
	DisableAllHooks bool `json:"disableAllHooks"`
	ManagedOnly     bool `json:"allowManagedHooksOnly"`
	Security        struct {
		AllowedExtensions []string `json:"allowedExtensions"`
	} `json:"security"`
	HooksConfig struct {
		Enabled  *bool    `json:"enabled"`
		Disabled []string `json:"disabled"`
	} `json:"hooksConfig"`
}

// Check returns the user's file that should hold an agent's hook, and why the agent would not obey it
// in the current directory. Other errors than the two above are worded "what is wrong; how to fix it".
func Check(agent string) (file string, err error) {
	file, _, err = settings(agent)
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(file)
	if agent == "opencode" {
		dir = filepath.Dir(dir)
	}
	if !exists(dir) {
		return file, ErrNoAgent
	} else if agent == "opencode" {
		return file, checkPlugin(file)
	}
	s, err := readSettings(file)
	if err != nil {
		return file, err
	}
	groups := s.Hooks.PreToolUse
	if agent == "gemini" {
		groups = s.Hooks.BeforeTool
	}
	for index, g := range groups {
		if place := slices.IndexFunc(g.Hooks, func(h handler) bool { return h.calls(agent) }); place >= 0 {
			if err := checkEntry(agent, g.Matcher, g.Hooks[place]); err != nil {
				return file, err
			} else if agent == "codex" {
				return file, checkTrust(file, g, index, place)
			}
			return file, cmp.Or(checkSwitches(agent, file, g.Hooks[place]), checkExtension(dir, s))
		}
	}
	return file, ErrMissing
}

func readSettings(file string) (s agentSettings, err error) {
	text, err := os.ReadFile(file)
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(text)) == 0 {
		return s, nil
	}
	if err == nil {
		text, err = hujson.Standardize(text)
	}
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err != nil {
		return s, fmt.Errorf("cannot read %s (%w); correct the file", file, err)
	}
	return s, nil
}

func checkEntry(agent, matcher string, h handler) error {
	for name := range builtins[agent] {
		if matches, _ := regexp.MatchString(matcher, name); !matches && matcher != "*" {
			return errors.New(`its matcher leaves out some of the agent's tools; set it to ".*"`)
		}
	}
	var words []string
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(strings.TrimSuffix(h.Command, orBlock))) {
		if err != nil {
			break
		}
		fields, _ := fieldsOf(nil, word, 1) // A word that takes a shell is not judged.
		words = append(words, fields...)
	}
	var told time.Duration
	if _, rest, ok := strings.Cut(strings.ReplaceAll(h.Command, "--timeout=", "--timeout "), "--timeout "); ok {
		value, _, _ := strings.Cut(rest, " ")
		told, _ = time.ParseDuration(value) // The hook itself blocks on a bad one.
	}
	told, given := cmp.Or(told, defaultTimeout(agent)), cmp.Or(time.Duration(h.Timeout)*timeoutUnit(agent), defaultTimeout(agent))
	if given < told {
		return fmt.Errorf("the agent runs the tool after %s, while the hook waits for %s; give the hook --timeout %[1]s", given, told)
	}
	return checkProgram(words)
}

// checkProgram judges only an absolute path, since the agent may have another PATH.
func checkProgram(words []string) error {
	if len(words) == 0 || !filepath.IsAbs(words[0]) {
		return nil
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return fmt.Errorf("it runs %s, which is not there; install the hook again", words[0])
	}
	return nil
}

func checkSwitches(agent, userFile string, h handler) error {
	files := []string{userFile, ".claude/settings.json", ".claude/settings.local.json"}
	if agent == "gemini" {
		files = []string{userFile, ".gemini/settings.json"}
	}
	for _, file := range append(files, SystemFiles(agent, "*settings.json")...) {
		s, err := readSettings(file)
		switch c := s.HooksConfig; {
		case err != nil:
			return err
		case s.DisableAllHooks:
			return fmt.Errorf("%s switches all hooks off; remove disableAllHooks", file)
		case s.ManagedOnly:
			return fmt.Errorf("%s lets only an administrator's hooks run; have the entry added there", file)
		case c.Enabled != nil && !*c.Enabled || slices.Contains(c.Disabled, h.Command):
			return fmt.Errorf("%s switches the hook off; correct hooksConfig", file)
		}
	}
	return nil
}

func checkTrust(file string, g group, index, place int) error {
	var config struct {
		Features struct {
			Hooks    *bool
			Terminal *bool `toml:"unified_exec_tty"`
		}
		Hooks struct {
			State map[string]struct {
				Enabled *bool
				Hash    string `toml:"trusted_hash"`
			}
		}
	}
	path := filepath.Join(filepath.Dir(file), "config.toml")
	text, err := os.ReadFile(path)
	if err == nil {
		err = toml.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &config)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot read %s (%w); correct the file", path, err)
	}
	key, hash, err := trust(file, g, index, place)
	switch state := config.Hooks.State[key]; {
	case err != nil:
		return err
	case config.Features.Hooks != nil && !*config.Features.Hooks, state.Enabled != nil && !*state.Enabled:
		return fmt.Errorf("%s switches the hook off; correct features.hooks or hooks.state", path)
	case state.Hash != hash:
		return fmt.Errorf("it is untrusted, so Codex skips it in silence; trust it under /hooks in Codex, or give [hooks.state.'%s'] trusted_hash = '%s' in %s", key, hash, path)
	case config.Features.Terminal == nil || *config.Features.Terminal:
		return fmt.Errorf("it is not asked about what Codex types into a running command; give [features] unified_exec_tty = false in %s", path)
	}
	return nil
}

// checkPlugin takes no other text than its own, since opencode skips in silence a plugin that does not load.
func checkPlugin(file string) error {
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return ErrMissing
	} else if err != nil {
		return err
	}
	head, tail, _ := strings.Cut(plugin, "COMMAND")
	command, begins := strings.CutPrefix(strings.ReplaceAll(string(text), "\r\n", "\n"), head)
	command, ends := strings.CutSuffix(command, tail)
	var words []string
	if !begins || !ends || json.Unmarshal([]byte(command), &words) != nil {
		return errors.New("the plugin has been changed, or is of another version; install the hook again")
	}
	return checkProgram(words)
}
