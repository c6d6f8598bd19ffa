package config

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nodgate/nodgate/internal/endpoint"
)

// Exposure is what agents get to see of an upstream. In each list, the first match wins.
type Exposure struct {
	Prefix    string       `yaml:"prefix"`
	Expose    []ExposeRule `yaml:"expose"`
	Resources []ReadRule   `yaml:"resources"`
	Prompts   []ReadRule   `yaml:"prompts"`
}

// An ExposeRule gives a policy to the upstream's tools whose own names match.
type ExposeRule struct {
	Match Pattern `yaml:"match" need:"give a tool's name, with * for any text"`
	// ErrorMeans is the status of a call that a tool answers with an error.
	ErrorMeans string `yaml:"error_means" default:"errored" oneof:"errored unknown failed"`
	ToolPolicy `yaml:",inline"`
	// roomy is set if the file gives no result_bytes for the rule.
	roomy bool
}

// ResultBytes bounds the results of the rule's tools.
func (r ExposeRule) ResultBytes() int {
	if r.roomy {
		return UpstreamResultBytes
	}
	return int(r.Limits.ResultBytes)
}

// A ReadRule lets callers read the resources whose URIs match, or the prompts whose names do.
type ReadRule struct {
	Match Pattern  `yaml:"match" need:"give a URI or a prompt's name, with * for any text"`
	Roles []string `yaml:"roles" empty:"yes" need:"list the roles that a caller must hold, or write [] for any authenticated caller"`
}

// A ToolCall is a preview or look-up made with another tool of the same upstream.
type ToolCall struct {
	Tool string `yaml:"tool" instead:"request"`
	// Arguments holds a CEL expression for each argument.
	Arguments map[string]string `yaml:"arguments"`
}

// A Pattern matches text exactly, except that * stands for any text.
type Pattern string

// Matches reports whether the pattern covers all of text.
func (p Pattern) Matches(text string) bool {
	literal, rest, wild := strings.Cut(string(p), "*")
	text, found := strings.CutPrefix(text, literal)
	if !found || !wild {
		return found && text == ""
	}
	for {
		if literal, rest, wild = strings.Cut(rest, "*"); !wild {
			return strings.HasSuffix(text, literal)
		}
		if _, text, found = strings.Cut(text, literal); !found {
			return false
		}
	}
}

// Where the file gives an upstream's tools no result_bytes, these apply.
const (
	// UpstreamResultBytes bounds a result, as far as NATS can carry it.
	UpstreamResultBytes = 4 << 20
	// assuredResultBytes bounds a preview, and is what NATS has to carry. With the default
	// arguments it fits the 1 MiB messages that a server allows by default. Stored hashes depend on it.
	assuredResultBytes = 768 << 10
)

var (
	prefixText   = regexp.MustCompile(`^[\w.-]{0,64}$`)
	variableName = regexp.MustCompile(`^[^=\x00]+$`)
	mcpHeader    = regexp.MustCompile(`(?i)^(Accept|Mcp-.*)$`)
)

// IsBuiltIn reports whether one of the gateway's own tools has the name.
func IsBuiltIn(name string) bool { return slices.Contains(builtInTools, name) }

// CheckToolName returns the reason why no tool can have this name, if there is one.
func CheckToolName(name string) error {
	switch {
	case !toolName.MatchString(name):
		return errors.New("is not a valid tool name; use 1 to 128 letters, digits, dots, _ and -")
	case IsBuiltIn(name):
		return errors.New("is the name of a built-in tool; choose another")
	}
	return nil
}

// checkUpstreams applies the rules about upstreams, and keeps their keys away from other backends.
func (d *decoder) checkUpstreams(c *Config) {
	for name, backend := range c.Backends {
		at := keyPath{"backends", name}
		if backend.MCP == nil {
			d.forbid(at, "applies only to an mcp backend; remove it", "prefix", "expose", "resources", "prompts")
			continue
		}
		d.checkMCP(backend.MCP, at.to("mcp"))
		if !prefixText.MatchString(backend.Prefix) {
			d.fail(at.to("prefix"), "cannot start a tool's name; use up to 64 letters, digits, _, - and .")
		}
		for i := range backend.Expose {
			rule, at := &backend.Expose[i], at.to("expose", strconv.Itoa(i))
			const onlyHTTP = "applies only to an http backend; remove it"
			d.forbid(at, onlyHTTP, "poll")
			d.forbid(at.to("preview"), onlyHTTP, "absent")
			d.forbid(at.to("reconcile"), onlyHTTP, "absent")
			d.checkToolPolicy(c, &rule.ToolPolicy, at)
			d.checkWas(rule.Was, rule.Match, at.to("was"))
			if !d.written(at.to("limits", "result_bytes")) && !d.written(keyPath{"limits", "result_bytes"}) {
				rule.Limits.ResultBytes, rule.roomy = assuredResultBytes, true
			}
			for _, lookup := range []string{"preview", "reconcile"} {
				d.forbid(at.to(lookup), "applies only to an http backend; name another of the upstream's tools under tool", "request", "encoding", "query", "headers", "body", "outcome", "if_match")
			}
		}
	}
	for name, tool := range c.Tools {
		at := keyPath{"tools", name}
		if c.Backends[tool.Backend].MCP != nil {
			d.fail(at.to("backend"), "is an MCP server; list its tools under that backend's expose")
		}
		for _, lookup := range []string{"preview", "reconcile"} {
			d.forbid(at.to(lookup), "applies only under an upstream's expose; give a request", "tool", "arguments", "bind_error")
		}
	}
	if c.Directory != nil && c.Backends[c.Directory.Backend].MCP != nil {
		d.fail(keyPath{"directory", "backend"}, "is an MCP server; name an http backend")
	}
}

func (d *decoder) checkMCP(server *endpoint.MCPBackend, at keyPath) {
	switch local := d.written(at.to("command")); {
	case local == d.written(at.to("url")):
		d.fail(at, "needs either a command or a url; give one of the two")
	case local:
		d.forbid(at, "applies only with url; pass a command its credentials in env", "headers", "as_caller")
		if server.Dir == "" {
			server.Dir = d.dirOf(at)
		}
	default:
		d.forbid(at, "applies only with command; remove it", "env", "dir", "per_project")
		// Some servers are addressed by a query.
		address, _, _ := strings.Cut(server.URL, "?")
		if _, err := endpoint.ParseWebURL(address); err != nil {
			d.fail(at.to("url"), "%w", err)
		} else if _, err := url.Parse(server.URL); err != nil {
			d.fail(at.to("url"), "has a query that a URL cannot carry; percent-encode it")
		}
	}
	if server.Shared {
		d.forbid(at, "applies only to callers' own sessions; remove it, or shared", "max_sessions", "close_idle", "per_project", "as_caller")
	}
	for name := range server.Env {
		if !variableName.MatchString(name) {
			d.fail(at.to("env", name), "is not a valid variable name; leave out the =")
		}
	}
	d.checkHeaders(server.Headers, at)
	for name := range server.Headers {
		if mcpHeader.MatchString(name) {
			d.fail(at.to("headers", name), "is a header that nodgate sets itself; remove it")
		}
	}
}
