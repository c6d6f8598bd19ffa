package personal

import (
	"bytes"
	"cmp"
	_ "embed" // For the configuration's template.
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/cli/personal/clients"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
)

//go:embed nodgate.yaml.tmpl
var configTemplate string

// A Backend is a client's server as nodgate.yaml has it, with ${NAME} for what is secret.
type Backend struct {
	Source       *clients.Server
	Name         string
	Command      []string
	Dir, URL     string
	Env, Headers map[string]string
	Prefix       string
	// Roles is empty, or has that of the server's project.
	Roles []string
	// Tools are those that the clients allow. It is nil until the server has been listed.
	Tools []Tool
	// Ungate lets the tools that call themselves read-only run unapproved.
	Ungate bool
	// Connect is set if calls run under an account that the person connects.
	Connect bool

	// secrets holds the values of its variables.
	secrets map[string]string
}

// A Tool is what an upstream says about one of its own.
type Tool struct {
	Name      string
	ReadOnly  bool
	Arguments []string
}

// maySignIn reports whether the server could be one that its client signed in to.
func (b *Backend) maySignIn() bool {
	return b.URL != "" && !slices.ContainsFunc(slices.Collect(maps.Keys(b.Headers)), func(name string) bool { return strings.EqualFold(name, "Authorization") })
}

// ReadOnly returns the names of the tools that the server calls read-only.
func (b *Backend) ReadOnly() (names []string) {
	for _, tool := range b.Tools {
		if tool.ReadOnly && config.CheckToolName(b.Prefix+tool.Name) == nil {
			names = append(names, tool.Name)
		}
	}
	return names
}

// Reader returns the tool that reads what write_file would replace, if the server has both.
func (b *Backend) Reader() string {
	has := func(name string, readOnly bool, arguments ...string) bool {
		return slices.ContainsFunc(b.Tools, func(tool Tool) bool {
			return tool.Name == name && tool.ReadOnly == readOnly && !slices.ContainsFunc(arguments, func(a string) bool { return !slices.Contains(tool.Arguments, a) })
		})
	}
	for _, reader := range []string{"read_text_file", "read_file"} {
		if has("write_file", false, "path", "content") && has(reader, true, "path") {
			return reader
		}
	}
	return ""
}

// Gated returns the patterns of the tools that wait for the person.
func (b *Backend) Gated() []string {
	if b.Source.Only == nil {
		return []string{"*"}
	}
	return b.Source.Only
}

func render[T any](name string, value T) (string, error) {
	// JSON is YAML, and keeps any text a value.
	quote := func(value any) (string, error) {
		text, err := json.Marshal(value, jsontext.SpaceAfterComma(true))
		return string(text), err
	}
	var text bytes.Buffer
	err := template.Must(template.New("").Funcs(template.FuncMap{"json": quote}).Parse(configTemplate)).ExecuteTemplate(&text, name, value)
	return text.String(), err
}

var (
	notInName     = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	notInVariable = regexp.MustCompile(`\W+`)
)

// unused numbers a name until it is free, and takes it.
func unused(name string, taken map[string]bool) string {
	free := name
	for n := 2; taken[free]; n++ {
		free = fmt.Sprintf("%s_%d", name, n)
	}
	taken[free] = true
	return free
}

func escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// newBackend gives each secret a variable of its own. The prefix keeps it from changing what the gateway itself does, as HTTPS_PROXY would.
func newBackend(s *clients.Server, names, variables map[string]bool) *Backend {
	base := cmp.Or(strings.Trim(notInName.ReplaceAllString(s.Name, "-"), "-_"), "server")
	b := &Backend{Source: s, Name: unused(base[:min(len(base), 32)], names), Dir: escape(s.Dir), Roles: []string{}, secrets: map[string]string{}}
	write := func(text clients.Text, label string) string {
		if !text.Secret || text.Value == "" {
			return escape(text.Value)
		}
		name := unused("MCP_"+strings.ToUpper(notInVariable.ReplaceAllString(b.Name+"_"+label, "_")), variables)
		b.secrets[name] = text.Value
		return "${" + name + "}"
	}
	hide := func(values map[string]string) map[string]string {
		hidden := map[string]string{}
		for _, name := range slices.Sorted(maps.Keys(values)) {
			hidden[name] = write(clients.Text{Value: values[name], Secret: true}, name)
		}
		return hidden
	}
	for _, word := range s.Command {
		b.Command = append(b.Command, write(word, "argument"))
	}
	b.URL, b.Env, b.Headers = write(s.URL, "url"), hide(s.Env), hide(s.Headers)
	if s.Project != "" {
		b.Roles = []string{projectRole(s.Project)}
	}
	return b
}

// serves reports whether a backend of the configuration is the client's server, and is offered wherever that is.
func serves(have config.Backend, s *clients.Server) bool {
	same := func(secrets map[string]endpoint.Secret, values map[string]string) bool {
		return maps.EqualFunc(secrets, values, func(secret endpoint.Secret, value string) bool {
			revealed, err := secret.Reveal()
			return err == nil && revealed == value
		})
	}
	server := have.MCP
	return server != nil && slices.Equal(server.Command, s.Words()) && server.URL == s.URL.Value && same(server.Env, s.Env) && same(server.Headers, s.Headers) &&
		(s.Project == "" || s.URL.Value != "" || server.Dir == s.Dir || server.PerProject && s.PerProject) &&
		slices.ContainsFunc(have.Expose, func(rule config.ExposeRule) bool {
			return len(rule.Roles) == 0 || slices.Equal(rule.Roles, []string{projectRole(s.Project)})
		})
}

// checkLimits refuses a backend that could offer a tool which the client has switched off.
func checkLimits(have config.Backend, s *clients.Server) error {
	hidden := func(rule config.ExposeRule) bool { return slices.Contains(rule.Roles, hiddenRole) }
	wider := slices.ContainsFunc(s.Hidden, func(tool string) bool {
		i := slices.IndexFunc(have.Expose, func(rule config.ExposeRule) bool { return rule.Match.Matches(tool) })
		return i >= 0 && !hidden(have.Expose[i])
	})
	if wider || s.Only != nil && slices.ContainsFunc(have.Expose, func(rule config.ExposeRule) bool {
		return !hidden(rule) && !slices.Contains(s.Only, string(rule.Match))
	}) {
		return errors.New("nodgate.yaml has it already, with tools that this client has switched off; narrow its expose")
	}
	return nil
}
