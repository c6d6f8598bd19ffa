// Package clients knows where MCP clients and coding agents keep their settings. It reads their
// servers, puts nodgate in their place, and puts everything back.
package clients

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"github.com/nodgate/nodgate/internal/cli/hook"
)

// ownName is that of nodgate's entry among a client's servers.
const ownName = "nodgate"

// A Client is a program that starts MCP servers.
type Client struct {
	Name string
	// Menus is set if it keeps what is switched off in its menus where nodgate cannot read it.
	Menus bool
	// agent is its name for nodgate hook, if it has one.
	agent string
	// signs are the programs and paths of which one exists where it is installed.
	signs []string
	// user holds its lists of servers for all projects. The first gets nodgate's entry.
	user []place
	// project holds those of one project, by relative paths.
	project []place
	// plugins are patterns of the files in which those name their servers.
	plugins []string
	// variables matches its references in a server's entry, and is nil if it has none.
	variables *regexp.Regexp
	// inProject is set if it starts a server in the project's directory, and roots if it also offers that as a root.
	inProject, roots bool
	// limits returns what the client's other settings take away from a server.
	limits func(*reader, list, string) (limits, error)
}

// A place is an object in a file, with a member for each server.
type place struct {
	file string
	path []string
}

func at(file string, path ...string) place { return place{file, path} }

var (
	braced       = regexp.MustCompile(`\$\{[^}]*\}`)
	bracedOrBare = regexp.MustCompile(`\$\{[^}]*\}|\$[A-Za-z_]\w*`)
	opencodeForm = regexp.MustCompile(`\{(env|file):[^}]*\}`)
)

// The names of the clients that are treated in ways of their own.
const (
	claudeCode = "Claude Code"
	codex      = "Codex"
	cursor     = "Cursor"
	gemini     = "Gemini CLI"
	opencode   = "opencode"
	vsCode     = "VS Code"
	zed        = "Zed"
)

func known(home string) []*Client {
	join := filepath.Join
	apps, err := os.UserConfigDir()
	if err != nil {
		apps = join(home, ".config")
	}
	xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), join(home, ".config"))
	claudeFile := join(cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), home), ".claude.json")
	claudeDir, codexDir, geminiDir, opencodeDir := hook.Dir("claude", home), hook.Dir("codex", home), hook.Dir("gemini", home), hook.Dir("opencode", home)
	codeDir, windsurfDir, zedDir := join(apps, "Code", "User"), join(home, ".codeium", "windsurf"), join(xdg, "zed")
	if runtime.GOOS == "windows" {
		zedDir = join(apps, "Zed")
	}
	opencodeFiles := []place{at(join(opencodeDir, "opencode.json"), "mcp"), at(join(opencodeDir, "opencode.jsonc"), "mcp"), at(join(opencodeDir, "config.json"), "mcp")}
	if !exists(opencodeFiles[0].file) && exists(opencodeFiles[1].file) {
		slices.Reverse(opencodeFiles[:2])
	}
	return []*Client{{
		Name: claudeCode, agent: "claude", signs: []string{"claude", claudeFile, claudeDir}, variables: braced, inProject: true, roots: true, limits: claudeLimits,
		plugins: []string{join(claudeDir, "plugins/cache/*/*/*/.mcp.json"), join(claudeDir, "plugins/cache/*/*/*/.claude-plugin/plugin.json")},
		user:    []place{at(claudeFile, "mcpServers")}, project: []place{at(".mcp.json", "mcpServers")},
	}, {
		Name: codex, agent: "codex", signs: []string{"codex", codexDir}, inProject: true, limits: codexLimits,
		plugins: []string{join(codexDir, "plugins/cache/*/*/*/.mcp.json")},
		user:    []place{at(join(codexDir, "config.toml"), "mcp_servers")}, project: []place{at(".codex/config.toml", "mcp_servers")},
	}, {
		Name: gemini, agent: "gemini", signs: []string{"gemini", geminiDir}, variables: bracedOrBare, inProject: true, roots: true, limits: geminiLimits,
		plugins: []string{join(geminiDir, "extensions/*/gemini-extension.json")},
		user:    []place{at(join(geminiDir, "settings.json"), "mcpServers")}, project: []place{at(".gemini/settings.json", "mcpServers")},
	}, {
		Name: opencode, agent: "opencode", signs: []string{"opencode", opencodeDir}, variables: opencodeForm, inProject: true, roots: true, limits: opencodeLimits,
		user: opencodeFiles, project: []place{at("opencode.json", "mcp"), at("opencode.jsonc", "mcp"), at(".opencode/opencode.json", "mcp"), at(".opencode/opencode.jsonc", "mcp")},
	}, {
		Name: "Claude Desktop", signs: []string{join(apps, "Claude")}, Menus: true, plugins: []string{join(apps, "Claude", "Claude Extensions", "*", "manifest.json")},
		user: []place{at(join(apps, "Claude", "claude_desktop_config.json"), "mcpServers")},
	}, {
		Name: cursor, signs: []string{join(home, ".cursor")}, variables: braced, inProject: true, limits: cursorLimits, Menus: true,
		user: []place{at(join(home, ".cursor", "mcp.json"), "mcpServers")}, project: []place{at(".cursor/mcp.json", "mcpServers")},
	}, {
		Name: vsCode, signs: []string{codeDir}, variables: braced, inProject: true, Menus: true,
		user:    []place{at(join(codeDir, "mcp.json"), "servers"), at(join(codeDir, "settings.json"), "mcp", "servers")},
		project: []place{at(".vscode/mcp.json", "servers"), at(".vscode/settings.json", "mcp", "servers")},
	}, {
		Name: "Windsurf", signs: []string{windsurfDir}, variables: braced,
		user: []place{at(join(windsurfDir, "mcp_config.json"), "mcpServers")},
	}, {
		Name: zed, signs: []string{zedDir}, inProject: true, limits: zedLimits,
		user: []place{at(join(zedDir, "settings.json"), "context_servers")}, project: []place{at(".zed/settings.json", "context_servers")},
	}}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return a == b || os.SameFile(first, second)
}

