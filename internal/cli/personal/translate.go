package personal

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
	reference     = regexp.MustCompile(`\$\{[^}]*\}`)
	environment   = regexp.MustCompile(`^(?:env:)?([A-Za-z_]\w*)(?::-(.*))?$`)
	notInVariable = regexp.MustCompile(`\W+`)

	// Every value of env and headers counts as a secret. These find the usual ones elsewhere.
	secretURL      = regexp.MustCompile(`://[^/]*@|://.*\?|://.*/[\w=-]{24,}`)
	secretFlag     = regexp.MustCompile(`(?i)^-[\w-]*(key|token|secret|password|auth|header)$`)
	secretArgument = regexp.MustCompile(`(?i)(key|token|secret|password|authorization)\w*"?[=:]|^(sk|ghp|xox.)[-_]|` + secretURL.String())
	// glue is text between references that hides nothing.
	glue = regexp.MustCompile(`^(Bearer |Basic |\W*)$`)
)

// A translator rewrites one server's text from a client's variables to ours, and keeps its first error.
type translator struct {
	*Import
	server string
	err    error
}

func (t *translator) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// text translates a value. If it is secret, what was written out moves to a variable named after label.
func (t *translator) text(value, label string, secret bool) string {
	var out strings.Builder
	references := reference.FindAllString(value, -1)
	for i, literal := range reference.Split(value, -1) {
		if secret && (references == nil || !glue.MatchString(literal)) {
			out.WriteString(t.hide(literal, label))
		} else {
			out.WriteString(escape(literal))
		}
		if i < len(references) {
			out.WriteString(t.resolve(references[i]))
		}
	}
	return out.String()
}

func (t *translator) secrets(values map[string]scalar) map[string]string {
	translated := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		translated[name] = t.text(string(values[name]), name, true)
	}
	return translated
}

func (t *translator) hide(value, label string) string {
	if value == "" {
		return ""
	}
	return "${" + t.define(t.server+"_"+label, value) + "}"
}

// define adds a variable. Its prefix keeps it from changing what the gateway itself does, as HTTPS_PROXY would.
func (im *Import) define(label, value string) (name string) {
	name = unused("MCP_"+strings.ToUpper(notInVariable.ReplaceAllString(label, "_")), func(name string) bool {
		_, taken := im.Variables[name]
		return taken
	})
	im.Variables[name] = value
	return name
}

// place returns what a client's variable for a location stands for.
func (t *translator) place(name string) (string, bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot":
		return t.workspace, true
	case "workspaceFolderBasename":
		return filepath.Base(t.workspace), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "userHome":
		home, err := os.UserHomeDir()
		return home, err == nil
	}
	return "", false
}

func (t *translator) resolve(written string) string {
	name := written[len("${") : len(written)-1]
	if place, ok := t.place(name); ok {
		return escape(place)
	}
	if id, ok := strings.CutPrefix(name, "input:"); ok {
		if t.named[name] == "" {
			var asked input
			if i := slices.IndexFunc(t.inputs, func(in input) bool { return in.ID == id }); i >= 0 {
				asked = t.inputs[i]
			}
			t.named[name] = t.define(id, asked.Default)
			t.Asks[t.named[name]] = cmp.Or(asked.Description, id)
		}
		return "${" + t.named[name] + "}"
	}
	match := environment.FindStringSubmatch(name)
	if match == nil {
		t.fail(fmt.Errorf("only its client knows what %s is; write the value instead", written))
		return ""
	}
	// A client that was started from the desktop has none of this shell's variables, so the value is kept.
	t.Variables[match[1]] = cmp.Or(os.Getenv(match[1]), t.Variables[match[1]], match[2])
	return "${" + match[1] + "}"
}

// path returns an absolute path without variables. An empty one is the workspace.
func (t *translator) path(value string) string {
	path := reference.ReplaceAllStringFunc(value, func(written string) string {
		name := written[len("${") : len(written)-1]
		place, ok := t.place(name)
		if place = cmp.Or(place, os.Getenv(strings.TrimPrefix(name, "env:"))); !ok && place == "" {
			t.fail(fmt.Errorf("%s has no value here; write the path instead", written))
		}
		return place
	})
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(t.workspace, path)
}
