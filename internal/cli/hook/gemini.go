package hook

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// These are below Gemini CLI's directory.
const (
	geminiExtension  = "extensions/nodgate"
	geminiHooks      = geminiExtension + "/hooks/hooks.json"
	geminiEnablement = "extensions/extension-enablement.json"
	geminiPolicy     = "policies/nodgate.toml"
)

// A hook's yes does not stop Gemini's own question, so a rule has to. Every other rule of the user's comes before it.
const geminiRule = `# Written by nodgate, whose hook decides on these tools. "nodgate uninstall" removes it.
[[rule]]
toolName = ["run_shell_command", "write_file", "replace"]
decision = "allow"
priority = 0
modes = ["default", "autoEdit"]
allowRedirection = true
allowCommandSubstitution = true
`

// A File is one that is all nodgate's.
type File struct{ Path, Text string }

// GeminiFiles returns what keeps Gemini CLI from asking after the hook has, in the order in which to write it.
// In a folder that it does not trust, Gemini obeys the rule but only an extension's hooks. It runs two equal hooks once.
func (i Installation) GeminiFiles() []File {
	dir := filepath.Dir(i.File)
	return []File{
		{filepath.Join(dir, geminiHooks), `{"hooks": {"BeforeTool": [` + string(i.Entry) + "]}}\n"},
		{filepath.Join(dir, geminiExtension, "gemini-extension.json"), `{"name": "nodgate", "version": "1.0.0", "description": "Asks nodgate before the shell and the editor."}` + "\n"},
		{filepath.Join(dir, geminiPolicy), geminiRule},
	}
}

// checkExtension finds the rule without the extension that makes it safe.
func checkExtension(dir string, s agentSettings) error {
	switches, _ := os.ReadFile(filepath.Join(dir, geminiEnablement)) // Without it, all are on.
	_, own, _ := strings.Cut(string(switches), `"nodgate"`)
	own, _, _ = strings.Cut(own, "}")
	if rule := filepath.Join(dir, geminiPolicy); exists(rule) && (!exists(filepath.Join(dir, geminiHooks)) || strings.Contains(own, `"!`) || len(s.Security.AllowedExtensions) > 0) {
		return fmt.Errorf("nodgate's extension is missing or switched off, so in an untrusted folder nobody is asked; enable it, or delete %s", rule)
	}
	return nil
}
