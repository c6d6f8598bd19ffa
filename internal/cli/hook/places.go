package hook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A reach is the most delicate kind of place that a call names.
type reach int

const (
	inProject reach = iota
	outside
	// sensitive is a place that holds secrets or runs code by itself, or one that cannot be told.
	sensitive
	// protected is nodgate's own files, and the settings that make an agent call the hook.
	protected
)

func (r reach) String() string { return [...]string{"project", "outside", "sensitive", "protected"}[r] }

// A use is what a call can do to a path.
type use int

const (
	reads use = iota
	// searches reads all that is below the path too.
	searches
	changes
)

const (
	maxPathBytes = 4096
	maxLinks     = 40
)

var (
	// projectSettings can each switch a hook off, or put code beside it. They are part of a project, so they may be read.
	projectSettings = []string{
		".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json", ".codex/config.toml", ".gemini/settings.json",
		".opencode/plugin", ".opencode/plugins", "opencode.json", "opencode.jsonc",
	}
	// Besides keys, these have a passphrase that was typed on a command line, and the inbox's session.
	userSecrets = []string{
		".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".npmrc", ".pypirc", ".git-credentials", ".config/gh", ".config/gcloud",
		".local/share/opencode/auth.json", ".local/share/keyrings", "Library/Keychains", ".bash_history", ".zsh_history", ".local/share/fish",
		".mozilla", ".config/mozilla", ".config/google-chrome", ".config/chromium", "snap/firefox", "snap/chromium",
		"Library/Cookies", "Library/Application Support/Firefox", "Library/Application Support/Google",
	}
	// agentFiles are in each agent's directory: those that decide whether it calls the hook or asks, and its sign-ins.
	agentFiles = map[string]struct{ private, secrets []string }{
		"claude":   {[]string{"settings.json", "settings.local.json", ".claude.json"}, []string{".credentials.json"}},
		"codex":    {[]string{"hooks.json", "config.toml"}, []string{"auth.json", ".credentials.json"}},
		"gemini":   {[]string{"settings.json", "trustedFolders.json", "policies", geminiExtension, geminiEnablement}, []string{"oauth_creds.json", "mcp-oauth-tokens.json"}},
		"opencode": {[]string{"plugins", "plugin", "opencode.json", "opencode.jsonc", "config.json"}, nil},
	}
	// selfStarting names what git, a shell, an editor, an agent or its servers run or obey without being asked to.
	selfStarting = []string{
		".git", ".gitattributes", ".gitconfig", ".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml",
		".env", ".env.local", ".envrc", "mise.toml", ".mise.toml", ".npmrc", "bunfig.toml",
		".vscode", ".idea", ".zed", ".devcontainer", ".cursor", ".windsurf", ".claude", ".codex", ".gemini", ".opencode", ".agents", ".mcp.json",
	}
)

// places knows what lies where on this machine. All its paths are absolute and free of links.
type places struct {
	user string
	// project is empty if the agent was started where all of the user's files would be in it.
	project string
	// private may not be touched, and fixed not be changed.
	private, fixed []string
	secrets        []string
	programs       []string
}

// survey takes own, which is nodgate's files and directories.
func survey(project string, own []string) (*places, error) {
	user, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	p := &places{user: user, private: resolveAll("", own)}
	p.private = append(p.private, resolveAll(user, []string{".claude.json"})...)
	p.fixed = resolveAll(project, append([]string{program}, projectSettings...))
	p.secrets = resolveAll(user, append([]string{"/proc", "/dev"}, userSecrets...))
	for agent, files := range agentFiles {
		p.private = append(p.private, resolveAll(Dir(agent, user), slices.Concat(files.private, systemDirs[agent]))...)
		p.secrets = append(p.secrets, resolveAll(Dir(agent, user), files.secrets)...)
	}
	p.programs = filepath.SplitList(os.Getenv("PATH"))
	if project = last(resolve(project)); !within(project, last(resolve(user))) {
		p.project = project
	}
	return p, nil
}

