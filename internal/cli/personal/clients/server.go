package clients

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/joho/godotenv"
)

// A Server is a client's entry, with its variables replaced by their present values.
type Server struct {
	Name    string
	Command []Text
	URL     Text
	// Every value of Env and Headers counts as a secret.
	Env, Headers map[string]string
	// Dir is where a command runs. With PerProject, that is only for an agent without a project.
	Dir        string
	PerProject bool
	// Project is the one directory in which it is offered, or empty for all.
	Project string
	// Replaced lists the projects in which its client ran another server of the same name instead.
	Replaced []string
	limits

	origins []origin
}

// A Text is secret if it came from a variable, or looks like one.
type Text struct {
	Value  string
	Secret bool
}

// An origin is one entry for a server.
type origin struct {
	list
	name string
}

func (o origin) String() string {
	if o.project != "" {
		return fmt.Sprintf("%s (%s, in %s)", o.name, o.client.Name, o.project)
	}
	return fmt.Sprintf("%s (%s)", o.name, o.client.Name)
}

// From returns the clients that have the server.
func (s *Server) From() (from []*Client) {
	for _, o := range s.origins {
		from = append(from, o.client)
	}
	return slices.Compact(from)
}

// Words returns the command without saying what is secret.
func (s *Server) Words() (words []string) {
	for _, word := range s.Command {
		words = append(words, word.Value)
	}
	return words
}

func (s *Server) same(other *Server) bool {
	return slices.Equal(s.Words(), other.Words()) && s.URL.Value == other.URL.Value && maps.Equal(s.Env, other.Env) && maps.Equal(s.Headers, other.Headers) && s.Dir == other.Dir
}

// An entry has the keys of all clients, whose meanings do not collide.
type entry struct {
	Command     command           `json:"command"`
	Args        []scalar          `json:"args"`
	Env         map[string]scalar `json:"env"`
	Environment map[string]scalar `json:"environment"`
	EnvFile     string            `json:"envFile"`
	EnvVars     []string          `json:"env_vars"`
	Cwd         string            `json:"cwd"`

	URL            string            `json:"url"`
	HTTPURL        string            `json:"httpUrl"`
	ServerURL      string            `json:"serverUrl"`
	Headers        map[string]scalar `json:"headers"`
	HTTPHeaders    map[string]scalar `json:"http_headers"`
	EnvHTTPHeaders map[string]string `json:"env_http_headers"`
	BearerVariable string            `json:"bearer_token_env_var"`

	Disabled      bool     `json:"disabled"`
	Enabled       *bool    `json:"enabled"`
	IncludeTools  []string `json:"includeTools"`
	EnabledTools  []string `json:"enabled_tools"`
	ExcludeTools  []string `json:"excludeTools"`
	DisabledTools []string `json:"disabledTools"`
	CodexDisabled []string `json:"disabled_tools"`

	Others map[string]jsontext.Value `json:",embed"`
}

// harmless are the keys that nodgate's own settings replace: labels, transports, time-outs, and when to ask.
var harmless = []string{
	"type", "transport", "transportType", "name", "description", "source", "version", "gallery", "icon", "$schema", "dev", "alwaysLoad",
	"timeout", "startup_timeout_sec", "startup_timeout_ms", "tool_timeout_sec", "required", "supports_parallel_tool_calls",
	"trust", "alwaysAllow", "autoApprove", "default_tools_approval_mode",
}

// A command is a program, opencode's list with the arguments, or the object of older versions of Zed.
type command struct {
	words []scalar
	env   map[string]scalar
}

