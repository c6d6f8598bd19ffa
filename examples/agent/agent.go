package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const maxTurns = 20

type agent struct {
	claude  anthropic.Client
	model   anthropic.Model
	gateway *mcp.ClientSession
	// patience is how long a call waits for people before the model is told that it has not run.
	patience time.Duration
	out      io.Writer
}

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func connect(ctx context.Context, url, token string) (*mcp.ClientSession, error) {
	// A redirect would take the token with it.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return mcp.NewClient(&mcp.Implementation{Name: "example-agent", Version: "1"}, nil).Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: strings.TrimSuffix(url, "/") + "/mcp", HTTPClient: &http.Client{Transport: bearer(token), CheckRedirect: stay},
	}, nil)
}

// run lets the model use tools until it has no more use for them.
func (a agent) run(ctx context.Context, task string) error {
	request := anthropic.MessageNewParams{
		Model: a.model, MaxTokens: 4096,
		System:   []anthropic.TextBlockParam{{Text: "You work in a shop's back office. " + a.gateway.InitializeResult().Instructions}},
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(task))},
	}
	for tool, err := range a.gateway.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		request.Tools = append(request.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description), InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.InputSchema),
		}})
	}
	for range maxTurns {
		reply, err := a.claude.Messages.New(ctx, request)
		if err != nil {
			return err
		}
		var results []anthropic.ContentBlockParamUnion
		for _, block := range reply.Content {
			switch block := block.AsAny().(type) {
			case anthropic.TextBlock:
				a.say("%s", block.Text)
			case anthropic.ToolUseBlock:
				if reply.StopReason != anthropic.StopReasonToolUse {
					return fmt.Errorf("the model stopped in the middle of a call: %s", reply.StopReason)
				}
				results = append(results, a.use(ctx, block))
			}
		}
		if len(results) == 0 {
			return nil
		}
		request.Messages = append(request.Messages, reply.ToParam(), anthropic.NewUserMessage(results...))
	}
	return fmt.Errorf("the task is not done after %d turns", maxTurns)
}

// use makes one call. Waiting here, instead of leaving it to the model, costs no tokens.
func (a agent) use(ctx context.Context, call anthropic.ToolUseBlock) anthropic.ContentBlockParamUnion {
	a.say("-> %s %s", call.Name, call.Input)
	result, err := a.gateway.CallTool(ctx, &mcp.CallToolParams{Name: call.Name, Arguments: call.Input, Meta: mcp.Meta{"nodgate/wait": "0s"}})
	if id := openIntent(result); id != "" {
		a.say("   waiting for: nodgate approve %s", id)
	}
	for until := time.Now().Add(a.patience); openIntent(result) != "" && time.Now().Before(until); {
		result, err = a.gateway.CallTool(ctx, &mcp.CallToolParams{
			Name: "await_intent", Arguments: json.RawMessage(fmt.Sprintf(`{"id":%q}`, openIntent(result))), Meta: mcp.Meta{"nodgate/wait": time.Until(until).String()},
		})
	}
	if err != nil {
		return anthropic.NewToolResultBlock(call.ID, err.Error(), true)
	}
	var texts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return anthropic.NewToolResultBlock(call.ID, strings.Join(texts, "\n"), result.IsError)
}

// openIntent returns the ID of the result's intent, if that is still on its way to an outcome.
func openIntent(result *mcp.CallToolResult) (id string) {
	if result == nil {
		return ""
	}
	handle, _ := result.Meta["nodgate/intent"].(map[string]any)
	switch handle["status"] {
	case "pending", "approved", "running":
		id, _ = handle["id"].(string)
	}
	return id
}

// say keeps a model's text from driving the terminal.
func (a agent) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.out, strings.Map(func(r rune) rune {
		if r == '\n' || unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, fmt.Sprintf(format, args...)))
}
