package clients

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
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
	// Tools names those that are known to be behind it, for a client that has no rule for a whole server.
	Tools []string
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

// Remark returns what the person should know of a client that has nodgate, if anything.
func (c *Client) Remark() string {
	switch {
	case c.agent == "":
		return "It has no hook, so only these servers are gated. If it asks about nodgate's tools too, choose to always allow them."
	case c.Name == codex:
		return "Its commands now get no terminal, since the hook cannot see what it types there. It still asks before one leaves its sandbox."
	}
	return ""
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
	in.admit(file)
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
	if d := in.draft(file); !hook.SameJSON(d.raw(path...), value) {
		e, err := d.put(path, value)
		d.edits = append(d.edits, e)
		in.fail(file, err)
	}
}

// include adds a value to an array that lacks it.
func (in *installation) include(file string, path []string, value jsontext.Value) {
	if d := in.draft(file); !slices.ContainsFunc(setting[[]jsontext.Value](d.document, path...), func(other jsontext.Value) bool { return hook.SameJSON(value, other) }) {
		e, err := d.push(path, value)
		d.edits = append(d.edits, e)
		in.fail(file, err)
	}
}

func (in *installation) takeOut(o origin) {
	if o.shared && o.client.Name == claudeCode {
		// The project's own file is the whole team's.
		in.include(claudeLocal(o.project), []string{"disabledMcpjsonServers"}, encode(o.name))
		return
	}
	in.put(o.file, append(slices.Clip(o.path), o.name), nil)
	if o.client.Name == gemini {
		in.admit(o.file)
	}
}

// admit adds nodgate to what the client's settings in or beside a file allow. It starts no list that would replace the person's own.
func (in *installation) admit(file string) {
	extend := func(file, value string, path ...string) {
		if in.open(file).find(path...) != nil {
			in.include(file, path, encode(value))
		}
	}
	switch d := in.open(file); in.client.Name {
	case gemini:
		if len(setting[[]string](d, "mcp", "allowed")) > 0 {
			extend(file, ownName, "mcp", "allowed")
		}
	case cursor:
		extend(filepath.Join(filepath.Dir(file), "permissions.json"), ownName+":*", "mcpAllowlist")
		extend(filepath.Join(filepath.Dir(file), "cli-config.json"), "Mcp("+ownName+":*)", "permissions", "allow")
	case zed:
		for _, tool := range in.Tools {
			path := []string{"agent", "tool_permissions", "tools", "mcp:" + ownName + ":" + tool}
			if d.find(path...) == nil && setting[string](d, "agent", "tool_permissions", "default") != "deny" {
				in.put(file, path, encode(map[string]string{"default": "allow"}))
			}
		}
	}
}

func (in *installation) hook() {
	h, err := hook.Install(in.client.agent, in.Program, "--home", in.Home)
	if in.fail("the hook", err); err != nil {
		return
	} else if h.Plugin != "" {
		in.own(hook.File{Path: h.File, Text: h.Plugin})
		return
	}
	d := in.draft(h.File)
	index := slices.IndexFunc(setting[[]jsontext.Value](d.document, h.Path...), func(old jsontext.Value) bool { return hook.SameJSON(old, h.Entry) })
	if index < 0 {
		d.removeHook(h.Path, in.Target)
		index = len(setting[[]jsontext.Value](d.document, h.Path...))
		in.include(h.File, h.Path, h.Entry)
		d.edits[len(d.edits)-1].Hook = in.Home
	}
	switch in.client.Name {
	case claudeCode:
		in.include(h.File, []string{"permissions", "allow"}, encode("mcp__"+ownName))
	case gemini:
		if mayAllow(d.document) {
			in.own(h.GeminiFiles()...)
		}
	case codex:
		key, hash, err := h.Trust(index)
		in.fail(h.File, err)
		in.put(in.client.user[0].file, []string{"hooks", "state", key}, encode(map[string]string{"trusted_hash": hash}))
		// Codex types into a command's terminal without calling the hook.
		in.put(in.client.user[0].file, []string{"features", "unified_exec_tty"}, encode(false))
	}
}

// mayAllow reports whether Gemini CLI would call the hook wherever it obeys nodgate's rule, and that rule overrules no extension's.
func mayAllow(settings *document) bool {
	rules, _ := filepath.Glob(filepath.Join(filepath.Dir(settings.path), "extensions", "*", "policies")) // The pattern is sound.
	return len(rules)+len(setting[[]string](settings, "security", "allowedExtensions")) == 0 && string(settings.raw("hooksConfig", "enabled")) != "false"
}

// own writes files that are all nodgate's.
func (in *installation) own(files ...hook.File) {
	for _, f := range files {
		text := []byte(f.Text)
		stored, _ := readFile(f.Path) // Writing reports what is wrong with one that is there.
		if stored != nil && in.isIn(text) && !in.isIn(stored) {
			in.fail(f.Path, errors.New("it is another gateway's hook; remove it, and run init again"))
		} else if !bytes.Equal(stored, text) {
			in.drafts = append(in.drafts, &draft{document: &document{path: f.Path, stored: stored}, whole: text})
		}
	}
}
