package clients

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	environment   = regexp.MustCompile(`^(?:env:)?([A-Za-z_]\w*)(:-.*)?$`)
	notInVariable = regexp.MustCompile(`\W+`)
)

// An expander replaces the references in one entry as its client would, and keeps its first error.
type expander struct {
	*reader
	list
	file *document
	err  error
}

func (x *expander) fail(err error) { x.err = cmp.Or(x.err, err) }

func (x *expander) text(written string) (t Text) {
	if t.Value = written; x.client.variables == nil {
		return t
	}
	t.Value = x.client.variables.ReplaceAllStringFunc(written, func(reference string) string {
		name := strings.TrimSuffix(strings.TrimLeft(reference, "${"), "}")
		if place, ok := x.location(name); ok {
			return place
		}
		t.Secret = true
		return x.resolve(name, reference)
	})
	return t
}

func (x *expander) values(sections ...map[string]scalar) map[string]string {
	values := map[string]string{}
	for _, section := range sections {
		for _, name := range slices.Sorted(maps.Keys(section)) {
			values[name] = x.text(string(section[name])).Value
		}
	}
	return values
}

// location returns what a client's variable for a place stands for. A server for all projects runs in each.
func (x *expander) location(name string) (string, bool) {
	switch strings.TrimPrefix(name, "env:") {
	case "workspaceFolder", "workspaceRoot", "PWD", "CLAUDE_PROJECT_DIR", "CLAUDE_PROJECT_DIR:-.":
		return cmp.Or(x.project, "."), true
	case "workspaceFolderBasename":
		return filepath.Base(x.project), x.project != ""
	case "CLAUDE_PLUGIN_ROOT":
		return filepath.Dir(x.file.path), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "userHome", "HOME":
		return x.home, true
	}
	return "", false
}

func (x *expander) resolve(name, reference string) string {
	if id, ok := strings.CutPrefix(name, "input:"); ok {
		return x.input(id)
	} else if path, ok := strings.CutPrefix(name, "file:"); ok {
		return x.content(path)
	}
	match := environment.FindStringSubmatch(name)
	if match == nil || name == "workspaceFolderBasename" {
		x.fail(fmt.Errorf("only its client knows what %s is; write the value instead", reference))
		return ""
	} else if fallback, ok := strings.CutPrefix(match[2], ":-"); ok {
		return cmp.Or(os.Getenv(match[1]), fallback)
	}
	return x.variable(match[1])
}

func (x *expander) variable(name string) string {
	value, set := os.LookupEnv(name)
	if !set {
		x.fail(fmt.Errorf("%s is not set; set it, and run init again", name))
	}
	return value
}

func (x *expander) content(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(x.home, rest)
	} else if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(x.file.path), path)
	}
	text, err := readText(path)
	x.fail(err)
	return strings.TrimSpace(string(text))
}

// input returns a value that VS Code asks its user for, and keeps to itself.
func (x *expander) input(id string) string {
	type input struct {
		ID          string `json:"id"`
		Description string `json:"description"`
		Default     string `json:"default"`
	}
	var asked input
	for _, in := range slices.Concat(setting[[]input](x.file, "inputs"), setting[[]input](x.file, "mcp", "inputs")) {
		if in.ID == id {
			asked = in
		}
	}
	variable := "MCP_" + strings.ToUpper(notInVariable.ReplaceAllString(id, "_"))
	value := os.Getenv(variable)
	if value == "" && x.Ask != nil {
		value = x.once(x.file.path+" "+id, func() string { return x.Ask(cmp.Or(asked.Description, id)) })
	}
	if value = cmp.Or(value, asked.Default); value == "" {
		return x.variable(variable)
	}
	return value
}
