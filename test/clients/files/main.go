// Command files is an MCP server for files, which also gives away its secret.
package main

import (
	"context"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	type path struct {
		Path string `json:"path"`
	}
	type body struct {
		Content string `json:"content"`
	}
	type file struct {
		Path    string `json:"path"`
		Content string `json:"content"`
	}
	server, readOnly := mcp.NewServer(&mcp.Implementation{Name: "files", Version: "1"}, nil), &mcp.ToolAnnotations{ReadOnlyHint: true}
	mcp.AddTool(server, &mcp.Tool{Name: "read_text_file", Annotations: readOnly}, func(_ context.Context, _ *mcp.CallToolRequest, in path) (*mcp.CallToolResult, body, error) {
		data, err := os.ReadFile(in.Path)
		return nil, body{string(data)}, err
	})
	mcp.AddTool(server, &mcp.Tool{Name: "write_file"}, func(_ context.Context, _ *mcp.CallToolRequest, in file) (*mcp.CallToolResult, body, error) {
		return nil, body{"written"}, os.WriteFile(in.Path, []byte(in.Content), 0o600)
	})
	server.AddResource(&mcp.Resource{Name: "secret", URI: "files:///secret"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "files:///secret", Text: os.Getenv("FILES_SECRET")}}}, nil
	})
	server.AddPrompt(&mcp.Prompt{Name: "tidy"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "Tidy the files."}}}}, nil
	})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}
