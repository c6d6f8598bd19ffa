package hook

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The permits that [Tools] defines.
const (
	ShellPermit = "agent_shell"
	EditPermit  = "agent_edit"
	ReadPermit  = "agent_read"
)

// A builtin is one of an agent's own tools. Its other fields name members of the tool's input.
type builtin struct {
	permit string
	use    use
	// path is the file, or the directory that a command or search starts in.
	path string
	// text is the command line, the patch, or the globs that a search follows.
	text string
}

var builtins = map[string]map[string]builtin{
	"claude": {
		"Bash":         {permit: ShellPermit, text: "command"},
		"Monitor":      {permit: ShellPermit, text: "command"},
		"PowerShell":   {permit: ShellPermit, text: "command"},
		"Write":        {permit: EditPermit, path: "file_path"},
		"Edit":         {permit: EditPermit, path: "file_path"},
		"MultiEdit":    {permit: EditPermit, path: "file_path"},
		"NotebookEdit": {permit: EditPermit, path: "notebook_path"},
		"Read":         {permit: ReadPermit, path: "file_path"},
		"Glob":         {permit: ReadPermit, path: "path", text: "pattern"},
		"Grep":         {permit: ReadPermit, path: "path", use: searches},
	},
	"codex": {
		"Bash":        {permit: ShellPermit, text: "command"},
		"apply_patch": {permit: EditPermit, text: "command"},
		"view_image":  {permit: ReadPermit, path: "path"},
	},
	"gemini": {
		"run_shell_command":   {permit: ShellPermit, text: "command", path: "dir_path"},
		"write_file":          {permit: EditPermit, path: "file_path"},
		"replace":             {permit: EditPermit, path: "file_path"},
		"read_file":           {permit: ReadPermit, path: "file_path"},
		"list_directory":      {permit: ReadPermit, path: "dir_path"},
		"glob":                {permit: ReadPermit, path: "dir_path", text: "pattern"},
		"grep_search":         {permit: ReadPermit, path: "dir_path", use: searches},
		"search_file_content": {permit: ReadPermit, path: "dir_path", use: searches},
		"read_many_files":     {permit: ReadPermit, text: "include", use: searches},
	},
	"opencode": {
		"bash":        {permit: ShellPermit, text: "command", path: "workdir"},
		"write":       {permit: EditPermit, path: "filePath"},
		"edit":        {permit: EditPermit, path: "filePath"},
		"multiedit":   {permit: EditPermit, path: "filePath"},
		"patch":       {permit: EditPermit, text: "patchText"},
		"apply_patch": {permit: EditPermit, text: "patchText"},
		"read":        {permit: ReadPermit, path: "filePath"},
		"list":        {permit: ReadPermit, path: "path"},
		"glob":        {permit: ReadPermit, path: "path", text: "pattern"},
		"grep":        {permit: ReadPermit, path: "path", use: searches},
	},
}

// privileges are the members with which an agent's shell leaves its sandbox.
var privileges = []string{"dangerouslyDisableSandbox", "additional_permissions"}

// An input is the arguments that a model gave a tool.
type input map[string]jsontext.Value

// text returns a member that is a string or absent.
func (in input) text(name string) (text string, err error) {
	if value, ok := in[name]; ok && name != "" && json.Unmarshal(value, &text) != nil {
		return "", fmt.Errorf("the tool's %s is not a string", name)
	}
	return text, nil
}

func (in input) equal(other input) bool { return maps.EqualFunc(in, other, SameJSON) }

// SameJSON compares values, however they are spelled.
func SameJSON(a, b jsontext.Value) bool {
	a, b = a.Clone(), b.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}

// A request is the arguments of a permit.
type request struct {
	Command  *string   `json:"command,omitzero"`
	Dir      string    `json:"dir,omitempty"`
	Commands []command `json:"commands,omitempty"`
	Change   input     `json:"change,omitzero"`
	Paths    []string  `json:"paths"`
	Reach    string    `json:"reach"`
}

const (
	maxPaths     = 500
	maxJudgments = 5000
)

// A footprint is the paths that one call names.
type footprint struct {
	*places
	paths     []string
	reach     reach
	judgments int
}

// weigh counts a name towards the reach, and returns where it leads.
func (f *footprint) weigh(dir, name string, how use) string {
	path, r := "", sensitive
	if f.judgments++; f.judgments <= maxJudgments {
		path, r = f.judge(dir, name, how)
	}
	f.reach = max(f.reach, r)
	return path
}

