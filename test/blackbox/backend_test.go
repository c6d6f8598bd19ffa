package blackbox_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const backends = `
backends:
  once: {http: {base_url: "{{backend}}/api/", headers: {X-Key: secret}}}
  again: {http: {base_url: "{{backend}}", idempotent: true}}
  slow: {http: {base_url: "{{backend}}", timeout: 500ms}}
  down: {http: {base_url: "http://127.0.0.1:0", retry_for: 1ms}}
tools:
  post: &post
    {backend: once, request: POST /x, input: {type: object, additionalProperties: true}, roles: [Ask], approval: {roles: [Approve], quorum: 0}}
  get: {<<: *post, request: "GET /x?fixed=1"}
  delete: {<<: *post, request: DELETE /x}
  form: {<<: *post, encoding: form}
  path: {<<: *post, request: "POST /x/{id}/y", input: {type: object, required: [id], properties: {id: {type: string}}}}
  small: {<<: *post, limits: {result_bytes: 10}}
  again: {<<: *post, backend: again}
  again_form: {<<: *post, backend: again, encoding: form}
  slow: {<<: *post, backend: slow}
  down: {<<: *post, backend: down}
  read: {<<: *post, request: GET /x, approval: none}
`

func TestBackendRequests(t *testing.T) {
	t.Parallel()
	r := rig.New(t, backends)

	r.Scene("arguments are placed as data", func(t *testing.T, r *rig.Rig) {
		const asJSON, asForm = "application/json", "application/x-www-form-urlencoded"
		agent := requester(r)
		for i, c := range []struct{ tool, arguments, line, contentType, body string }{
			{"path", `{"id":"a/b?c#%2e"}`, "POST /api/x/a%2Fb%3Fc%23%252e/y", asJSON, `{}`},
			{"get", `{"q":"a&b=c"}`, "GET /api/x?fixed=1&q=a%26b%3Dc", "", ""},
			{"delete", `{"n":1}`, "DELETE /api/x?n=1", "", ""},
			{"form", `{"a":{"b":[1]},"c":"d e"}`, "POST /api/x", asForm, "a%5Bb%5D%5B0%5D=1&c=d+e"},
			{"form", `{}`, "POST /api/x", asForm, ""},
		} {
			result := agent.Call(c.tool, c.arguments).Want(intent.Succeeded)
			got := r.Backend.WantEffects(i + 1)[i]
			rig.Equal(t, []string{got.Method + " " + got.URI, got.Header.Get("Content-Type"), got.Body}, []string{c.line, c.contentType, c.body})
			rig.Equal(t, []string{got.Header.Get("X-Key"), got.Header.Get("Authorization"), string(got.Intent())}, []string{"secret", "", string(result.ID)})
			if got.Method == http.MethodPost {
				// Some servers answer 411 without it.
				rig.Equal(t, got.Header.Get("Content-Length"), strconv.Itoa(len(c.body)))
			}
		}
		for _, id := range []string{"", ".", "..", "a/../b"} {
			agent.Call("path", `{"id":"`+id+`"}`).WantRefusal(intent.CodeInvalid)
		}
		agent.Call("get", `{"fixed":2}`).WantRefusal(intent.CodeInvalid)
	})
	r.Scene("the answer decides the outcome, after one attempt", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		for i, c := range []struct {
			tool   string
			answer http.HandlerFunc
			status intent.Status
			text   string
		}{
			{"post", rig.Reply(200, "plain \xff"), intent.Succeeded, "plain \uFFFD"},
			{"post", rig.Reply(201, "[1]"), intent.Succeeded, `{"result":[1]}`},
			{"post", rig.Reply(204, ""), intent.Succeeded, "succeeded"},
			{"small", rig.Reply(200, `{"a":1234}`), intent.Succeeded, `{"a":1234}`},
			{"small", rig.Reply(200, `{"a":12345}`), intent.Succeeded, "left out"},
			{"post", rig.Reply(307, "", "Location", r.Backend.URL+"/moved"), intent.Unknown, "307"},
			{"post", rig.Reply(422, ""), intent.Failed, "422"},
			{"post", rig.Reply(503, ""), intent.Unknown, "503"},
		} {
			r.Backend.Handle(c.answer)
			agent.Call(c.tool, fmt.Sprintf(`{"n":%d}`, i)).Want(c.status, c.text)
			rig.Equal(t, len(r.Backend.Requests()), i+1)
		}
	})
	r.Scene("an answer of any depth reaches the agent", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		for _, depth := range []int{100, 101, 1000, 10_000} {
			body := strings.Repeat("[", depth) + strings.Repeat("]", depth)
			r.Backend.Handle(rig.Reply(200, body))
			result := agent.Call("post", fmt.Sprintf(`{"n":%d}`, depth)).Want(intent.Succeeded, body)
			rig.Equal(t, result.Raw.StructuredContent != nil, depth <= 100)
			agent.Call("read", `{}`).WantText(body)
		}
	})
	r.Scene("a time-out is unknown and no connection is failed", func(_ *testing.T, r *rig.Rig) {
		r.Backend.Handle(rig.After(nil, nil))
		requester(r).Call("slow", `{}`).Want(intent.Unknown)
		requester(r).Call("down", `{}`).Want(intent.Failed, "could not be reached")
	})
	r.Scene("an idempotent backend gets the same request again, after Retry-After", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(rig.Reply(503, "", "Retry-After", "1"), rig.Reply(200, `{}`))
		result := requester(r).Call("again", `{"b":1,"a":2}`).Want(intent.Succeeded)
		sent := r.Backend.WantEffects(2)
		rig.Equal(t, sent[0].Header.Get("Idempotency-Key"), string(result.ID))
		rig.Equal(t, sent[1].Header, sent[0].Header)
		rig.Equal(t, sent[1].Body, sent[0].Body)
		rig.Equal(t, sent[1].At.Sub(sent[0].At) >= time.Second, true)
	})
	r.Scene("only administrators see what the backend said", func(t *testing.T, r *rig.Rig) {
		r.Backend.Handle(rig.Reply(400, "stack trace"))
		agent := r.Agent("requester", "Ask", intent.RoleAdmin)
		result := agent.Call("post", `{}`).Want(intent.Failed)
		rig.Lacks(t, result.Text+agent.Call("read", `{}`).WantText("400").Text, "stack trace")
		rig.Equal(t, approver(r).Intent(result.ID).Outcome.Detail, "")
		rig.Equal(t, r.User(agent.Token).Intent(result.ID).Outcome.Detail, "")
		rig.Equal(t, r.Person("admin", intent.RoleAdmin).Intent(result.ID).Outcome.Detail, "stack trace")
	})
}

// net/http resends some requests by itself when a reused connection breaks.
// This test has its own rig so that each call meets the connection of the one before.
func TestNothingIsResentSilently(t *testing.T) {
	t.Parallel()
	r := rig.New(t, backends)
	agent, sent := requester(r), 0
	succeed := func(w http.ResponseWriter, q *http.Request) {
		rig.Equal(t, q.TransferEncoding, nil)
		w.WriteHeader(http.StatusNoContent)
	}
	// A silent resend would hide the doubt, and the rejection would then count as failed.
	for tool, attempts := range map[string]int{"post": 1, "form": 1, "get": 1, "delete": 1, "again": 2, "again_form": 2} {
		r.Backend.Handle(succeed, rig.Drop, rig.Reply(400, ""))
		agent.CallWith(tool, `{}`, mcp.Meta{api.MetaIdempotencyKey: tool}).Want(intent.Succeeded)
		agent.Call(tool, `{}`).Want(intent.Unknown)
		sent += 1 + attempts
		r.Backend.WantEffects(sent)
	}
}
