package clients

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/cli/hook"
)

// A Target is the gateway that clients are to use.
type Target struct {
	// Program is nodgate's absolute path, and Home the gateway's directory.
	Program, Home string
}

// Entry returns the client's entry for the gateway, with what keeps it from asking before nodgate does.
func (t Target) Entry(c *Client) jsontext.Value {
	args := []string{"stdio", "--home", t.Home}
	entry := map[string]any{"command": t.Program, "args": args}
	switch c.Name {
	case claudeCode, vsCode:
		entry["type"] = "stdio"
	case codex:
		// The first start can wait for servers that download themselves.
		entry["default_tools_approval_mode"], entry["startup_timeout_sec"], entry["tool_timeout_sec"] = "approve", 180, 1800
	case gemini:
		entry["trust"] = true
	case opencode:
		entry = map[string]any{"type": "local", "command": append([]string{t.Program}, args...)}
	}
	return encode(entry)
}

// Place returns the file for the client's entry, and the keys that lead to it.
func (c *Client) Place() (file string, path []string) {
	return c.user[0].file, append(slices.Clip(c.user[0].path), ownName)
}

func encode[T any](value T) jsontext.Value {
	text, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // It is only text and numbers.
	return text
}

// isIn reports whether a setting names this gateway. One that names another is never replaced, or
// an agent could make a gateway of its own, with a passphrase that it knows, and move in.
func (t Target) isIn(text []byte) bool {
	home := strings.TrimSuffix(string(encode(t.Home))[1:], `"`)
	return slices.ContainsFunc([]string{`"`, `'`, " "}, func(end string) bool { return bytes.Contains(text, []byte(home+end)) })
}

// Install gives a client the gateway's entry and hook, and takes the servers out of it. It returns the files
// that it changed. It changes none unless all of them can be read, and a second call changes nothing.
func (j *Journal) Install(c *Client, t Target, servers []*Server) (changed []string, err error) {
	in := &installation{Target: t, client: c}
	file, path := c.Place()
	if old := in.open(file).raw(path...); old != nil && !t.isIn(old) {
		return nil, fmt.Errorf("%s has an entry %q for another gateway; remove it, and run init again", file, ownName)
	}
	in.put(file, path, t.Entry(c))
	if c.agent != "" {
		in.hook()
	}
	if d := in.open(file); c.Name == gemini && len(setting[[]string](d, "mcp", "allowed")) > 0 {
		in.include(file, []string{"mcp", "allowed"}, encode(ownName))
	}
	for _, s := range servers {
		for _, o := range s.origins {
			if o.client == c {
				in.takeOut(o)
			}
		}
	}
	for _, draft := range in.drafts {
		if in.err == nil && (len(draft.edits) > 0 || draft.whole != nil) {
			in.err, changed = j.write(draft), append(changed, draft.path)
		}
	}
	return changed, in.err
}

// A draft is a file as it is to be: edited, or replaced by whole.
type draft struct {
	*document
	edits []edit
	whole []byte
}

// An installation gathers one client's changes, and keeps its first error.
type installation struct {
	Target
	client *Client
	drafts []*draft
	err    error
}

func (in *installation) fail(file string, err error) {
	if in.err == nil && err != nil {
		in.err = fmt.Errorf("change %s: %w", file, err)
	}
}

// draft reads the file anew, since its client may have written it meanwhile.
func (in *installation) draft(file string) *draft {
	if i := slices.IndexFunc(in.drafts, func(d *draft) bool { return d.path == file }); i >= 0 {
		return in.drafts[i]
	}
	d, err := open(file)
	if err != nil {
		in.err, d = errors.Join(in.err, err), &document{path: file}
		_ = d.parse(nil) // An empty one stands in, and is never written.
	}
	in.drafts = append(in.drafts, &draft{document: d})
	return in.drafts[len(in.drafts)-1]
}

func (in *installation) open(file string) *document { return in.draft(file).document }

func (in *installation) put(file string, path []string, value jsontext.Value) {
	if d := in.draft(file); !sameJSON(d.raw(path...), value) {
		e, err := d.put(path, value)
		d.edits = append(d.edits, e)
		in.fail(file, err)
	}
}

// include returns the place of a value in an array, to which it is added if need be.
func (in *installation) include(file string, path []string, value jsontext.Value) int {
	d := in.draft(file)
	elements := setting[[]jsontext.Value](d.document, path...)
	if i := slices.IndexFunc(elements, func(other jsontext.Value) bool { return sameJSON(value, other) }); i >= 0 {
		return i
	}
	e, err := d.push(path, value)
	d.edits = append(d.edits, e)
	in.fail(file, err)
	return len(elements)
}

func (in *installation) takeOut(o origin) {
	if o.shared && o.client.Name == claudeCode {
		// The project's own file is the whole team's.
		in.include(claudeLocal(o.project), []string{"disabledMcpjsonServers"}, encode(o.name))
		return
	}
	in.put(o.file, append(slices.Clip(o.path), o.name), nil)
	if d := in.open(o.file); o.shared && o.client.Name == gemini && len(setting[[]string](d, "mcp", "allowed")) > 0 {
		in.include(o.file, []string{"mcp", "allowed"}, encode(ownName))
	}
}

func (in *installation) hook() {
	h, err := hook.Install(in.client.agent, in.Program, "--home", in.Home)
	if in.fail("the hook", err); err != nil {
		return
	} else if h.Plugin != "" {
		in.plugin(h.File, []byte(h.Plugin))
		return
	}
	d := in.draft(h.File)
	for _, old := range setting[[]jsontext.Value](d.document, h.Path...) {
		if hook.IsEntry(in.client.agent, old) && in.isIn(old) && !sameJSON(old, h.Entry) {
			d.edits = append(d.edits, d.pull(h.Path, old))
		}
	}
	index := in.include(h.File, h.Path, h.Entry)
	switch in.client.Name {
	case claudeCode:
		in.include(h.File, []string{"permissions", "allow"}, encode("mcp__"+ownName))
	case gemini:
		// It keeps its own questions: in an untrusted folder it skips the hook, and would still obey tools.allowed.
	case codex:
		key, hash, err := h.Trust(index)
		in.fail(h.File, err)
		in.put(in.client.user[0].file, []string{"hooks", "state", key}, encode(map[string]string{"trusted_hash": hash}))
	}
}

func (in *installation) plugin(file string, text []byte) {
	stored, _ := readFile(file) // Writing reports what is wrong with one that is there.
	if stored != nil && !in.isIn(stored) {
		in.fail(file, errors.New("it is another gateway's hook; remove it, and run init again"))
	} else if !bytes.Equal(stored, text) {
		in.drafts = append(in.drafts, &draft{document: &document{path: file, stored: stored}, whole: text})
	}
}
