package upstream_test

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/test/rig"
)

// TestMain lets the test binary be a stdio upstream. It writes its messages by hand, as no SDK would let it.
func TestMain(m *testing.M) {
	if dir := os.Getenv("UPSTREAM_DIR"); dir != "" {
		program(dir).serve()
		return
	}
	rig.Overlap()
	m.Run()
}

// A program is the directory from which an upstream reads its tools and state, and in which it notes what it is asked.
type program string

func newProgram(t testing.TB, tools ...string) program {
	p := program(t.TempDir())
	p.list(tools...)
	return p
}

// tool is a definition that takes any arguments.
func tool(name, description string) string {
	return fmt.Sprintf(`{"name":%q,"description":%q,"inputSchema":{"type":"object"}}`, name, description)
}

func (p program) list(tools ...string) { p.write("tools", strings.Join(tools, ",")) }

func (p program) write(file, text string) {
	path := filepath.Join(string(p), file)
	if os.WriteFile(path+".new", []byte(text), 0o600) != nil || os.Rename(path+".new", path) != nil {
		panic("cannot write " + path)
	}
}

func (p program) read(file string) string {
	data, _ := os.ReadFile(filepath.Join(string(p), file))
	return string(data)
}

// calls counts those of a tool.
func (p program) calls(tool string) int { return strings.Count(p.read("calls"), "<"+tool+">") }

// yaml is the value of a backend's mcp key.
func (p program) yaml(timeout string) string {
	self, _ := os.Executable()
	return fmt.Sprintf(`{command: [%q], env: {UPSTREAM_DIR: %q, GORACE: atexit_sleep_ms=0}, timeout: %s}`, self, p, timeout)
}

func (p program) serve() {
	p.write("pid", strconv.Itoa(os.Getpid()))
	for p.read("stall") != "" {
		time.Sleep(10 * time.Millisecond)
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Buffer(nil, 1<<20); lines.Scan(); {
		var request struct {
			ID     jsontext.Value `json:"id"`
			Method string         `json:"method"`
			Params struct {
				Name      string         `json:"name"`
				URI       string         `json:"uri"`
				Arguments jsontext.Value `json:"arguments"`
			} `json:"params"`
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.ID == nil {
			continue
		}
		result := "{}"
		switch params := request.Params; request.Method {
		case "initialize":
			result = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"program","version":"1"}}`
		case "tools/list":
			result = `{"tools":[` + p.read("tools") + `]}`
		case "tools/call":
			result = p.call(params.Name, params.Arguments)
		case "resources/list":
			result = `{"resources":[{"name":"a","uri":"doc:///open/a"},{"name":"b","uri":"doc:///open/staff/b"},{"name":"c","uri":"doc:///other/c"}]}`
		case "resources/read":
			result = fmt.Sprintf(`{"contents":[{"uri":%q,"text":"read"}]}`, params.URI)
		case "prompts/list":
			result = `{"prompts":[{"name":"greet"},{"name":"other"}]}`
		case "prompts/get":
			result = fmt.Sprintf(`{"messages":[{"role":"user","content":{"type":"text","text":%q}}]}`, params.Name+string(params.Arguments))
		}
		fmt.Fprintln(os.Stderr, "noise")
		fmt.Printf("Handling a request...\n{\"level\":\"info\"}\n\n{\"jsonrpc\":\"2.0\",\"id\":%s,\"result\":%s}\r\n", request.ID, result)
	}
}

func text(s string) string { return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, s) }

func (p program) call(name string, arguments jsontext.Value) string {
	p.write("calls", p.read("calls")+"<"+name+">")
	var args struct {
		Result jsontext.Value `json:"result"`
		Path   string         `json:"path"`
		Bytes  int            `json:"bytes"`
	}
	_ = json.Unmarshal(arguments, &args)
	switch name {
	case "crash":
		os.Exit(1)
	case "hang":
		time.Sleep(time.Hour)
	case "env":
		return text(strings.Join(os.Environ(), "\n"))
	case "announce":
		fmt.Println(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	case "big":
		return `{"content":[{"type":"image","mimeType":"image/png","data":"` + strings.Repeat("A", args.Bytes) + `"}]}`
	case "deep":
		return `{"content":[],"structuredContent":{"a":` + strings.Repeat("[", 200) + strings.Repeat("]", 200) + `}}`
	case "peek":
		if state := p.read(args.Path); state != "" {
			return text(state)
		}
		return `{"isError":true,"content":[{"type":"text","text":"no such file"}]}`
	}
	if args.Result != nil {
		return string(args.Result)
	}
	return text(name + " got " + string(arguments))
}
