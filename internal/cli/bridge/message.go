package bridge

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/nodgate/nodgate/internal/api"
)

// lenient leaves it to the gateway to refuse doubtful JSON, in its own words.
var lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// An envelope is as much of a message as routing it takes. The message itself travels as the bytes that it was.
type envelope struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Name      string         `json:"name"`
		URI       string         `json:"uri"`
		TaskID    string         `json:"taskId"`
		RequestID jsontext.Value `json:"requestId"`
		Arguments jsontext.Value `json:"arguments"`
		Client    implementation `json:"clientInfo"`
		Meta      struct {
			Revision string         `json:"io.modelcontextprotocol/protocolVersion"`
			Client   implementation `json:"io.modelcontextprotocol/clientInfo"`
		} `json:"_meta"`
	} `json:"params"`
	Result struct {
		Revision     string `json:"protocolVersion"`
		Capabilities struct {
			Tools struct {
				ListChanged bool `json:"listChanged"`
			} `json:"tools"`
		} `json:"capabilities"`
		Meta struct {
			Intent handle `json:"nodgate/intent"`
			Plan   handle `json:"nodgate/plan"`
		} `json:"_meta"`
	} `json:"result"`
}

type implementation struct {
	Name string `json:"name"`
}

type handle struct {
	ID     string `json:"id"`
	Status string `json:"status"`
}

// open reads a message's envelope, or those of a batch.
func open(message []byte) ([]envelope, error) {
	var batch []envelope
	if jsontext.Value(message).Kind() == '[' {
		err := json.Unmarshal(message, &batch, lenient, anyShape)
		return batch, err
	}
	batch = make([]envelope, 1)
	return batch, json.Unmarshal(message, &batch[0], lenient, anyShape)
}

// anyShape reads what is not a string as an empty one, since other methods can use these names for other things.
var anyShape = json.WithUnmarshalers(json.UnmarshalFunc(func(value []byte, text *string) error {
	unquoted, _ := jsontext.AppendUnquote(nil, value)
	*text = string(unquoted)
	return nil
}))

func (e envelope) isCall() bool { return e.Method != "" && e.ID != nil }

// header repeats what revision 2026-07-28 wants proxies to see. Older revisions name only what they negotiated.
func (e envelope) header(negotiated string) http.Header {
	header := http.Header{}
	if revision := cmp.Or(e.Params.Meta.Revision, negotiated); revision != "" && e.Method != "initialize" {
		header.Set("Mcp-Protocol-Version", revision)
	}
	if e.Params.Meta.Revision == "" {
		return header
	}
	header.Set("Mcp-Method", e.Method)
	if name := cmp.Or(e.Params.Name, e.Params.URI, e.Params.TaskID); name != "" {
		if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) || strings.HasPrefix(name, "=?") {
			name = "=?base64?" + base64.StdEncoding.EncodeToString([]byte(name)) + "?="
		}
		header.Set("Mcp-Name", name)
	}
	return header
}

// failure is a JSON-RPC error response. id is nil if the request's is not known.
func failure(id jsontext.Value, code int64, text string) []byte {
	// The ID came out of valid JSON, so this cannot fail.
	message, _ := json.Marshal(struct {
		Version string         `json:"jsonrpc"`
		ID      jsontext.Value `json:"id"`
		Error   jsonrpc.Error  `json:"error"`
	}{"2.0", id, jsonrpc.Error{Code: code, Message: "nodgate: " + text}}, lenient)
	return message
}

// What the gateway takes of a claim.
const (
	maxAgentBytes   = 64
	maxProjectBytes = 4096
)

// claim makes text one that the gateway accepts, since an odd name must not cost a client all its calls.
func claim(text string, maxBytes int) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '?'
		}
		return r
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}

// claims adds which client asks, and from where. The caller holds b.mu.
func (b *Bridge) claims(header http.Header) http.Header {
	for name, value := range map[string]string{api.HeaderAgent: b.agent, api.HeaderProject: claim(b.Project, maxProjectBytes)} {
		if value != "" {
			header.Set(name, url.PathEscape(value))
		}
	}
	return header
}
