package client

import (
	"context"
	jsonv1 "encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

// An Agent calls tools through the official MCP client, as any agent would.
type Agent struct {
	Client  *Client
	session *mcp.ClientSession
}

// Agent connects to the gateway's MCP endpoint.
func (c *Client) Agent(ctx context.Context, version string) (*Agent, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "nodgate", Version: version}, nil).Connect(ctx, &mcp.StreamableClientTransport{
		Endpoint: c.url + "/mcp", HTTPClient: c.http, MaxRetries: -1, DisableStandaloneSSE: true, MaxEventSize: maxAnswerBytes,
	}, nil)
	if err != nil {
		return nil, c.explain(err)
	}
	return &Agent{Client: c, session: session}, nil
}

// Close ends the session and releases the connections. The gateway keeps no session, so there is nothing to fail.
func (a *Agent) Close() {
	_ = a.session.Close()
	a.Client.Close()
}

// Tools lists what the token may call.
func (a *Agent) Tools(ctx context.Context) (tools []*mcp.Tool, err error) {
	for tool, err := range a.session.Tools(ctx, nil) {
		if err != nil {
			return nil, a.Client.explain(err)
		}
		tools = append(tools, tool)
	}
	return tools, nil
}

// A Call is one use of a tool.
type Call struct {
	Tool string
	// Arguments are sent as they are, so numbers stay exact.
	Arguments      jsontext.Value
	IdempotencyKey string
	// Wait shortens how long the gateway holds the call, unless it is nil.
	Wait *time.Duration
	// DryRun asks for the policy's verdict, and neither creates nor runs anything.
	DryRun bool
}

// A Result is a tool's answer.
type Result struct {
	IsError bool           `json:"is_error"`
	Text    string         `json:"text"`
	Value   jsontext.Value `json:"result,omitzero"`
	// Intent is nil for an ungated or refused call.
	Intent  *api.Handle  `json:"intent,omitzero"`
	Refusal *api.Refusal `json:"refusal,omitzero"`
	Verdict *api.Verdict `json:"dry_run,omitzero"`
	// Outcome is unknown or errored for an ungated call that may have had an effect.
	Outcome intent.Status `json:"outcome,omitempty"`
}

// Status is that of the result's intent, or else its Outcome.
func (r Result) Status() intent.Status {
	if r.Intent == nil {
		return r.Outcome
	}
	return r.Intent.Status
}

// Call returns an error only if the tool gave no result. A refusal is a result.
func (a *Agent) Call(ctx context.Context, call Call) (Result, error) {
	meta := mcp.Meta{}
	if call.IdempotencyKey != "" {
		meta[api.MetaIdempotencyKey] = call.IdempotencyKey
	}
	if call.DryRun {
		meta[api.MetaDryRun] = true
	}
	if call.Wait != nil {
		meta[api.MetaWait] = max(*call.Wait, 0).String()
	}
	raw, err := a.session.CallTool(ctx, &mcp.CallToolParams{Name: call.Tool, Arguments: call.Arguments, Meta: meta})
	if rejected, ok := errors.AsType[*jsonrpc.Error](err); ok && rejected.Code == jsonrpc.CodeInvalidParams {
		return Result{}, fmt.Errorf("%s; nodgate call with no tool lists them", inert.Text(rejected.Message))
	} else if err != nil {
		return Result{}, a.Client.explain(err)
	}
	return decode(raw)
}

// Await waits until the intent is no longer open or the time is up, and says how it stands.
func (a *Agent) Await(ctx context.Context, id intent.ID, wait time.Duration) (Result, error) {
	for until := time.Now().Add(wait); ; {
		result, err := a.Call(ctx, Call{Tool: api.ToolAwait, Arguments: byID(id), Wait: new(time.Until(until))})
		if err != nil || !result.Status().Open() || !time.Now().Before(until) {
			return result, err
		}
	}
}

// Withdraw takes back an intent that has not started to run.
func (a *Agent) Withdraw(ctx context.Context, id intent.ID) (Result, error) {
	return a.Call(ctx, Call{Tool: api.ToolWithdraw, Arguments: byID(id)})
}

func byID(id intent.ID) jsontext.Value { return fmt.Appendf(nil, `{"id":%q}`, id) }

func decode(raw *mcp.CallToolResult) (Result, error) {
	var wire struct {
		Value jsontext.Value `json:"structuredContent"`
		Meta  struct {
			Intent  *api.Handle   `json:"nodgate/intent"`
			Refusal *api.Refusal  `json:"nodgate/refusal"`
			Verdict *api.Verdict  `json:"nodgate/dry_run"`
			Outcome intent.Status `json:"nodgate/outcome"`
		} `json:"_meta"`
	}
	// The SDK holds numbers as encoding/json's Number, which that package writes back digit for digit.
	encoded, err := jsonv1.Marshal(raw)
	if err == nil {
		err = json.Unmarshal(encoded, &wire)
	}
	if err != nil {
		return Result{}, fmt.Errorf("read the tool's result: %s", inert.Text(err.Error()))
	}
	var texts []string
	for _, content := range raw.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return Result{
		IsError: raw.IsError, Text: strings.Join(texts, "\n"), Value: wire.Value,
		Intent: wire.Meta.Intent, Refusal: wire.Meta.Refusal, Verdict: wire.Meta.Verdict, Outcome: wire.Meta.Outcome,
	}, nil
}

// Forward posts one MCP message as it is. The caller closes the response.
func (c *Client) Forward(ctx context.Context, header http.Header, message []byte) (*http.Response, error) {
	header = header.Clone()
	header.Set("Accept", "application/json, text/event-stream")
	return c.do(ctx, http.MethodPost, "/mcp", header, message)
}
