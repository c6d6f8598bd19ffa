// Package openapi writes a backend and its tools from an API's description in Swagger 2 or OpenAPI 3.
// The description is somebody else's text: nothing in it becomes an expression, a variable or a download.
package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v3"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/policy"
)

// Options replace what would be taken from the description.
type Options struct {
	// Name is the backend's. It also begins the names of roles and variables.
	Name string
	// URL is the backend's base_url, as the file is to have it.
	URL string
	// Prefix goes before the name of each tool.
	Prefix string
}

// A Result is a file to include, and what to tell the person about it.
type Result struct {
	Text string
	// Name and URL are the backend's, and Role is how the names of roles begin.
	Name, URL, Role string
	// Variables have to be set before the gateway starts, and Advice is about them.
	Variables, Advice []string
	Tools, Gated      int
	// LeftOut has the operations that are not in the file, and Partial those that lack something.
	LeftOut, Partial []Remark
}

// A Remark is about one operation.
type Remark struct {
	*Operation
	Why string
}

type converter struct {
	flattener
	doc          *openapi3.T
	name, server string
	backend      backend
}

// A draft is a tool that has yet to pass the check.
type draft struct {
	*request
	text string
}

var (
	backendName = regexp.MustCompile(`^[A-Za-z][\w-]{0,39}$`)
	toolPrefix  = regexp.MustCompile(`^[\w-]{0,40}$`)
)

// Convert writes a tool for each of the operations that can have one. Every tool has passed the checks of a configuration.
func (d *Description) Convert(operations []*Operation, opts Options) (*Result, error) {
	c := &converter{flattener: flattener{}, doc: d.doc, name: cmp.Or(opts.Name, d.name())}
	if !backendName.MatchString(c.name) || !toolPrefix.MatchString(opts.Prefix) {
		return nil, errors.New("a name or prefix has at most 40 letters, digits, _ and -, and a name starts with a letter")
	}
	if _, err := endpoint.ParseWebURL(opts.URL); err != nil && opts.URL != "" && !strings.Contains(opts.URL, "${") {
		return nil, fmt.Errorf("--url %w", err)
	}
	c.server = commonest(operations, c.serverOf)
	c.backend = backend{http: endpoint.HTTPBackend{Headers: map[string]endpoint.Secret{}}, headers: newMapping(), oauth: newMapping()}
	result := &Result{Name: c.name, URL: opts.URL, Role: c.rolePrefix()}
	if opts.URL == "" {
		result.URL = c.address(c.server, "URL")
	}
	c.authenticate(operations)
	result.Variables, result.Advice = c.backend.variables, c.backend.comments

	drafts, failures := map[string]draft{}, map[string]error{}
	for _, o := range operations {
		name := opts.Prefix + o.Name
		if drafts[name], failures[name] = c.draft(name, o); failures[name] != nil {
			delete(drafts, name)
		}
	}
	if err := c.check(drafts, failures); err != nil {
		return nil, err
	}
	var tools []string
	for _, o := range operations {
		if err := failures[opts.Prefix+o.Name]; err != nil {
			result.LeftOut = append(result.LeftOut, Remark{o, line(err.Error())})
			continue
		}
		tool := drafts[opts.Prefix+o.Name]
		tools = append(tools, tool.text)
		result.count(tool.request)
	}
	var err error
	result.Text, err = c.file(result, tools)
	return result, err
}

func (r *Result) count(tool *request) {
	if r.Tools++; tool.gated() {
		r.Gated++
	}
	for _, why := range tool.omitted {
		r.Partial = append(r.Partial, Remark{tool.Operation, line(why)})
	}
}

// name is the first word of the title.
func (d *Description) name() string {
	if d.doc.Info != nil {
		for _, word := range nonWord.Split(strings.ToLower(d.doc.Info.Title), -1) {
			if backendName.MatchString(word) && !slices.Contains([]string{"the", "swagger", "openapi", "nodgate"}, word) {
				return word
			}
		}
	}
	return "api"
}

func (c *converter) rolePrefix() string { return strings.ToUpper(c.name[:1]) + c.name[1:] }

func (c *converter) role(verb string) *yaml.Node { return texts(c.rolePrefix() + "." + verb) }

func (c *converter) draft(name string, o *Operation) (draft, error) {
	r, err := c.request(o)
	if err != nil {
		return draft{}, err
	}
	if !c.authenticates(o) {
		way := c.requirements(o)[0]
		if !slices.ContainsFunc(c.requirements(o), func(way []string) bool { return c.worstKind(way) != unusable }) && !c.hasOnlyCertificate(way) {
			return draft{}, fmt.Errorf("authenticates by %s, and nodgate sends secrets only in headers", strings.Join(way, " and "))
		}
		r.omitted = append(r.omitted, "its credential "+strings.Join(way, " and ")+" is not among the backend's")
	}
	tool, comments, err := r.tool()
	if err != nil {
		return draft{}, err
	}
	text, err := entry(name, tool, comments)
	return draft{r, text}, err
}

// hasOnlyCertificate reports whether a person can make up for the credential under tls.
func (c *converter) hasOnlyCertificate(way []string) bool {
	return !slices.ContainsFunc(way, func(name string) bool {
		return kindOf(c.scheme(name)) == unusable && c.scheme(name).Type != "mutualTLS"
	})
}

// surroundings stand in for the rest of a configuration, whose variables may not be set yet.
const surroundings = `issuers: [{issuer: "https://issuer.invalid", audiences: [a], approver_clients: [a]}]
backends: {%q: {http: {base_url: "https://api.invalid"}}}
tools:
`

// check compiles the drafts as the gateway would, and moves those that fail to failures.
func (c *converter) check(drafts map[string]draft, failures map[string]error) error {
	text := fmt.Appendf(nil, surroundings, c.name)
	for _, d := range drafts {
		text = append(text, d.text...)
	}
	cfg, err := config.Parse("the import", text)
	if err == nil {
		_, err = policy.Compile(cfg)
	}
	before := len(drafts)
	for problem := range config.EachProblem(err) {
		name, key, _ := strings.Cut(strings.TrimPrefix(problem.Key, "tools."), ".")
		if _, ok := drafts[name]; ok {
			failures[name] = fmt.Errorf("would not pass check: %s: %w", key, problem.Err)
			delete(drafts, name)
		}
	}
	if len(drafts) == before {
		return err
	} else if cfg == nil {
		return c.check(drafts, failures) // The others have not been compiled yet.
	}
	return nil
}

func (c *converter) file(result *Result, tools []string) (string, error) {
	http := newMapping().setText("base_url", result.URL).set("headers", c.backend.headers.orNil()).set("oauth", c.backend.oauth.orNil())
	backend, err := entry(c.name, newMapping().set("http", http.Node), c.backend.comments)
	var out strings.Builder
	if info := c.doc.Info; info != nil {
		fmt.Fprintf(&out, "# %s\n", brief(info.Title+" "+info.Version, 200))
	}
	fmt.Fprintf(&out, "# Reads run at once, and every write waits for a person. Edit freely.\n\nbackends:\n%s\ntools:\n%s", backend, strings.Join(tools, "\n"))
	if len(result.LeftOut) > 0 {
		out.WriteString("\n# Left out:\n")
	}
	for _, remark := range result.LeftOut {
		fmt.Fprintf(&out, "#   %s: %s\n", line(remark.Request()), remark.Why)
	}
	return out.String(), err
}
