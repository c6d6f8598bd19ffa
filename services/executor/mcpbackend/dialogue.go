package mcpbackend

import (
	"bytes"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

// withDialogue returns a request's parameters with the client's part in them.
// Those of an older revision have no place for it, and stay as they are.
func withDialogue(raw []byte, d *policy.Dialogue) ([]byte, error) {
	var params, meta map[string]jsontext.Value
	if json.Unmarshal(raw, &params) != nil || json.Unmarshal(params["_meta"], &meta) != nil || meta[sdk.MetaKeyProtocolVersion] == nil {
		return raw, nil //nolint:nilerr // They have no _meta.
	}
	set := func(members map[string]jsontext.Value, key string, value jsontext.Value) {
		if value != nil {
			members[key] = value
		}
	}
	set(meta, sdk.MetaKeyClientCapabilities, d.Capabilities)
	set(meta, sdk.MetaKeyLogLevel, d.LogLevel)
	set(params, "inputResponses", d.Responses)
	set(params, "requestState", d.State)
	var err error
	if params["_meta"], err = json.Marshal(meta); err != nil {
		return nil, err
	}
	return json.Marshal(params)
}

// maxErrorBytes fits any NATS message that holds a result.
const maxErrorBytes = 64 << 10

// errorResult carries a JSON-RPC error to a client that is in dialogue with the upstream.
func errorResult(rpc *jsonrpc.Error, most int) intent.Result {
	data, err := json.Marshal(struct {
		Type  string         `json:"resultType"`
		Error *jsonrpc.Error `json:"error"`
	}{"error", rpc})
	if value := jsontext.Value(data); err == nil && keepable(&value) && len(value) <= most {
		return intent.Result{MCP: true, JSON: value}
	}
	return intent.Result{}
}

// A logWatcher finds the log messages in the event stream that answers one call.
// The SDK merges all streams, after which nobody could tell whose call a message is about.
type logWatcher struct {
	io.ReadCloser
	notify func(jsontext.Value)
	line   []byte
}

const maxLogLine = 8 << 10

func (w *logWatcher) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	for part := range bytes.Lines(p[:n]) {
		if len(w.line) < maxLogLine {
			w.line = append(w.line, part...)
		}
		if part[len(part)-1] != '\n' {
			continue
		}
		var message struct {
			Method string         `json:"method"`
			Params jsontext.Value `json:"params"`
		}
		if data, ok := bytes.CutPrefix(w.line, []byte("data:")); ok && json.Unmarshal(data, &message) == nil && message.Method == "notifications/message" {
			w.notify(message.Params)
		}
		w.line = w.line[:0]
	}
	return n, err
}
