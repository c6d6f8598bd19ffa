package mcp

import (
	"cmp"
	"maps"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
)

// A toolList writes what an upstream wrote. The SDK's types drop the members that they do not know, and round numbers.
type toolList struct {
	*sdk.ListToolsResult
	// Tools holds an *sdk.Tool, or an upstream's JSON.
	Tools []any `json:"tools"`
}

// passOn returns an upstream's result or tool error, or nil if the outcome has none.
func passOn(outcome *intent.Outcome) *toolResult {
	if outcome == nil || !outcome.Result.MCP {
		return nil
	}
	var parts struct {
		Content    []jsontext.Value          `json:"content"`
		Structured jsontext.Value            `json:"structuredContent"`
		IsError    bool                      `json:"isError"`
		Meta       map[string]jsontext.Value `json:"_meta"`
	}
	if outcome.Result.Dropped || json.Unmarshal(outcome.Result.JSON, &parts) != nil {
		if outcome.Status != intent.Succeeded {
			return nil
		}
		// Clients would hold anything but an error to the tool's output schema.
		return failure("The call succeeded. " + cmp.Or(outcome.Message, "Its result is unsound or too large, and is left out."))
	}
	result := &toolResult{Content: []any{}, StructuredContent: parts.Structured, IsError: parts.IsError}
	result.Meta = foreignMeta(parts.Meta)
	for _, content := range parts.Content {
		result.Content = append(result.Content, content)
	}
	return result
}

// foreignMeta keeps an upstream from speaking for the gateway, or for the protocol between gateway and client.
func foreignMeta(members map[string]jsontext.Value) sdk.Meta {
	meta := sdk.Meta{}
	for key, value := range members {
		if lower := strings.ToLower(key); !strings.HasPrefix(lower, "nodgate/") && !strings.HasPrefix(lower, "io.modelcontextprotocol/") {
			meta[key] = value
		}
	}
	return meta
}

func withMeta[T any](result *toolResult, key string, value T) *toolResult {
	meta := sdk.Meta{}
	maps.Copy(meta, result.Meta)
	meta[key], result.Meta = value, meta
	return result
}

// forwardNotices passes on an upstream's progress, and the log messages of an interactive one.
func (s *Server) forwardNotices(x *exchange, tool *policy.Tool, dialogue *policy.Dialogue) (listener string, stop func()) {
	if tool.Call.Remote == nil || x.progress == nil && dialogue == nil {
		return "", func() {}
	}
	return relay.Listen(s.Relay, func(notice jsontext.Value) {
		var progress sdk.ProgressNotificationParams
		var message struct {
			Level  sdk.LoggingLevel `json:"level"`
			Logger string           `json:"logger"`
			Data   jsontext.Value   `json:"data"`
		}
		if json.Unmarshal(notice, &message) == nil && message.Level != "" {
			x.turn.log(&sdk.LoggingMessageParams{Level: message.Level, Logger: message.Logger, Data: message.Data})
		} else if x.progress != nil && json.Unmarshal(notice, &progress) == nil {
			x.progress(progress)
		}
	})
}
