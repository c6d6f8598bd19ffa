package mcp

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// A turn is the client's part in a request that an interactive upstream may get.
type turn struct {
	meta      sdk.Meta
	responses sdk.InputResponseMap
	state     string
	// log is nil outside tool calls.
	log func(*sdk.LoggingMessageParams)
}

func newTurn(ctx context.Context, request *sdk.CallToolRequest) turn {
	params := request.Params
	return turn{meta: params.Meta, responses: params.InputResponses, state: params.RequestState, log: func(message *sdk.LoggingMessageParams) {
		_ = request.Session.Log(ctx, message) // The call goes on without its client.
	}}
}

// dialogue returns nil unless the backend is an interactive upstream.
func (t turn) dialogue(backend *policy.Backend) *policy.Dialogue {
	if backend.MCP == nil || !backend.MCP.Interactive {
		return nil
	}
	// What cannot be written is left out, and the upstream asks again.
	encode := func(value any, present bool) (data jsontext.Value) {
		if present {
			data, _ = json.Marshal(value)
		}
		return data
	}
	d := &policy.Dialogue{LogLevel: encode(t.meta[sdk.MetaKeyLogLevel], t.meta[sdk.MetaKeyLogLevel] != nil)}
	if !modern(t.meta) {
		// An older client sets its level for a session, which is not kept, and cannot be asked for input.
		d.LogLevel = encode("info", true)
		return d
	}
	declared, _ := t.meta[sdk.MetaKeyClientCapabilities].(map[string]any)
	offered := map[string]any{}
	for _, name := range []string{"elicitation", "sampling", "roots"} {
		if declared[name] != nil {
			offered[name] = declared[name]
		}
	}
	d.Capabilities, d.Responses, d.State = encode(offered, true), encode(t.responses, t.responses != nil), encode(t.state, t.state != "")
	return d
}

// interruption returns an upstream's request for input, or its protocol error, or neither.
func interruption(outcome intent.Outcome) (*readResult, *jsonrpc.Error) {
	var parts struct {
		Type  string         `json:"resultType"`
		Error *jsonrpc.Error `json:"error"`
	}
	interrupted := outcome.Code == intent.CodeToolError || outcome.Code == intent.CodeNeedsInput
	switch readable := interrupted && json.Unmarshal(outcome.Result.JSON, &parts) == nil; {
	case !readable:
	case parts.Type == "error":
		return nil, parts.Error
	case outcome.Code == intent.CodeNeedsInput:
		return readOut(outcome.Result.JSON, false, true), nil
	}
	return nil, nil
}
