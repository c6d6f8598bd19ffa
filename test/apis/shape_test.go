package apis_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const shaped = `
backends:
  once: {http: {base_url: "{{backend}}"}}
  again: {http: {base_url: "{{backend}}", idempotent: true, idempotency_header: X-Request-Id, headers: {X-Key: hunter2}}}
tools:
  shaped:
    backend: again
    request: POST /things/{id}
    input:
      type: object
      required: [id]
      properties: {id: {type: string}, tag: {type: string}, n: {type: number}, lines: {type: array, items: {type: object}}, why: {type: string}}
    unsent: [why]
    query: {v: 2, filter: {tag: {$: "args.?tag"}}}
    headers: {X-Tag: {$: "args.?tag"}, X-For: {$: caller.subject}}
    body:
      z: "query($a: ID) { b }"
      ref: {$: intent.id}
      n: {$: "args.?n"}
      list: [12345678901234567890.5, {$: "args.?n"}]
      lines: {$: 'args.?lines.optMap(all, all.map(l, {"of": l, "kind": "line"}))'}
    roles: []
    approval: &auto {roles: [Approve], quorum: 0}
  judged: &judged
    backend: once
    request: POST /pay
    outcome:
      - {when: status >= 500, is: retry}
      - {when: '"x-again" in headers', is: resend}
      - {when: body.state == "busy", is: retry}
      - {when: body.state == "no", is: failed, message: "No: {body.why}"}
      - {when: 'body.state in ["no", "yes"]', is: succeeded}
    result: {fields: [customer.name]}
    limits: {result_bytes: 100}
    roles: []
    approval: *auto
  judged_again: {<<: *judged, backend: again}
  graphql:
    backend: once
    request: POST /graphql
    body: {query: "mutation { pay }"}
    outcome: [{when: "status == 200 || !has(body.errors)", is: succeeded}]
    roles: []
    approval: *auto
  typed: &typed
    backend: once
    request: POST /typed
    result:
      fields: [id]
      schema: {type: object, required: [id], additionalProperties: false, properties: {id: {$ref: "#/$defs/id"}}, $defs: {id: {type: string}}}
    roles: []
    approval: *auto
  typed_ungated: {<<: *typed, approval: none}
`

