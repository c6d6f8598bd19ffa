package blackbox_test

import (
	"bytes"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

func TestLimits(t *testing.T) {
	t.Parallel()
	r := rig.New(t, `
limits: {request_bytes: 128KiB, open_intents: 2}
backends:
  once: {http: {base_url: "{{backend}}"}}
tools:
  pay: &pay {backend: once, request: POST /pay, input: {type: object, additionalProperties: true}, roles: [Ask], wait: 0s, approval: {roles: [Approve]}}
  tight: {<<: *pay, limits: {argument_bytes: 20, depth: 2, array_length: 2}}
`)
	ofBytes := func(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` }
	ofDepth := func(n int) string { return `{"a":` + strings.Repeat("[", n-1) + strings.Repeat("]", n-1) + `}` }
	ofLength := func(n int) string { return `{"a":[0` + strings.Repeat(",0", n-1) + `]}` }
	for name, c := range map[string]struct {
		arguments      func(int) string
		usual, lowered int
	}{"bytes": {ofBytes, 64 << 10, 20}, "depth": {ofDepth, 16, 2}, "array length": {ofLength, 1000, 2}} {
		r.Scene(name, func(_ *testing.T, r *rig.Rig) {
			agent := requester(r)
			for tool, limit := range map[string]int{"pay": c.usual, "tight": c.lowered} {
				agent.Call(tool, c.arguments(limit+1)).WantRefusal(intent.CodeTooLarge, strconv.Itoa(limit))
				agent.Ask(tool, c.arguments(limit))
			}
		})
	}
	r.Scene("request bytes, declared or not", func(t *testing.T, r *rig.Rig) {
		user, call := r.Person("requester", "Ask"), wireCall("pay", `{}`)
		full := slices.Concat(bytes.Repeat([]byte(" "), 128<<10-len(call)), call)
		over := slices.Concat([]byte(" "), full)
		for _, framing := range []func(*http.Request){func(*http.Request) {}, func(q *http.Request) { q.ContentLength = -1 }} {
			rig.Contains(t, string(user.Do(http.MethodPost, "/mcp", full, framing).Body), "Not run yet")
			for _, path := range []string{"/mcp", "/v1/intents/" + strings.Repeat("a", intent.IDLength) + "/decisions"} {
				user.Do(http.MethodPost, path, over, framing).WantProblem(http.StatusRequestEntityTooLarge, intent.CodeTooLarge)
			}
		}
		rig.Equal(t, tally(r.Audit())["access_refused too_large"], 4)
	})
	r.Scene("open intents", func(t *testing.T, r *rig.Rig) {
		agent := requester(r)
		first := agent.Ask("pay", `{"n":1}`)
		agent.Ask("pay", `{"n":2}`)
		agent.Call("pay", `{"n":3}`).WantRefusal(intent.CodeTooManyOpen, api.ToolWithdraw)
		rig.Equal(t, agent.Ask("pay", `{"n":1}`).ID, first.ID)
		r.Agent("other", "Ask").Ask("pay", `{"n":3}`)
		agent.Call(api.ToolWithdraw, rig.ByID(first.ID)).Want(intent.Withdrawn)
		agent.Ask("pay", `{"n":3}`)
	})
}

func TestDefaultLimits(t *testing.T) {
	t.Parallel()
	r := rig.New(t, rig.Shop)
	agent := requester(r)
	for n := range 100 {
		agent.Ask("send_payment", `{"amount_cents":`+strconv.Itoa(n)+`}`)
	}
	agent.Call("send_payment", `{"amount_cents":100}`).WantRefusal(intent.CodeTooManyOpen)

	user, call := r.Person("other", "Ask"), wireCall("send_payment", `{"amount_cents":1}`)
	full := slices.Concat(bytes.Repeat([]byte(" "), 4<<20-len(call)), call)
	rig.Contains(t, string(user.Do(http.MethodPost, "/mcp", full).Body), "Not run yet")
	expect := func(q *http.Request) { q.Header.Set("Expect", "100-continue") }
	user.Do(http.MethodPost, "/mcp", append(full, ' '), expect).WantProblem(http.StatusRequestEntityTooLarge, intent.CodeTooLarge)
}
