package interop_test

import (
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodgate/nodgate/test/rig"
)

var conformanceServer = rig.Program("conformance-server", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")

// startConformanceServer runs the Go SDK's, and returns its URL.
func startConformanceServer(t *testing.T) string {
	binary, err := conformanceServer()
	rig.Must(t, err)
	// It cannot report a port that it chose itself.
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	address := probe.Addr().String()
	rig.Must(t, probe.Close())
	server := exec.CommandContext(t.Context(), binary, "-stateless", "-http", address)
	rig.Must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for giveUp := time.Now().Add(rig.Patience); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil || time.Now().After(giveUp) {
			rig.Must(t, err)
			rig.Must(t, conn.Close())
			return "http://" + address
		}
	}
}

// The suite fails on any failure that is not in the revision's file, and on any entry there that passes.
func TestConformance(t *testing.T) {
	t.Parallel()
	p := installed(t)
	r := rig.New(t, `
backends:
  conformance:
    mcp: {url: "`+startConformanceServer(t)+`", interactive: true}
    expose: [{match: "*", roles: [], approval: none}]
    resources: [{match: "*", roles: []}]
    prompts: [{match: "*", roles: []}]
`)
	// The suite cannot send a token. This adds one, and leaves Host and Origin as they are.
	gateway, err := url.Parse(r.URL)
	rig.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(gateway)
	proxy.Transport = r.User(r.Token("requester", nil, nil))
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)

	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			expected, err := filepath.Abs("testdata/expected-failures-" + revision + ".yaml")
			rig.Must(t, err)
			suite := exec.CommandContext(t.Context(), p.node(), p.bin("conformance"), "server",
				"--url", front.URL+"/mcp", "--requirements", revision, "--expected-failures", expected)
			suite.Dir, suite.Env = t.TempDir(), append(os.Environ(), p.codeCache())
			output, err := suite.CombinedOutput()
			_, summary, found := strings.Cut(string(output), "=== SUMMARY ===")
			if err != nil || !found {
				t.Fatalf("%v: %s", err, output)
			}
			t.Log(summary)
		})
	}
}