func resolveAll(dir string, names []string) (paths []string) {
	for _, name := range names {
		if name != "" {
			paths = append(paths, last(resolve(filepath.Clean(from(dir, name)))))
		}
	}
	return paths
}

// from joins without cleaning, since ".." after a link does not undo it.
func from(dir, name string) string {
	if filepath.IsAbs(name) || dir == "" {
		return name
	}
	return dir + string(filepath.Separator) + name
}

// judge returns where a name leads from dir, and the reach of using it.
func (p *places) judge(dir, name string, how use) (path string, r reach) {
	if len(name) > maxPathBytes {
		return "", sensitive
	} else if name == os.DevNull {
		return name, inProject
	}
	path = from(dir, name)
	// The system follows a link before "..", and the agents' own tools clean the path first.
	ways := resolve(path)
	if clean := filepath.Clean(path); clean != path {
		ways = append(resolve(clean), ways...)
		r = p.locate(last(resolve(clean)), how)
	}
	for _, way := range ways {
		if found := p.locate(way, how); found > outside {
			r = max(r, found)
		}
	}
	return last(ways), max(r, p.locate(last(ways), how))
}

func (p *places) locate(path string, how use) reach {
	holds := func(dir string) bool { return within(dir, path) }
	isBelow := func(place string) bool { return within(path, place) }
	slashed := strings.ToLower(filepath.ToSlash(path)) + "/"
	names := func(settings string) bool { return strings.Contains(slashed, "/"+settings+"/") }
	relative, inside := below(p.project, path)
	switch {
	case slices.ContainsFunc(p.private, holds), how == changes && (slices.ContainsFunc(p.fixed, holds) || slices.ContainsFunc(projectSettings, names)):
		return protected
	case slices.ContainsFunc(p.secrets, holds), how != reads && (slices.ContainsFunc(p.private, isBelow) || slices.ContainsFunc(p.secrets, isBelow)):
		return sensitive
	case !inside:
		return outside
	// A program that is replaced on the PATH would run under the name of one that only reads.
	case how == changes && (startsByItself(relative) || p.isOnPath(path)):
		return sensitive
	}
	return inProject
}

func startsByItself(relative string) bool {
	names := strings.Split(strings.ToLower(filepath.ToSlash(relative)), "/")
	// Agents keep copies of the project to work in.
	if len(names) > 3 && (names[0] == ".claude" || names[0] == ".gemini") && names[1] == "worktrees" {
		names = names[3:]
	}
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(selfStarting, name) })
}

// isOnPath also counts a directory that the edit would make.
func (p *places) isOnPath(file string) bool {
	return slices.ContainsFunc(p.programs, func(entry string) bool {
		return strings.EqualFold(last(resolve(from(p.project, entry))), filepath.Dir(file))
	})
}

// below returns the way from dir down to path, if there is one. An empty one has none.
func below(dir, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(dir, path)
	return relative, dir != "" && err == nil && filepath.IsLocal(relative)
}

// within ignores letter case, as many file systems do. It is used only to forbid.
func within(dir, path string) bool {
	dir = strings.TrimSuffix(dir, string(filepath.Separator))
	return len(path) >= len(dir) && strings.EqualFold(path[:len(dir)], dir) && (len(path) == len(dir) || os.IsPathSeparator(path[len(dir)]))
}

// resolve follows an absolute path as the system would, also through links whose target is not there yet.
// It returns what the path has become at each link, and last where it ends.
func resolve(path string) (ways []string) {
	root := func(path string) (string, []string) {
		volume := filepath.VolumeName(path)
		return volume + string(filepath.Separator), strings.Split(filepath.ToSlash(path[len(volume):]), "/")
	}
	at, rest := root(path)
	for len(rest) > 0 {
		dir := at
		at, rest = filepath.Join(dir, rest[0]), rest[1:]
		target, err := os.Readlink(at)
		if err != nil || len(ways) == maxLinks {
			continue
		}
		ways = append(ways, filepath.Join(append([]string{at}, rest...)...))
		var steps []string
		at, steps = root(from(dir, target))
		rest = append(steps, rest...)
	}
	return append(ways, at)
}

func last[T any](list []T) T { return list[len(list)-1] }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
