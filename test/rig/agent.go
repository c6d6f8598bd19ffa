package rig

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// An Agent is the official MCP client with one token.
type Agent struct {
	*mcp.ClientSession
	Token string
	t     testing.TB
}

// Agent connects on behalf of subject, through a client that may not decide.
func (n *Node) Agent(subject string, roles ...string) *Agent {
	n.rig.T.Helper()
	return n.Connect(n.rig.Token(subject, roles, nil))
}

// Connect returns an agent with the token.
func (n *Node) Connect(token string) *Agent {
	t := n.rig.T
	t.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "rig", Version: "1"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{
		Endpoint: n.URL + "/mcp", HTTPClient: &http.Client{Transport: n.User(token)}, MaxRetries: -1, DisableStandaloneSSE: true,
	}, nil)
	Must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return &Agent{ClientSession: session, Token: token, t: t}
}

// A Result is a tool's, with nodgate's _meta decoded.
type Result struct {
	// Handle is zero unless the result is about an intent.
	api.Handle
	Refusal api.Refusal
	Text    string
	Raw     *mcp.CallToolResult
	t       testing.TB
}

// Try calls a tool with arguments in JSON, and is safe on any goroutine.
func (a *Agent) Try(ctx context.Context, tool, arguments string, meta mcp.Meta) (Result, error) {
	raw, err := a.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(arguments), Meta: meta})
	if err != nil {
		return Result{}, err
	}
	var decoded struct {
		Handle  api.Handle  `json:"nodgate/intent"`
		Refusal api.Refusal `json:"nodgate/refusal"`
	}
	data, err := json.Marshal(raw.Meta)
	if err == nil {
		err = json.Unmarshal(data, &decoded)
	}
	result := Result{Handle: decoded.Handle, Refusal: decoded.Refusal, Raw: raw, t: a.t}
	for _, content := range raw.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			result.Text += text.Text
		}
	}
	return result, err
}

// CallWith fails the test on anything but a tool result.
func (a *Agent) CallWith(tool, arguments string, meta mcp.Meta) Result {
	a.t.Helper()
	result, err := a.Try(a.t.Context(), tool, arguments, meta)
	Must(a.t, err)
	return result
}

// Call is CallWith no _meta.
func (a *Agent) Call(tool, arguments string) Result {
	a.t.Helper()
	return a.CallWith(tool, arguments, nil)
}

// Ask makes a call that has to end up pending.
func (a *Agent) Ask(tool, arguments string) api.Handle {
	a.t.Helper()
	return a.Call(tool, arguments).Want(intent.Pending).Handle
}

// ByID is the arguments of await_intent and withdraw_intent.
func ByID(id intent.ID) string { return `{"id":"` + string(id) + `"}` }

// Await returns once the intent is no longer open.
func (a *Agent) Await(id intent.ID) Result {
	a.t.Helper()
	for giveUp := time.Now().Add(Patience); ; {
		if result := a.Call(api.ToolAwait, ByID(id)); !result.Status.Open() || time.Now().After(giveUp) {
			return result
		}
	}
}

// Want fails the test unless the result is about an intent with the status, and its text has every phrase.
func (r Result) Want(status intent.Status, phrases ...string) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("status is %q, want %q: %s", r.Status, status, r.Text)
	}
	return r.WantText(phrases...)
}

// WantRefusal fails the test unless the call was refused with the code, in text that has every phrase.
func (r Result) WantRefusal(code intent.Code, phrases ...string) Result {
	r.t.Helper()
	if r.Refusal.Code != code || !r.Raw.IsError {
		r.t.Fatalf("refusal is %q, want %q: %s", r.Refusal.Code, code, r.Text)
	}
	return r.WantText(phrases...)
}

// WantText fails the test unless the text has every phrase.
func (r Result) WantText(phrases ...string) Result {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.Text, phrase) {
			r.t.Fatalf("text lacks %q: %s", phrase, r.Text)
		}
	}
	return r
}