func (c *command) UnmarshalJSON(value []byte) error {
	switch jsontext.Value(value).Kind() {
	case '[':
		return json.Unmarshal(value, &c.words)
	case '{':
		var old struct {
			Path scalar            `json:"path"`
			Args []scalar          `json:"args"`
			Env  map[string]scalar `json:"env"`
		}
		err := json.Unmarshal(value, &old)
		c.words, c.env = append([]scalar{old.Path}, old.Args...), old.Env
		return err
	default:
		c.words = make([]scalar, 1)
		return json.Unmarshal(value, &c.words[0])
	}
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

var (
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

	secretURL      = regexp.MustCompile(`://[^/]*@|://.*\?|://.*/[\w=-]{24,}`)
	secretFlag     = regexp.MustCompile(`(?i)^-[\w-]*(key|token|secret|password|auth|header)$`)
	secretArgument = regexp.MustCompile(`(?i)(key|token|secret|password|authorization)\w*"?[=:]|^(sk|ghp|xox.)[-_]|` + secretURL.String())

	// errSilent is for an entry that needs no word.
	errSilent = errors.New("it is no server to put behind nodgate")
)

func (e entry) isNodgate(name string) bool {
	program := ""
	if len(e.Command.words) > 0 {
		program = strings.ToLower(string(e.Command.words[0]))
	}
	return strings.TrimSuffix(program[strings.LastIndexAny(program, `/\`)+1:], ".exe") == ownName || strings.EqualFold(name, ownName)
}

func (e entry) address() string { return cmp.Or(e.HTTPURL, e.ServerURL, e.URL) }

// check refuses what it does not understand, since any key could be a restriction.
func (e entry) check() error {
	if e.Disabled || e.Enabled != nil && !*e.Enabled {
		return errOff
	} else if (len(e.Command.words) == 0) == (e.address() == "") {
		return errors.New("it needs either a command or a url, which a server from an extension does not have")
	}
	for _, key := range slices.Sorted(maps.Keys(e.Others)) {
		if value := string(e.Others[key]); !slices.Contains(harmless, key) && !slices.Contains([]string{"null", "false", "{}", "[]", `""`}, value) {
			return fmt.Errorf("nodgate has nothing like its setting %q; remove that, or add the server to nodgate.yaml yourself", key)
		}
	}
	return nil
}

// take fills in a server from its entry, or says why it has to stay in the client.
func (r *reader) take(s *Server, l list, d *document) (err error) {
	var e entry
	err = json.Unmarshal(d.raw(append(slices.Clip(l.path), s.Name)...), &e)
	switch {
	case e.isNodgate(s.Name):
		return errSilent
	case err != nil:
		return fmt.Errorf("it is not a server's entry: %w", err)
	case l.project != "" && !exists(l.project):
		return errors.New("its project is no longer there")
	}
	if l.client.limits != nil {
		if s.limits, err = l.client.limits(r, l, s.Name); err != nil {
			return err
		}
	}
	if err := cmp.Or(e.check(), r.overrides(s, l)); err != nil {
		return err
	}
	if r.Only != "" && !r.named(l) {
		return errors.New("--from names another file")
	} else if l.shared && !s.approved && !r.named(l) && (l.project != r.Project || !r.trusts(l.file)) {
		return fmt.Errorf("a project's file can start any program; if you trust it, name it with --from %s", l.file)
	}
	for i, tool := range e.IncludeTools {
		e.IncludeTools[i], _, _ = strings.Cut(tool, "(") // Gemini CLI ignores the rest.
	}
	s.narrow(limits{Only: e.IncludeTools, Hidden: slices.Concat(e.ExcludeTools, e.DisabledTools, e.CodexDisabled)})
	if s.narrow(limits{Only: e.EnabledTools}); s.Only != nil && len(s.Only) == 0 {
		return errors.New("none of its tools is switched on")
	}
	x := &expander{reader: r, list: l, file: d}
	if e.address() != "" {
		x.remote(s, e)
	} else {
		x.local(s, e)
	}
	return x.err
}

// overrides looks for a server's name in the projects' lists. An entry there that is not whole changes this one, and would not do without it.
func (r *reader) overrides(s *Server, l list) error {
	for _, other := range r.lists {
		d, err := r.open(other.file)
		path := append(slices.Clip(other.path), s.Name)
		if err != nil || other.client != l.client || l.project != "" || other.project == "" || d.find(path...) == nil {
			continue
		}
		if e := setting[entry](d, path...); len(e.Command.words) == 0 && e.address() == "" {
			return fmt.Errorf("%s changes its settings for one project", other.file)
		}
		s.Replaced = append(s.Replaced, other.project)
	}
	return nil
}

func (r *reader) trusts(file string) bool {
	return r.once(file, func() string { return fmt.Sprint(r.Trust != nil && r.Trust(file)) }) == "true"
}

// once keeps a person from being asked the same thing twice.
func (r *reader) once(question string, ask func() string) string {
	if _, asked := r.answers[question]; !asked {
		r.answers[question] = ask()
	}
	return r.answers[question]
}

func (x *expander) remote(s *Server, e entry) {
	s.URL, s.Headers = x.text(e.address()), x.values(e.Headers, e.HTTPHeaders)
	s.URL.Secret = s.URL.Secret || secretURL.MatchString(s.URL.Value)
	for header, variable := range e.EnvHTTPHeaders {
		if value := os.Getenv(variable); value != "" { // Codex leaves out the others.
			s.Headers[header] = value
		}
	}
	if e.BearerVariable != "" {
		s.Headers["Authorization"] = "Bearer " + x.variable(e.BearerVariable)
	}
}

func (x *expander) local(s *Server, e entry) {
	flagged := false
	for i, written := range slices.Concat(e.Command.words, e.Args) {
		word := x.text(string(written))
		word.Secret = word.Secret || i > 0 && secretArgument.MatchString(word.Value) || flagged && !strings.HasPrefix(word.Value, "-")
		s.Command, flagged = append(s.Command, word), secretFlag.MatchString(word.Value)
	}
	s.Env = x.values(e.Command.env, e.Env, e.Environment)
	inherited := map[string]string{}
	if e.EnvFile != "" {
		inherited = x.envFile(x.text(e.EnvFile).Value)
	}
	for _, name := range e.EnvVars {
		if value, set := os.LookupEnv(name); set {
			inherited[name] = value
		}
	}
	maps.Copy(inherited, s.Env)
	s.Env = inherited

	s.Dir = cmp.Or(x.project, x.home)
	switch cwd := filepath.Clean(x.text(e.Cwd).Value); {
	case filepath.IsAbs(cwd):
		s.Dir = cwd
	case cwd != "." && x.project == "":
		x.fail(errors.New("its cwd lies below each project; give an absolute one, or none"))
	case cwd != ".":
		s.Dir = filepath.Join(x.project, cwd)
	default:
		// A root replaces the directories that a file server was started with, so it gets one only where it did before.
		namesDirectory := slices.ContainsFunc(s.Words()[1:], func(word string) bool {
			info, err := os.Stat(word)
			return strings.HasPrefix(word, "~") || filepath.IsAbs(word) && err == nil && info.IsDir()
		})
		s.PerProject = x.client.roots || x.client.inProject && !namesDirectory
	}
}

func (x *expander) envFile(path string) map[string]string {
	if !filepath.IsAbs(path) && x.project == "" {
		x.fail(errors.New("its envFile is another in each project; give an absolute path"))
		return map[string]string{}
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(x.project, path)
	}
	text, err := readText(path)
	if err != nil {
		x.fail(fmt.Errorf("its envFile cannot be read: %w", err))
	}
	values, err := godotenv.UnmarshalBytes(text)
	if err != nil {
		// The library's error would quote the secrets.
		x.fail(fmt.Errorf("its envFile %s is not lines of NAME=value", path))
	}
	return values
}
