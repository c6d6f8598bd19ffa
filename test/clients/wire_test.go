package clients_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	defer rig.RemoveBinary()
	rig.Overlap()
	m.Run()
}

const tools = `
backends:
  once: {http: {base_url: "{{backend}}"}}
tools:
  read: {backend: once, request: GET /things, input: &input {type: object, properties: {n: {type: integer}}}, roles: [Ask], approval: none}
  held: &held {backend: once, request: POST /pay, input: *input, roles: [Ask], wait: 1m, approval: {roles: [Approve]}}
  pay: &pay {<<: *held, wait: 0s}
  lenient: {<<: *pay, approval: {roles: [Approve], max_allow: 2h, rules: [{when: "has(args.n) && args.n == 7", step_up: true}]}}
  pair: {<<: *pay, approval: {roles: [Approve], max_allow: 2h, quorum: 2}}
`

// The _meta of revision 2026-07-28, without and with the tasks extension.
const (
	modern    = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`
	withTasks = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientCapabilities":{"extensions":{"io.modelcontextprotocol/tasks":{}}}}`
)

// A message is what these tests read of anything that a server sends.
type message struct {
	ID     jsontext.Value `json:"id"`
	Method string         `json:"method"`
	Params struct {
		Token    jsontext.Value `json:"progressToken"`
		Progress float64        `json:"progress"`
		Message  string         `json:"message"`
	} `json:"params"`
	Result result `json:"result"`
	Error  struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
	raw string
}

type result struct {
	Type    string  `json:"resultType"`
	TaskID  string  `json:"taskId"`
	Status  string  `json:"status"`
	Result  *result `json:"result"`
	IsError bool    `json:"isError"`
	Meta    struct {
		Intent api.Handle `json:"nodgate/intent"`
	} `json:"_meta"`
}

// reader returns the next message each time, and fails the test on a line that is not one.
func reader(t testing.TB, lines *bufio.Scanner, events bool) func() message {
	lines.Buffer(nil, 16<<20)
	return func() (m message) {
		t.Helper()
		for lines.Scan() {
			if m.raw = strings.TrimPrefix(lines.Text(), "data: "); !events || strings.HasPrefix(m.raw, "{") {
				rig.Must(t, json.Unmarshal([]byte(m.raw), &m))
				return m
			}
		}
		t.Fatalf("no more messages: %v", lines.Err())
		return m
	}
}

// post sends a message with pairs of header names and values, and leaves its stream open.
func post(t testing.TB, node *rig.Node, token, body string, header ...string) (next func() message) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, node.URL+"/mcp", strings.NewReader(body))
	rig.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, text/event-stream")
	request.Header.Set("Mcp-Protocol-Version", "2025-11-25")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	response, err := node.User(token).RoundTrip(request)
	rig.Must(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return reader(t, bufio.NewScanner(response.Body), true)
}

func request(id int, method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`, id, method, params)
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

// answer skips notifications.
func answer(next func() message) message {
	for {
		if m := next(); m.Method == "" {
			return m
		}
	}
}