func TestShapedRequestsAndJudgedAnswers(t *testing.T) {
	t.Parallel()
	r := rig.New(t, shaped)
	file := r.ConfigFile()

	r.Scene("values are data, numbers are exact, and a retry and explain have the same bytes", func(t *testing.T, r *rig.Rig) {
		const arguments = `{"id":"a/b","tag":"x&v=3\",\"y","n":0.12345678901234567890123,"lines":[{"b":123456789012345678901234567890,"a":null}],"why":"private"}`
		r.Backend.Handle(rig.Drop, ok(`{}`))
		id := string(r.Agent("requester").Call("shaped", arguments).Want(intent.Succeeded).ID)
		var verdict api.Verdict
		explained := nodgate(t, "explain", "shaped", arguments, "-c", file, "--tenant", r.Tenant, "--json")
		rig.Must(t, json.Unmarshal([]byte(strings.ReplaceAll(explained, "INTENT_ID", id)), &verdict))
		for _, sent := range r.Backend.WantEffects(2) {
			rig.Equal(t, sent.URI, "/things/a%2Fb?filter%5Btag%5D=x%26v%3D3%22%2C%22y&v=2")
			rig.Equal(t, sent.Body, `{"z":"query($a: ID) { b }","ref":"`+id+`","n":0.12345678901234567890123,"list":[12345678901234567890.5,0.12345678901234567890123],`+
				`"lines":[{"kind":"line","of":{"a":null,"b":123456789012345678901234567890}}]}`)
			headers := map[string]string{}
			for name := range sent.Header {
				headers[name] = strings.ReplaceAll(sent.Header.Get(name), "hunter2", "[secret]")
			}
			rig.Equal(t, []string{headers["X-Request-Id"], headers["Idempotency-Key"], headers["X-Tag"], headers["X-For"]}, []string{id, "", `x&v=3","y`, "requester"})
			delete(headers, "Content-Length")
			delete(headers, "Accept-Encoding")
			rig.Equal(t, *verdict.Request, api.Request{Method: "POST", URL: r.Backend.URL + sent.URI, Headers: headers, Body: sent.Body})
		}
		rig.Contains(t, nodgate(t, "explain", "shaped", arguments, "-c", file), "POST "+r.Backend.URL+"/things/a%2Fb?", "X-Key: [secret]", `"ref":"INTENT_ID"`)
	})
	r.Scene("absent arguments are left out", func(t *testing.T, r *rig.Rig) {
		id := string(r.Agent("requester").Call("shaped", `{"id":"a"}`).Want(intent.Succeeded).ID)
		sent := r.Backend.WantEffects(1)[0]
		rig.Equal(t, sent.URI+" "+sent.Body, `/things/a?v=2 {"z":"query($a: ID) { b }","ref":"`+id+`","list":[12345678901234567890.5]}`)
		rig.Equal(t, sent.Header["X-Tag"], nil)
	})
	r.Scene("a value cannot add a header", func(_ *testing.T, r *rig.Rig) {
		for _, tag := range []string{`a\r\nX-Key: mine`, `a\u0000`, ` a`} {
			r.Agent("requester").Call("shaped", `{"id":"a","tag":"`+tag+`"}`).WantRefusal(intent.CodeInvalid, "header X-Tag")
		}
	})

	r.Scene("the TypeScript clients accept every success", typeScriptClients)

	type answers = []http.HandlerFunc
	yes, busy, no := ok(`{"state":"yes","customer":{"name":"A","card":"4242"}}`), ok(`{"state":"busy"}`), ok(`{"state":"no","why":"too\nlate"}`)
	again := rig.Reply(400, "", "X-Again", "1")
	padded := func(size int) http.HandlerFunc {
		return ok(`{"data":{},"state":"yes","customer":{"name":"A","card":"` + strings.Repeat("4242", size/4) + `"}}`)
	}
	for name, c := range map[string]struct {
		tool    string
		answers answers
		want    intent.Status
		phrase  string
	}{
		"retry, then only the fields":            {"judged", answers{busy, yes}, intent.Succeeded, `{"customer":{"name":"A"}}`},
		"the first match wins":                   {"judged", answers{no}, intent.Failed, "No: too late"},
		"no match":                               {"judged", answers{ok(`{"state":"odd"}`)}, intent.Unknown, "outcome rules"},
		"no match on a 4xx":                      {"judged", answers{rig.Reply(404, `{"state":"odd"}`)}, intent.Unknown, "HTTP 404"},
		"a rule that errors":                     {"judged", answers{ok(`{}`)}, intent.Unknown, "outcome rules"},
		"the limit is on what is kept":           {"judged", answers{padded(1 << 20)}, intent.Succeeded, `{"customer":{"name":"A"}}`},
		"a 503 can be a rejection":               {"judged", answers{rig.Reply(503, ""), yes}, intent.Succeeded, ""},
		"a 504 cannot":                           {"judged", answers{rig.Reply(504, "")}, intent.Unknown, ""},
		"resend takes an idempotent backend":     {"judged", answers{again}, intent.Unknown, ""},
		"resend":                                 {"judged_again", answers{again, yes}, intent.Succeeded, ""},
		"rejections do not undo a doubt":         {"judged_again", answers{again, busy, no}, intent.Unknown, "could not be confirmed"},
		"nor a lost answer":                      {"judged_again", answers{rig.Drop, busy, no}, intent.Unknown, "could not be confirmed"},
		"GraphQL with data":                      {"graphql", answers{ok(`{"data":{"pay":true}}`)}, intent.Succeeded, "pay"},
		"GraphQL without":                        {"graphql", answers{ok(`{"data":null}`)}, intent.Unknown, ""},
		"GraphQL that is not JSON":               {"graphql", answers{ok(`<html>`)}, intent.Unknown, ""},
		"GraphQL that is too large":              {"graphql", answers{padded(5 << 20)}, intent.Unknown, ""},
		"GraphQL that is cut off":                {"graphql", answers{rig.Reply(200, `{"data":{}}`, "Content-Length", "99")}, intent.Unknown, ""},
		"a result that fits its schema":          {"typed", answers{ok(`{"id":"a","card":"4242"}`)}, intent.Succeeded, `{"id":"a"}`},
		"a result that does not":                 {"typed", answers{ok(`{"id":7,"card":"4242"}`)}, intent.Succeeded, `succeeded, without a result that fits the tool's output schema. {"id":7}`},
		"a success without a body":               {"typed", answers{rig.Reply(204, "")}, intent.Succeeded, "succeeded"},
		"text cannot be picked from, so it goes": {"typed", answers{ok("card 4242")}, intent.Succeeded, "not JSON"},
	} {
		r.Scene(name, func(t *testing.T, r *rig.Rig) {
			r.Backend.Handle(c.answers...)
			agent := r.Agent("requester")
			result := agent.Call(c.tool, `{}`).Want(c.want, c.phrase)
			r.Backend.WantEffects(len(c.answers))
			rig.Lacks(t, result.Text, "4242")
			rig.Equal(t, result.Raw.IsError, c.want != intent.Succeeded)
			if c.tool == "typed" {
				wantAdvertisedShape(t, agent, result)
			}
		})
	}
}

// wantAdvertisedShape makes the check that the TypeScript clients make.
func wantAdvertisedShape(t *testing.T, agent *rig.Agent, result rig.Result) {
	listed, err := agent.ListTools(t.Context(), nil)
	rig.Must(t, err)
	i := slices.IndexFunc(listed.Tools, func(tool *mcp.Tool) bool { return tool.Name == "typed" })
	advertised, err := json.Marshal(listed.Tools[i].OutputSchema)
	rig.Must(t, err)
	var schema jsonschema.Schema
	rig.Must(t, schema.UnmarshalJSON(advertised))
	resolved, err := schema.Resolve(nil)
	rig.Must(t, err)
	rig.Must(t, resolved.Validate(result.Raw.StructuredContent))
	if resolved.Validate(map[string]any{}) == nil || resolved.Validate(map[string]any{"id": 7}) == nil {
		t.Errorf("the schema has lost its constraints: %s", advertised)
	}
}
