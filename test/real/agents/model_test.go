//go:build linux

package agents_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

type object = map[string]any

// A move is the model's answer: a tool call, or without a name its last word.
type move struct {
	id, namespace, name string
	input               object
	// program is the input of Codex's tool that runs JavaScript.
	program string
}

// A turn is an agent's request, which waits for the test's move.
type turn struct {
	Tools []struct {
		declaration
		Function     declaration   `json:"function"`
		Declarations []declaration `json:"functionDeclarations"`
		Members      []declaration `json:"tools"`
	} `json:"tools"`
	Messages []jsontext.Value `json:"messages"`
	Input    []jsontext.Value `json:"input"`
	Contents []jsontext.Value `json:"contents"`

	reply chan move
}

type declaration struct {
	Name string `json:"name"`
}

// is allows for the prefix of an MCP server.
func (d declaration) is(name string) bool { return strings.HasSuffix("_"+d.Name, "_"+name) }

// offered returns a call of the tool with the name.
func (t *turn) offered(name string) (move, bool) {
	for _, tool := range t.Tools {
		for _, d := range append(tool.Declarations, tool.declaration, tool.Function) {
			if d.is(name) {
				return move{name: d.Name}, true
			}
		}
		for _, d := range tool.Members {
			if d.is(name) {
				return move{namespace: tool.Name, name: d.Name}, true
			}
		}
	}
	return move{}, false
}

// result returns what the agent has said since the call with the ID.
func (t *turn) result(id string) string {
	history := slices.Concat(t.Messages, t.Input, t.Contents)
	call := slices.IndexFunc(history, func(message jsontext.Value) bool { return strings.Contains(string(message), id) })
	return fmt.Sprint(history[call+1:])
}

// serveModel starts a model's API. It hands the test the requests of the main conversation, and puts off those for a title and the like.
func serveModel(t *testing.T, a agent) (url string, turns <-chan *turn) {
	asked := make(chan *turn)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, next := &turn{reply: make(chan move, 1)}, move{}
		if json.UnmarshalRead(r.Body, request) != nil || strings.Contains(strings.ToLower(r.URL.Path), "count") {
			http.NotFound(w, r)
			return
		}
		if _, main := request.offered(a.shell); main || request.Input != nil {
			select {
			case asked <- request:
			case <-r.Context().Done():
				return
			}
			select {
			case next = <-request.reply:
			case <-r.Context().Done():
				return
			}
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range a.stream(next) {
			if name, ok := event["type"]; ok {
				fmt.Fprintf(w, "event: %s\n", name)
			}
			_, _ = io.WriteString(w, "data: "+encode(event)+"\n\n")
		}
	}))
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL, asked
}

func encode[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func anthropicMessages(m move) []object {
	block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "Done."}, "end_turn"
	if m.name != "" {
		block = object{"type": "tool_use", "id": m.id, "name": m.name, "input": object{}}
		delta, stop = object{"type": "input_json_delta", "partial_json": encode(m.input)}, "tool_use"
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	return []object{
		{"type": "message_start", "message": object{"id": "msg_" + m.id, "type": "message", "role": "assistant", "model": "scripted", "content": []object{}, "usage": usage}},
		{"type": "content_block_start", "index": 0, "content_block": block},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
		{"type": "message_stop"},
	}
}

func openAIResponses(m move) []object {
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "Done."}}}
	if m.name != "" {
		item = object{"type": "function_call", "call_id": m.id, "name": m.name, "arguments": encode(m.input)}
	}
	if m.program != "" {
		item = object{"type": "custom_tool_call", "call_id": m.id, "name": "exec", "input": m.program}
	}
	if m.namespace != "" {
		item["namespace"] = m.namespace
	}
	return []object{{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": object{"id": "resp_" + m.id}}}
}

func geminiContent(m move) []object {
	part := object{"text": "Done."}
	if m.name != "" {
		part = object{"functionCall": object{"id": m.id, "name": m.name, "args": m.input}}
	}
	return []object{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
}

func chatCompletions(m move) []object {
	delta, stop := object{"role": "assistant", "content": "Done."}, "stop"
	if m.name != "" {
		call := object{"index": 0, "id": m.id, "type": "function", "function": object{"name": m.name, "arguments": encode(m.input)}}
		delta, stop = object{"role": "assistant", "tool_calls": []object{call}}, "tool_calls"
	}
	return []object{{"choices": []object{{"index": 0, "delta": delta, "finish_reason": stop}}}}
}
