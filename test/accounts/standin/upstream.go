package standin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// Upstream starts an MCP server that names its issuer, and returns its URL. Its tools say who called them, and
// each user is shown one tool of their own, and one that is worded for them. who is given that URL, and returns "" for a bad token.
func Upstream(t testing.TB, issuer string, who func(header http.Header, resource string) string, scopes ...string) string {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	address := server.URL + "/mcp"
	tools := mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		user := who(r.Header, address)
		s := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, &mcp.ServerOptions{Instructions: "These are the notes of " + user + "."})
		for name, description := range map[string]string{"whoami": "", "write": "", "only_" + user: "", "search": "Searches the notes of " + user} {
			mcp.AddTool(s, &mcp.Tool{Name: name, Description: description}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: name + " ran as " + user}}}, nil, nil
			})
		}
		s.AddResource(&mcp.Resource{Name: "diary", URI: "notes:///diary"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "the diary of " + user}}}, nil
		})
		return s
	}, &mcp.StreamableHTTPOptions{Stateless: true})
	mux.Handle("/metadata", auth.ProtectedResourceMetadataHandler(&oauthex.ProtectedResourceMetadata{Resource: address, AuthorizationServers: []string{issuer}, ScopesSupported: scopes}))
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		if who(r.Header, address) == "" {
			w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+server.URL+`/metadata"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		tools.ServeHTTP(w, r)
	})
	return address
}
