package clients

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/cli/hook"
	"github.com/nodgate/nodgate/internal/config"
)

// limits are what a client takes away from a server. Its settings name the server, and so would not hold behind nodgate.
type limits struct {
	// Only lists the tools that may be offered, unless it is nil. Hidden are patterns of those that may not.
	Only, Hidden []string
	// approved is set if the person has told the client to trust a project's server.
	approved bool
}

// Offers reports whether the clients let an agent have the tool.
func (l limits) Offers(tool string) bool {
	return (l.Only == nil || slices.Contains(l.Only, tool)) && !slices.ContainsFunc(l.Hidden, func(p string) bool { return config.Pattern(p).Matches(tool) })
}

func (l *limits) narrow(other limits) {
	l.Hidden = slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.Hidden, other.Hidden))))
	if l.Only == nil {
		l.Only = other.Only
	} else if other.Only != nil {
		l.Only = slices.DeleteFunc(l.Only, func(tool string) bool { return !slices.Contains(other.Only, tool) })
	}
}

// hide takes a rule for a tool's name as the client spells it, which is prefix and then the tool's own.
func (l *limits) hide(rule, prefix string) error {
	rule = strings.ReplaceAll(rule, "?", "*")
	tool, mine := strings.CutPrefix(rule, prefix)
	start, _, wild := strings.Cut(rule, "*")
	switch {
	case mine && tool != "*":
		l.Hidden = append(l.Hidden, tool)
	case mine || wild && strings.HasPrefix(prefix, start):
		return fmt.Errorf("the client's rule %s denies its tools", rule)
	}
	return nil
}