func (f *footprint) note(path string) {
	if len(f.paths) == maxPaths {
		f.reach = max(f.reach, sensitive)
	} else if path = strings.ToValidUTF8(path, "\ufffd"); path != "" && !slices.Contains(f.paths, path) {
		f.paths = append(f.paths, path)
	}
}

// mention is for a word of a command line, which is listed only if it looks like a file.
func (f *footprint) mention(dir, word string, how use) {
	if path := f.weigh(dir, word, how); word != "" && (filepath.IsAbs(word) || exists(path)) {
		f.note(path)
	}
}

// touch is for the path that a tool is given. The agents forgive several slips in one, and each reading counts.
func (f *footprint) touch(dir, name string, how use) {
	tidy := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(strings.ReplaceAll(name, "\x00", "")), "@"), "file://")
	if tidy == "~" || strings.HasPrefix(tidy, "~/") {
		tidy = f.user + tidy[1:]
	}
	decoded, _ := url.PathUnescape(tidy) // What is not an escape has no other reading.
	for _, reading := range slices.Compact([]string{name, tidy, cmp.Or(decoded, tidy)}) {
		f.note(f.weigh(dir, reading, how))
	}
}

// describe returns what to ask for before the tool runs with this input.
func (c *call) describe(in input) (request, error) {
	f := &footprint{places: c.places}
	path, err := in.text(c.path)
	if err != nil {
		return request{}, err
	}
	var r request
	switch c.permit {
	case ShellPermit:
		r, err = c.describeShell(f, in, from(c.Dir, path))
	case EditPermit:
		r.Change, err = in, c.describeEdit(f, in, path)
	default:
		err = c.describeRead(f, in, path)
	}
	r.Paths, r.Reach = f.paths, f.reach.String()
	return r, err
}

func (c *call) describeShell(f *footprint, in input, dir string) (request, error) {
	line, err := in.text(c.text)
	if err != nil {
		return request{}, err
	} else if len(dir) > maxPathBytes {
		return request{}, fmt.Errorf("the tool's %s is too long", c.path)
	}
	s := script{footprint: f, dirs: slices.Compact([]string{filepath.Clean(dir), last(resolve(dir))})}
	f.weigh(dir, ".", reads)
	if c.Tool == "PowerShell" || runtime.GOOS == "windows" {
		s.add(unknown, false, "not a POSIX shell")
	} else if s.parse(line, 0); len(s.commands) == 0 {
		s.add(unknown, false, "no command")
	}
	for _, name := range privileges {
		if value := string(in[name]); !slices.Contains([]string{"", "null", "false", "{}"}, value) {
			s.add(name, false, clip(value))
		}
	}
	return request{Command: &line, Dir: last(resolve(dir)), Commands: s.commands}, nil
}

func (c *call) describeEdit(f *footprint, in input, path string) error {
	patch, err := in.text(c.text)
	if err != nil {
		return err
	}
	if path != "" {
		f.touch(c.Dir, path, changes)
	}
	for line := range strings.Lines(patch) {
		for _, header := range []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"} {
			if name, ok := strings.CutPrefix(strings.TrimSpace(line), header); ok {
				f.touch(c.Dir, strings.TrimSpace(name), changes)
			}
		}
	}
	// Gemini looks all over the project for a relative name that is not there.
	if len(f.paths) == 0 || c.Tool == "replace" && !filepath.IsAbs(path) && !exists(from(c.Dir, path)) {
		f.reach = max(f.reach, sensitive)
	}
	return nil
}

func (c *call) describeRead(f *footprint, in input, path string) error {
	var globs []string
	if one, err := in.text(c.text); err == nil {
		globs = []string{one}
	} else if json.Unmarshal(in[c.text], &globs) != nil {
		return fmt.Errorf("the tool's %s is not a list of strings", c.text)
	}
	if path != "" {
		f.touch(c.Dir, path, c.use)
	}
	for _, glob := range globs {
		// A glob stays below the directory before its first wildcard, unless it climbs out or offers another start.
		if at := strings.IndexAny(glob, `*?[{(\`); at >= 0 {
			if rest := glob[at:]; strings.Contains(rest, "..") || strings.Contains(rest, "{/") || strings.Contains(rest, ",/") {
				f.reach = max(f.reach, sensitive)
			}
			glob = glob[:strings.LastIndex(glob[:at], "/")+1]
		}
		if glob != "" || path == "" {
			f.touch(from(c.Dir, path), glob, c.use)
		}
	}
	return nil
}
