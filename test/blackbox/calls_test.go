package blackbox_test

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestCalls(t *testing.T) {
	t.Parallel()
	r := rig.New(t, tools)

	r.Scene("a held call returns the result", func(t *testing.T, r *rig.Rig) {
		held := inBackground(t, requester(r), "held", `{}`)
		approver(r).Approve(handleOf(audited(t, r, intent.Pending)))
		result := held().Want(intent.Succeeded)
		rig.Equal(t, result.Raw.IsError, false)
		rig.Equal[any](t, result.Raw.StructuredContent, map[string]any{"ok": true})
	})
	r.Scene("a call that outlasts its wait says what to do next", func(t *testing.T, r *rig.Rig) {
		result := requester(r).CallWith("held", `{"n":1}`, mcp.Meta{api.MetaWait: "10ms"})
		result.Want(intent.Pending, "Not run yet", `{"n":1}`, api.ToolAwait, string(result.ID))
		rig.Equal(t, result.Raw.IsError, true)
		rig.Equal(t, result.Raw.StructuredContent, nil)
		rig.Equal(t, slices.Sorted(maps.Keys(result.Raw.Meta[api.MetaIntent].(map[string]any))), []string{"digest", "expires_at", "id", "status", "url"})
		rig.Equal(t, approver(r).Intent(result.ID).Handle, result.Handle)
	})
	r.Scene("an identical call joins until the outcome is read, then repeats", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		first := agent.Ask("pay", `{"n":1,"memo":"a"}`)
		rig.Equal(t, agent.Ask("pay", `{"memo":"\u0061", "n":1}`).ID, first.ID)
		rig.Equal(t, r.Agent("other", "Ask").Ask("pay", `{"n":1,"memo":"a"}`).ID == first.ID, false)
		approver(r).Approve(first)
		audited(t, r, intent.Succeeded)
		rig.Equal(t, agent.Call("pay", `{"n":1,"memo":"a"}`).Want(intent.Succeeded).ID, first.ID)

		second := agent.Ask("pay", `{"n":1,"memo":"a"}`)
		rig.Equal(t, approver(r).Intent(second.ID).Repeat.ID, first.ID)
		rig.Equal(t, approver(r).Intent(first.ID).Status, intent.Succeeded)
		agent.Await(first.ID).Want(intent.Succeeded)
		approver(r).Decide(first, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeWrongStatus)
		approver(r).Decide(api.Handle{ID: second.ID, Digest: first.Digest}, intent.Approve, "").WantProblem(http.StatusConflict, intent.CodeWrongDigest)
		r.Backend.WantEffects(1)
	})
	r.Scene("an outcome outlives a dropped connection", func(t *testing.T, r *rig.Rig) {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL+"/mcp", bytes.NewReader(wireCall("held", `{}`)))
		rig.Must(t, err)
		request.Header = http.Header{
			"Authorization": {"Bearer " + requester(r).Token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		}
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", request.Host)
		rig.Must(t, err)
		rig.Must(t, request.Write(conn))
		asked := handleOf(audited(t, r, intent.Pending))
		// Closing only one half shows when the gateway has noticed: it closes the other.
		rig.Must(t, conn.(*net.TCPConn).CloseWrite())
		_, err = io.Copy(io.Discard, conn)
		rig.Must(t, errors.Join(err, conn.Close()))
		approver(r).Approve(asked)
		audited(t, r, intent.Succeeded)
		rig.Equal(t, requester(r).CallWith("held", `{}`, mcp.Meta{api.MetaWait: "0s"}).Want(intent.Succeeded).ID, asked.ID)
	})
	r.Scene("a repeat needs a person even at quorum 0", func(_ *testing.T, r *rig.Rig) {
		agent := requester(r)
		agent.Call("auto", `{}`).Want(intent.Succeeded)
		repeat := agent.CallWith("auto", `{}`, mcp.Meta{api.MetaWait: "0s"}).Want(intent.Pending)
		approver(r).Approve(repeat.Handle)
		agent.Await(repeat.ID).Want(intent.Succeeded)
		r.Backend.WantEffects(2)
	})
	r.Scene("an idempotency key decides what is the same call", func(t *testing.T, r *rig.Rig) {
		agent, key := requester(r), func(value any) mcp.Meta { return mcp.Meta{api.MetaIdempotencyKey: value} }
		first := agent.CallWith("auto", `{}`, key("a")).Want(intent.Succeeded)
		rig.Equal(t, agent.CallWith("auto", `{}`, key("a")).Want(intent.Succeeded).ID, first.ID)
		agent.CallWith("auto", `{"n":1}`, key("a")).WantRefusal(intent.CodeKeyReused)
		agent.CallWith("pay", `{}`, key("a")).WantRefusal(intent.CodeKeyReused)
		agent.CallWith("auto", `{}`, key(strings.Repeat("b", 255))).Want(intent.Succeeded)
		for _, bad := range []any{"", 1, strings.Repeat("b", 256)} {
			agent.CallWith("auto", `{}`, key(bad)).WantRefusal(intent.CodeInvalid)
		}
		r.Backend.WantEffects(2)
	})
	r.Scene("numbers keep their value both ways", func(t *testing.T, r *rig.Rig) {
		for i, body := range []string{`{"n":9007199254740993}`, `{"n":0.1234567890123456789012345}`} {
			r.Backend.Handle(rig.Reply(http.StatusOK, body))
			rig.Contains(t, string(r.Person("requester", "Ask").Do(http.MethodPost, "/mcp", wireCall("auto", body)).Body), `"structuredContent":`+body)
			effect := r.Backend.WantEffects(i + 1)[i]
			rig.Equal(t, effect.Body, body)
			rig.Equal(t, string(approver(r).Intent(effect.Intent()).Arguments), body)
		}
	})
	r.Scene("arguments may be left out", func(t *testing.T, r *rig.Rig) {
		call := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"pay"}}`)
		rig.Contains(t, string(r.Person("requester", "Ask").Do(http.MethodPost, "/mcp", call).Body), string(requester(r).Ask("pay", `{}`).ID))
	})
	r.Scene("ambiguous arguments are refused", func(t *testing.T, r *rig.Rig) {
		user := r.Person("requester", "Ask")
		for _, arguments := range []string{
			`{"n":1,"n":2}`, `{"n":1,"\u006e":2}`, `{"N":1}`, `{"approved":true}`, `{"n":"1"}`, `[]`, `{"memo":"\ud800"}`, "{\"memo\":\"\xff\"}",
		} {
			for _, tool := range []string{"auto", "read"} {
				rig.Contains(t, string(user.Do(http.MethodPost, "/mcp", wireCall(tool, arguments)).Body), `{"code":"invalid"}`)
			}
		}
		rig.Equal(t, len(r.Backend.Requests())+len(approver(r).Intents("")), 0)
	})
}