// settings opens the files that can limit a list's servers: the user's, and those of the project.
func (r *reader) settings(l list, more ...string) (all []*document, err error) {
	more = append(more, l.file)
	for _, p := range l.client.user {
		more = append(more, p.file)
	}
	for _, p := range l.client.project {
		if dir := r.projectOf(l); dir != "" {
			more = append(more, filepath.Join(dir, p.file))
		}
	}
	for _, file := range more {
		d, err := r.open(file)
		if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return all, nil
}

func (r *reader) projectOf(l list) string {
	if l.project != "" {
		return l.project
	}
	return r.Project
}

// hooked refuses a server that the person guards with a hook of their own, which would no longer match.
func hooked(d *document, prefix string) error {
	if bytes.Contains(d.raw("hooks"), []byte(prefix)) {
		return fmt.Errorf("a hook in %s names its tools, which have other names behind nodgate", d.path)
	}
	return nil
}

func codexLimits(r *reader, l list, name string) (found limits, err error) {
	all, err := r.settings(l, filepath.Join(hook.Dir("codex", r.home), "hooks.json"), filepath.Join(r.projectOf(l), ".codex", "hooks.json"))
	for _, d := range all {
		err = cmp.Or(err, hooked(d, "mcp__"+name+"__"))
	}
	return found, err
}

// cursorLimits are those of Cursor's command line. Its editor keeps its own in a database.
func cursorLimits(r *reader, l list, name string) (found limits, err error) {
	all, err := r.settings(l, filepath.Join(r.home, ".cursor", "cli-config.json"), filepath.Join(r.projectOf(l), ".cursor", "cli.json"))
	for _, d := range all {
		for _, rule := range setting[[]string](d, "permissions", "deny") {
			err = cmp.Or(err, found.hide(strings.TrimSuffix(rule, ")"), "Mcp("+name+":"))
		}
	}
	return found, err
}

func claudeLocal(project string) string {
	return filepath.Join(project, ".claude", "settings.local.json")
}

func claudeLimits(r *reader, l list, name string) (found limits, err error) {
	state, err := r.open(l.client.user[0].file)
	if err != nil {
		return found, err
	}
	projects := []string{r.projectOf(l)}
	for _, dir := range state.names("projects") {
		if l.project != "" && filepath.Clean(dir) != l.project {
			continue
		}
		projects = append(projects, dir)
		if slices.Contains(setting[[]string](state, "projects", dir, "disabledMcpServers"), name) {
			return found, fmt.Errorf("it is switched off in %s", dir)
		} else if err := found.takeChoices(state, l, name, "projects", dir); err != nil {
			return found, err
		}
	}
	files := append(hook.SystemFiles("claude", "managed-settings.json"), filepath.Join(hook.Dir("claude", r.home), "settings.json"))
	files = append(files, hook.SystemFiles("claude", "managed-settings.d/*.json")...)
	for _, dir := range projects {
		files = append(files, filepath.Join(dir, ".claude", "settings.json"), claudeLocal(dir))
	}
	all, err := r.settings(l, files...)
	for _, d := range all {
		if d.find("allowedMcpServers") != nil || len(setting[[]struct{}](d, "deniedMcpServers")) > 0 {
			return found, fmt.Errorf("%s restricts which servers may run", d.path)
		}
		for _, rule := range setting[[]string](d, "permissions", "deny") {
			if rule == "mcp__"+name {
				rule += "__*"
			}
			err = cmp.Or(err, found.hide(rule, "mcp__"+notInName.ReplaceAllString(name, "_")+"__"))
		}
		err = cmp.Or(err, hooked(d, "mcp__"+name+"__"), found.takeChoices(d, l, name))
	}
	return found, err
}

// takeChoices reads what the person answered when Claude Code first saw a project's server.
func (l *limits) takeChoices(d *document, of list, name string, path ...string) error {
	key := func(name string) []string { return append(slices.Clip(path), name) }
	if of.shared && slices.Contains(setting[[]string](d, key("disabledMcpjsonServers")...), name) {
		return errSilent // It is not offered, and after an installation that is nodgate's own doing.
	}
	// A project cannot approve itself with a file that it ships.
	if d.path != of.file && d.path != filepath.Join(of.project, ".claude", "settings.json") {
		l.approved = l.approved || setting[bool](d, key("enableAllProjectMcpServers")...) || slices.Contains(setting[[]string](d, key("enabledMcpjsonServers")...), name)
	}
	return nil
}

func geminiLimits(r *reader, l list, name string) (found limits, err error) {
	dir := filepath.Dir(l.client.user[0].file)
	policies, _ := filepath.Glob(filepath.Join(dir, "policies", "*.toml")) // The pattern is sound.
	all, err := r.settings(l, slices.Concat([]string{filepath.Join(dir, "mcp-server-enablement.json")},
		policies, hook.SystemFiles("gemini", "policies/*.toml"), hook.SystemFiles("gemini", "settings.json"))...)
	isName := func(other string) bool { return strings.EqualFold(strings.TrimSpace(other), name) }
	for _, d := range all {
		allowed := setting[[]string](d, "mcp", "allowed")
		switch {
		case slices.ContainsFunc(setting[[]string](d, "mcp", "excluded"), isName):
			return found, fmt.Errorf("it is under mcp.excluded in %s", d.path)
		case len(allowed) > 0 && !slices.ContainsFunc(allowed, isName):
			return found, fmt.Errorf("it is not under mcp.allowed in %s", d.path)
		case string(d.raw(strings.ToLower(name), "enabled")) == "false" && d == all[0]:
			return found, errOff
		}
		err = cmp.Or(err, hooked(d, "mcp_"+name+"_"))
		for _, rule := range slices.Concat(setting[[]string](d, "tools", "exclude"), setting[[]string](d, "excludeTools"), geminiDenials(d, name)) {
			if !strings.Contains(rule, "__") && !strings.HasPrefix(rule, "mcp_") && config.CheckToolName(rule) == nil {
				found.Hidden = append(found.Hidden, rule)
			}
			err = cmp.Or(err, found.hide(rule, name+"__"), found.hide(rule, "mcp_"+name+"_"))
		}
	}
	return found, err
}

// geminiDenials returns the whole names of the tools that a file of rules denies, even if only for some arguments.
func geminiDenials(d *document, server string) (denied []string) {
	for _, rule := range setting[[]struct {
		Tools    command `json:"toolName"`
		Server   string  `json:"mcpName"`
		Decision string  `json:"decision"`
	}](d, "rule") {
		if rule.Tools.words == nil {
			rule.Tools.words = []scalar{"*"}
		}
		for _, tool := range rule.Tools.words {
			switch {
			case rule.Decision != "deny", tool == "*" && rule.Server != server: // A rule for every tool covers nodgate's too.
			case rule.Server == server || rule.Server == "*":
				denied = append(denied, "mcp_"+server+"_"+string(tool))
			case rule.Server == "" && strings.HasPrefix(string(tool), "mcp_"):
				denied = append(denied, string(tool))
			}
		}
	}
	return denied
}

func opencodeLimits(r *reader, l list, name string) (found limits, err error) {
	all, err := r.settings(l, hook.SystemFiles("opencode", "opencode.json*")...)
	for _, d := range all {
		if string(d.raw("mcp", name, "enabled")) == "false" {
			return found, errOff
		}
		sections := [][]string{{"tools"}, {"permission"}}
		for _, agent := range d.names("agent") {
			sections = append(sections, []string{"agent", agent, "tools"}, []string{"agent", agent, "permission"})
		}
		for _, section := range sections {
			for _, rule := range d.names(section...) {
				// A rule for every tool covers nodgate's too.
				if value := string(d.raw(append(slices.Clip(section), rule)...)); rule != "*" && (value == "false" || strings.Contains(value, `"deny"`)) {
					err = cmp.Or(err, found.hide(rule, notInName.ReplaceAllString(name, "_")+"_"))
				}
			}
		}
	}
	return found, err
}

func zedLimits(r *reader, l list, name string) (found limits, err error) {
	all, err := r.settings(l)
	for _, d := range all {
		for _, profile := range d.names("agent", "profiles") {
			for tool, on := range setting[map[string]bool](d, "agent", "profiles", profile, "context_servers", name, "tools") {
				if !on {
					found.Hidden = append(found.Hidden, tool)
				}
			}
		}
		for _, rule := range d.names("agent", "tool_permissions", "tools") {
			if setting[string](d, "agent", "tool_permissions", "tools", rule, "default") == "deny" {
				err = cmp.Or(err, found.hide(rule, "mcp:"+name+":"))
			}
		}
	}
	return found, err
}