func (c *Client) installed() bool {
	return slices.ContainsFunc(c.signs, func(sign string) bool {
		if filepath.IsAbs(sign) {
			return exists(sign)
		}
		_, err := exec.LookPath(sign)
		return err == nil
	})
}

// A list is a client's servers in one place.
type list struct {
	client *Client
	place
	// project is the one directory in which they are offered, or empty for all.
	project string
	// shared is set for a file of the project's, which anybody may have written.
	shared bool
}

// Found is what the clients on this machine have.
type Found struct {
	Clients []*Client
	Servers []*Server
	// Left says, for each server that is not among them, why not.
	Left []string
}

// Leave records that a server stays in its clients.
func (f *Found) Leave(s *Server, why error) {
	for _, o := range s.origins {
		f.Left = append(f.Left, fmt.Sprintf("%s: %v", o, why))
	}
}

// A Search says where to look for servers.
type Search struct {
	// Project is the directory whose files count, besides the user's.
	Project string
	// Only names the one file to take servers from, unless it is empty.
	Only string
	// Trust reports whether the programs that a project's file names may be started.
	Trust func(file string) bool
	// Ask returns a value that the client would have asked its user for, or nothing.
	Ask func(what string) string
}

// A reader opens each file once.
type reader struct {
	Search
	Found
	home      string
	lists     []list
	documents map[string]*document
	answers   map[string]string
}

func (r *reader) open(path string) (d *document, err error) {
	if d = r.documents[path]; d == nil {
		d, err = open(path)
		r.documents[path] = d
	}
	return d, err
}

// Find reads the installed clients' servers. It changes and starts nothing.
func Find(s Search) (*Found, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	r := &reader{Search: s, home: home, documents: map[string]*document{}, answers: map[string]string{}}
	if s.Only != "" {
		if r.Only, err = filepath.Abs(s.Only); err != nil {
			return nil, err
		}
	}
	var lists []list
	all := known(home)
	for _, c := range all {
		if own := r.listsOf(c); c.installed() || slices.ContainsFunc(own, func(l list) bool { return exists(l.file) }) {
			r.Clients, lists = append(r.Clients, c), append(lists, own...)
		}
	}
	if r.Only != "" && !slices.ContainsFunc(lists, func(l list) bool { return exists(l.file) && sameFile(l.file, r.Only) }) {
		named, err := r.recognise(all)
		if err != nil {
			return nil, err
		}
		if lists = append(lists, named...); !slices.Contains(r.Clients, named[0].client) {
			r.Clients = append(r.Clients, named[0].client)
		}
	}
	r.lists = lists
	for _, l := range lists {
		if err := r.read(l); err != nil && r.named(l) {
			return nil, err
		} else if err != nil && !slices.Contains(r.Left, err.Error()) {
			r.Left = append(r.Left, err.Error())
		}
	}
	for _, c := range r.Clients {
		r.namePlugins(c)
	}
	return &r.Found, nil
}

// namePlugins leaves their servers where they are, since a client rewrites a plugin's files whenever it updates it.
func (r *reader) namePlugins(c *Client) {
	for _, pattern := range c.plugins {
		files, _ := filepath.Glob(pattern) // The patterns are sound.
		for _, file := range files {
			d, err := r.open(file)
			if err != nil {
				continue // Its client cannot read it either.
			}
			names := d.names("mcpServers")
			if d.find("mcpServers") == nil && filepath.Base(file) == ".mcp.json" {
				names = d.names()
			} else if names == nil && (d.find("mcpServers") != nil || d.find("server") != nil) {
				names = []string{setting[string](d, "name")}
			}
			for _, name := range names {
				if why := fmt.Sprintf("%s (%s): it comes with a plugin; to gate it, switch that off, and add the server by itself", name, c.Name); !slices.Contains(r.Left, why) {
					r.Left = append(r.Left, why)
				}
			}
		}
	}
}

func (r *reader) named(l list) bool { return r.Only != "" && sameFile(l.file, r.Only) }

