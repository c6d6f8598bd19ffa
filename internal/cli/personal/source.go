package personal

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/joho/godotenv"
)

// A clientFile is a client's MCP configuration. VS Code's settings.json has one under "mcp".
type clientFile struct {
	MCPServers map[string]jsontext.Value `json:"mcpServers"`
	Servers    map[string]jsontext.Value `json:"servers"`
	Inputs     []input                   `json:"inputs"`
	Settings   *clientFile               `json:"mcp"`
}

// An input is a value that VS Code asks its user for, and keeps to itself.
type input struct {
	ID          string `json:"id"`
	Description string `json:"description"`
	Default     string `json:"default"`
}

type entry struct {
	Type     string            `json:"type"`
	Command  string            `json:"command"`
	Args     []scalar          `json:"args"`
	Env      map[string]scalar `json:"env"`
	EnvFile  string            `json:"envFile"`
	Cwd      string            `json:"cwd"`
	URL      string            `json:"url"`
	Headers  map[string]scalar `json:"headers"`
	Disabled bool              `json:"disabled"`
	Enabled  *bool             `json:"enabled"`
}

// A scalar is text that may have been written as a number or a boolean.
type scalar string

func (s *scalar) UnmarshalJSON(value []byte) error {
	switch jsontext.Value(value).Kind() {
	case '0', 't', 'f':
		*s = scalar(value)
		return nil
	default:
		return json.Unmarshal(value, (*string)(s))
	}
}

// An Import is a client's servers in nodgate's terms.
type Import struct {
	Servers []*Server
	// Skipped says, for each entry that is not among them, why not.
	Skipped []string
	// Key is the one that the file keeps its servers under.
	Key string
	// Variables holds the values that the configuration refers to. Empty ones are not known yet.
	Variables map[string]string
	// Asks describes the variables that the client would have asked for.
	Asks map[string]string

	workspace string
	inputs    []input
	// named holds the variable of each ${input:ID} and ${env:NAME}.
	named map[string]string
}

// A Server is one upstream. Its text is as nodgate.yaml has it, with ${NAME} for what is secret.
type Server struct {
	// Entry is its name in the client's file, and Name in ours.
	Entry, Name  string
	Command      []string
	Dir, URL     string
	Env, Headers map[string]string
	Prefix       string
	// Tools is nil until the server has been listed.
	Tools []Tool
	// Ungate lets the tools that call themselves read-only run unapproved.
	Ungate bool
}

// ReadClient reads the configuration of Claude Desktop, Claude Code, Cursor or VS Code.
func ReadClient(path string) (*Import, error) {
	file, err := readJSONC[clientFile](path)
	if err != nil {
		return nil, err
	}
	if file.Settings != nil && file.MCPServers == nil && file.Servers == nil {
		file = *file.Settings
	}
	im := &Import{Key: "mcpServers", Variables: map[string]string{}, Asks: map[string]string{}, inputs: file.Inputs, named: map[string]string{}}
	if im.workspace, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if dir := filepath.Base(im.workspace); dir == ".vscode" || dir == ".cursor" {
		im.workspace = filepath.Dir(im.workspace)
	}
	entries := file.MCPServers
	switch {
	case len(entries) > 0 && len(file.Servers) > 0:
		return nil, fmt.Errorf(`%s has both "mcpServers" and "servers"; import a copy with only the one that your client reads`, path)
	case len(file.Servers) > 0:
		im.Key, entries = "servers", file.Servers
	case len(entries) == 0:
		return nil, fmt.Errorf(`%s has nothing under "mcpServers" or "servers"; name your client's MCP configuration`, path)
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if server, err := im.convert(name, entries[name]); err != nil {
			im.skip(name, err)
		} else {
			im.Servers = append(im.Servers, server)
		}
	}
	return im, nil
}

func (im *Import) skip(entry string, why error) {
	im.Skipped = append(im.Skipped, fmt.Sprintf("%s: %v", entry, why))
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func (im *Import) convert(name string, raw jsontext.Value) (*Server, error) {
	var e entry
	if err := json.Unmarshal(raw, &e); err != nil {
		return nil, fmt.Errorf("it is not a server's entry: %w", err)
	}
	switch {
	case e.Disabled || e.Enabled != nil && !*e.Enabled:
		return nil, errors.New("it is disabled")
	case e.isNodgate(name):
		return nil, errors.New("it is nodgate already")
	case strings.EqualFold(e.Type, "sse") || e.Type == "" && strings.HasSuffix(e.URL, "/sse"):
		return nil, errors.New("it uses the old SSE transport; give its streamable HTTP address instead")
	case (e.Command == "") == (e.URL == ""):
		return nil, errors.New("it needs either a command or a url")
	}
	base := cmp.Or(strings.Trim(notInName.ReplaceAllString(name, "-"), "-_"), "server")
	s := &Server{Entry: name, Name: unused(base[:min(len(base), 32)], func(name string) bool {
		return slices.ContainsFunc(im.Servers, func(other *Server) bool { return other.Name == name })
	})}
	t := &translator{Import: im, server: s.Name}
	if e.URL != "" {
		s.URL, s.Headers = t.text(e.URL, "url", secretURL.MatchString(e.URL)), t.secrets(e.Headers)
		return s, t.err
	}
	s.Command, s.Dir = []string{t.text(e.Command, "", false)}, escape(t.path(e.Cwd))
	for i, arg := range e.Args {
		secret := secretArgument.MatchString(string(arg)) || i > 0 && secretFlag.MatchString(string(e.Args[i-1])) && !strings.HasPrefix(string(arg), "-")
		s.Command = append(s.Command, t.text(string(arg), "argument", secret))
	}
	s.Env = t.secrets(e.Env)
	if e.EnvFile != "" {
		t.addEnvFile(s.Env, t.path(e.EnvFile))
	}
	return s, t.err
}

func (e entry) isNodgate(name string) bool {
	program := strings.TrimSuffix(strings.ToLower(e.Command[strings.LastIndexAny(e.Command, `/\`)+1:]), ".exe")
	return program == "nodgate" || strings.EqualFold(name, "nodgate")
}

// addEnvFile adds the file's variables, where the entry itself has none of the name.
func (t *translator) addEnvFile(env map[string]string, path string) {
	text, err := readText(path)
	if err != nil {
		t.fail(fmt.Errorf("its envFile cannot be read: %w", err))
		return
	}
	values, err := godotenv.UnmarshalBytes(text)
	if err != nil {
		// The library's error would quote the secrets.
		t.fail(fmt.Errorf("its envFile %s is not lines of NAME=value", path))
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if _, set := env[name]; !set {
			env[name] = t.hide(values[name], name)
		}
	}
}

// unused numbers a name until it is free.
func unused(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = fmt.Sprintf("%s_%d", name, n)
	}
	return free
}
