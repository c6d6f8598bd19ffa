package rig

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A Front is a reverse proxy, whose address is known before any node starts. It sends requests to its nodes in turn.
type Front struct {
	// URL is the gateway's public one.
	URL string
	// Served has a line for each answer, such as "POST /mcp 200".
	Served Buffer

	mu    sync.Mutex
	nodes []*Node
	turn  int
}

// Behind puts the rig's nodes behind a proxy, at a path that it strips or passes on.
func (r *Rig) Behind(path string, strip bool) *Front {
	f := &Front{}
	server := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.turn++
			p.Out.URL.Scheme, p.Out.URL.Host = "http", f.nodes[f.turn%len(f.nodes)].Gateway.Addresses().Listen
			if rest, below := strings.CutPrefix(p.In.URL.Path, path); below && strip {
				p.Out.URL.Path = rest
			} else if !below && !strings.HasPrefix(rest, "/.well-known/") {
				r.T.Errorf("%s is outside the gateway's path", p.In.URL.Path)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			_, err := fmt.Fprintln(&f.Served, response.Request.Method, response.Request.URL.Path, response.StatusCode)
			return err
		},
	})
	r.T.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	f.URL = server.URL + path
	r.YAML += "\npublic_url: " + f.URL + "\n"
	return f
}

// Use replaces the proxy's nodes.
func (f *Front) Use(nodes ...*Node) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nodes = nodes
}

// Callback is the redirect URI of the clients in tests. Nothing listens there.
const Callback = "http://127.0.0.1:1/callback"

// SignIn connects the Go SDK's client, which is given only the address. person takes its page as far as the Callback.
func SignIn(t testing.TB, address string, person func(page string) Page) *mcp.ClientSession {
	t.Helper()
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		RedirectURL: Callback,
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{
			Metadata: &oauthex.ClientRegistrationMetadata{ClientName: "Go SDK", RedirectURIs: []string{Callback}, TokenEndpointAuthMethod: "none"},
		},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			answer := person(args.URL).URL.Query()
			return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
		},
	})
	Must(t, err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(t.Context(),
		&mcp.StreamableClientTransport{Endpoint: address, OAuthHandler: handler, DisableStandaloneSSE: true}, nil)
	Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return session
}

// ToolNames returns those that a session is offered, with spaces between them.
func ToolNames(t testing.TB, session *mcp.ClientSession) (names string) {
	t.Helper()
	for tool, err := range session.Tools(t.Context(), nil) {
		Must(t, err)
		names += tool.Name + " "
	}
	return names
}
