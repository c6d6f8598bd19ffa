package apis_test

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

// A process reads the variables once, and sends nothing for loopback to a proxy. So this runs
// the program, with names that only the proxy knows. The test is not parallel, since it sets variables.
func TestRequestsGoThroughTheEnvironmentsProxy(t *testing.T) {
	r, ca := rig.Prepare(t, ""), newAuthority(t)
	tunnelled := strings.TrimPrefix(ca.front(r.Backend, tls.VersionTLS13), "https://")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method != http.MethodConnect {
			_, _ = io.WriteString(w, "proxied "+request.RequestURI)
			return
		}
		if request.Host != "api.test:443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		server, err := net.Dial("tcp", tunnelled)
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		if err != nil || hijackErr != nil {
			t.Error(err, hijackErr)
			return
		}
		defer client.Close()
		defer server.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client) }()
		_, _ = io.Copy(client, server)
	}))
	defer proxy.Close()
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY"} {
		t.Setenv(name, proxy.URL)
	}
	t.Setenv("NO_PROXY", "other.test")
	write(t, r.Dir, "ca.pem", ca.pem)
	ca.issueClient(r.Dir)
	r.YAML = `
backends:
  plain: {http: {base_url: "http://api.test"}}
  mutual: {http: {base_url: "https://api.test", tls: {ca: ca.pem, cert: client.pem, key: client.key}}}
  barred: {http: {base_url: "https://barred.test", retry_for: 1ms}}
tools:
  plain: &pay {backend: plain, request: POST /pay, roles: [], approval: {roles: [A], quorum: 0}}
  mutual: {<<: *pay, backend: mutual}
  barred: {<<: *pay, backend: barred}`
	agent := r.Spawn().Agent("requester")
	agent.Call("plain", `{}`).Want(intent.Succeeded, "proxied http://api.test/pay")
	agent.Call("mutual", `{}`).Want(intent.Succeeded)
	agent.Call("barred", `{}`).Want(intent.Failed)
	r.Backend.WantEffects(1)
}
