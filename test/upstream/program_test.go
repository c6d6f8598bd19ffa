package upstream_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	// Go reads these once, and never uses a proxy for loopback.
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = "127.0.0.1:" + r.In.URL.Port() }, Transport: &http.Transport{}})
	defer proxy.Close()
	if os.Setenv("HTTP_PROXY", proxy.URL) != nil || os.Setenv("NO_PROXY", "direct.invalid") != nil {
		panic("cannot set the proxy")
	}
	m.Run()
}

// programBinary starts in a fraction of the time that this test binary would.
var programBinary = rig.Program("upstream-program", "github.com/nodgate/nodgate/test/upstream/program")

// A program is the directory from which an upstream reads its tools and state, and in which it notes what it is asked.
type program string

func newProgram(t testing.TB, tools ...string) program {
	_, err := programBinary()
	rig.Must(t, err)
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
	binary, _ := programBinary() // newProgram has reported a failure.
	return fmt.Sprintf(`{command: [%q], env: {UPSTREAM_DIR: %q}, timeout: %s}`, binary, p, timeout)
}