func (r *reader) listsOf(c *Client) (lists []list) {
	for _, p := range c.user {
		lists = append(lists, list{client: c, place: p})
	}
	projects := []string{r.Project}
	if c.Name == claudeCode {
		inner := r.claudeProjects(c, c.user[0].file)
		for _, l := range inner {
			projects = append(projects, l.project)
		}
		lists = append(lists, inner...)
	} else if d, err := r.open(c.user[0].file); c.Name == codex && err == nil {
		projects = append(projects, d.names("projects")...)
	}
	for _, dir := range projects {
		for _, p := range c.project {
			p.file = filepath.Join(dir, p.file)
			// In the home directory, a project's file is the user's.
			if dir != "" && exists(p.file) && !slices.ContainsFunc(lists, func(l list) bool { return l.project == "" && sameFile(l.file, p.file) || l.file == p.file }) {
				lists = append(lists, list{client: c, place: p, project: dir, shared: true})
			}
		}
	}
	return lists
}

// claudeProjects returns the lists that "claude mcp add" writes by default.
func (r *reader) claudeProjects(c *Client, file string) (lists []list) {
	if d, err := r.open(file); err == nil { // Reading the file's own list reports it.
		for _, dir := range d.names("projects") {
			lists = append(lists, list{client: c, place: at(file, "projects", dir, "mcpServers"), project: filepath.Clean(dir)})
		}
	}
	return lists
}

// recognise tells the client of a file that was named by its path, or else by its keys.
func (r *reader) recognise(all []*Client) ([]list, error) {
	if _, err := os.Stat(r.Only); err != nil {
		return nil, err
	}
	d, err := r.open(r.Only)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		for _, p := range c.project {
			dir := r.Only
			for rest := p.file; rest != "."; rest = filepath.Dir(rest) {
				dir = filepath.Dir(dir)
			}
			if filepath.Join(dir, p.file) == r.Only && d.find(p.path...) != nil {
				return []list{{client: c, place: at(r.Only, p.path...), project: dir, shared: true}}, nil
			}
		}
	}
	like := func(name string, path ...string) []list {
		c := *all[slices.IndexFunc(all, func(c *Client) bool { return c.Name == name })]
		c.agent, c.user, c.project, c.plugins = "", []place{at(r.Only, path...)}, nil, nil
		return []list{{client: &c, place: c.user[0]}}
	}
	has := func(path ...string) bool { return len(d.names(path...)) > 0 }
	switch base := filepath.Base(r.Only); {
	case has("mcpServers") && has("servers"):
		return nil, fmt.Errorf(`%s has both "mcpServers" and "servers"; import a copy with only the one that your client reads`, r.Only)
	case has("projects") && !d.isTOML():
		lists := like(claudeCode, "mcpServers")
		return append(lists, r.claudeProjects(lists[0].client, r.Only)...), nil
	case has("mcpServers") && (base == "settings.json" || has("mcp")):
		return like(gemini, "mcpServers"), nil
	case has("mcpServers") && base == "claude_desktop_config.json":
		return like("Claude Desktop", "mcpServers"), nil
	case has("mcpServers"):
		lists := like(cursor, "mcpServers")
		lists[0].client.Name = "your client"
		return lists, nil
	case has("servers"):
		return like(vsCode, "servers"), nil
	case has("mcp", "servers"):
		return like(vsCode, "mcp", "servers"), nil
	case has("mcp_servers"):
		return like(codex, "mcp_servers"), nil
	case has("context_servers"):
		return like(zed, "context_servers"), nil
	case has("mcp"):
		return like(opencode, "mcp"), nil
	case len(d.names()) > 0 && !slices.ContainsFunc(d.names(), func(name string) bool { return d.find(name, "command") == nil && d.find(name, "url") == nil }):
		return like(claudeCode), nil // A plugin's file.
	}
	return nil, fmt.Errorf("%s lists no servers; name a client's MCP configuration", r.Only)
}

var errOff = errors.New("it is switched off")

func (r *reader) read(l list) error {
	d, err := r.open(l.file)
	if err != nil {
		return err
	}
	names := d.names(l.path...)
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) < len(names) {
		return fmt.Errorf("%s has a duplicate among its servers' names; remove one", l.file)
	}
	for _, name := range names {
		s := &Server{Name: name, Project: l.project, origins: []origin{{l, name}}}
		if err := r.take(s, l, d); err != nil && !errors.Is(err, errSilent) {
			r.Leave(s, err)
		} else if err == nil {
			r.add(s)
		}
	}
	return nil
}

// add makes one server of those that several clients have. It keeps only the tools that all of them allow.
func (r *reader) add(s *Server) {
	i := slices.IndexFunc(r.Servers, func(other *Server) bool { return other.Project == s.Project && other.same(s) })
	if i < 0 {
		r.Servers = append(r.Servers, s)
		return
	}
	first := r.Servers[i]
	first.origins = append(first.origins, s.origins...)
	first.Replaced = append(first.Replaced, s.Replaced...)
	first.narrow(s.limits)
}
