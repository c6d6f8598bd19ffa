//go:build unix

// Package edges_test checks that one caller cannot hurt another, nor keep the gateway from stopping.
package edges_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/identity/identitytest"
	"github.com/nodgate/nodgate/test/rig"
)

func TestMain(m *testing.M) {
	rig.Overlap()
	code := m.Run()
	rig.RemoveBinary()
	os.Exit(code)
}

// tools go with a backend named api.
const tools = `
tools:
  open: &open {backend: api, request: POST /open, input: {type: object, properties: {n: {type: integer}, text: {type: string}}}, roles: [], approval: none}
  auto: {<<: *open, request: POST /auto, wait: 0s, approval: {roles: [Approve], quorum: 0}}
  gated: {<<: *open, request: POST /gated, approval: {roles: [Approve]}}
  previewed: {<<: *open, request: POST /previewed, wait: 0s, preview: {request: GET /state}, approval: {roles: [Approve]}}
`

const (
	plain          = `backends: {api: {http: {base_url: "{{backend}}"}}}` + tools
	patientBackend = `backends: {api: {http: {base_url: "{{backend}}", timeout: 10m}}}` + tools
)

var (
	ok     = rig.Reply(http.StatusOK, `{"ok":true}`)
	atOnce = mcp.Meta{api.MetaWait: "0s"}
)

func numbered(n int) string { return fmt.Sprintf(`{"n":%d}`, n) }

func sized(bytes int) string { return `{"text":"` + strings.Repeat("x", bytes) + `"}` }

// message is a tool call as an older client sends it.
func message(id int, tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool, arguments)
}

func batch(calls int) string {
	messages := make([]string, calls)
	for n := range messages {
		messages[n] = message(n, "open", numbered(n))
	}
	return " \n[" + strings.Join(messages, ",") + "]"
}

func post(u *rig.User, body string, adjust ...func(*http.Request)) rig.Response {
	return u.Do(http.MethodPost, "/mcp", []byte(body), adjust...)
}

func strangerToken(r *rig.Rig) string {
	return r.Token("stranger", nil, identitytest.Claims{"tid": rig.OtherTenant})
}

func awaitRequests(r *rig.Rig, n int) {
	r.T.Helper()
	rig.Eventually(r.T, fmt.Sprint(n, " requests at the backend"), func() bool { return len(r.Backend.Requests()) >= n })
}
