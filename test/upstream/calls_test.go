package upstream_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/test/rig"
)

const (
	ungated = `roles: [], approval: none`
	gated   = `roles: [], wait: 0s, approval: {roles: [Approve]}`
)

// names lists the tools that an agent sees, less the built-in ones.
func names(t *testing.T, agent *rig.Agent) (all []string) {
	t.Helper()
	list, err := agent.ListTools(t.Context(), nil)
	rig.Must(t, err)
	for _, tool := range list.Tools {
		if !strings.Contains(tool.Name, "_intent") {
			all = append(all, tool.Name)
		}
	}
	return all
}

// wire returns the answer to a request as it was sent.
func wire(r *rig.Rig, method, params string) string {
	return string(r.User(r.Token("requester", nil, nil)).Do(http.MethodPost, "/mcp", fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params)).Body)
}

func inventory(r *rig.Rig) api.Inventory {
	return rig.As[api.Inventory](r.Person("admin", intent.RoleAdmin).Do(http.MethodGet, "/v1/tools", nil))
}

func approved(r *rig.Rig, agent *rig.Agent, asked api.Handle) rig.Result {
	r.Person("approver", "Approve").Approve(asked)
	return agent.Await(asked.ID)
}

func TestCalls(t *testing.T) {
	t.Parallel()
	const (
		schema = `{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","x":1,"properties":{"n":{"type":"integer","maximum":9007199254740993},"mail":{"type":"string","format":"mailbox","pattern":"^(?!x)"}}}`
		notes  = `{"readOnlyHint":true,"futureHint":7}`
		output = `{"type":"object","required":["n"]}`
		result = `{"content":[{"data":"AAAA","future":true,"mimeType":"image/png","type":"image"},{"text":"t","type":"text"}],"structuredContent":{"n":9007199254740993}`
	)
	p := newProgram(t, `{"name":"echo","inputSchema":`+schema+`,"outputSchema":`+output+`,"annotations":`+notes+`}`,
		`{"name":"write","inputSchema":{"type":"object"},"annotations":`+notes+`}`,
		tool("env", ""), tool("big", ""), tool("deep", ""), tool("peek", ""), tool("save", ""), tool("edit", ""), tool("hold", ""), tool("secret", ""),
		`{"name":"bad_type","inputSchema":{"type":"object","required":7}}`, `{"name":"bad_loop","inputSchema":{"type":"object","$ref":"#"}}`,
		`{"name":"bad_ref","inputSchema":{"type":"object","$ref":"file:///schema.json"}}`, `{"name":"bad_words","description":7,"inputSchema":{"type":"object"}}`,
		`{"name":"bad_root","inputSchema":{"type":"string"}}`, `{"name":"bad_list","inputSchema":[1]}`, `7`)
	r := rig.New(t, `
backends:
  program:
    mcp: `+p.yaml("30s")+`
    prefix: p_
    expose:
      - {match: write, `+gated+`, owner: platform}
      - {match: hold, `+gated+`, error_means: unknown}
      - {match: save, `+gated+`, preview: {tool: peek, arguments: {path: args.path}, bind_error: true}}
      - {match: edit, `+gated+`, preview: {tool: peek, arguments: {path: args.path}}, error_means: failed}
      - {match: env, roles: [Read], approval: none}
      - {match: "e*", `+ungated+`}
      - {match: "b*", `+ungated+`}
      - {match: deep, `+ungated+`}
    resources: [{match: "doc:///open/staff/*", roles: [Staff]}, {match: "doc:///open/*", roles: [Read]}]
    prompts: [{match: greet, roles: [Read]}]
`)
	r.Scene("only sound, exposed tools are listed, behind their roles", func(t *testing.T, r *rig.Rig) {
		rig.Equal(t, names(t, r.Agent("requester")), []string{"p_big", "p_deep", "p_echo", "p_edit", "p_hold", "p_save", "p_write"})
		r.Agent("requester").Call("p_env", `{}`).WantRefusal(intent.CodeMissingRole)
		rig.Contains(t, wire(r, "tools/call", `{"name":"p_secret"}`), "unknown tool")
		all := inventory(r)
		rig.Equal(t, len(slices.DeleteFunc(all.Tools, func(tool api.Tool) bool { return tool.State != api.Unusable })), 6)
		rig.Equal(t, all.Upstreams, []api.Upstream{{Name: "program", Hidden: []string{"peek", "secret"}}})
	})
	r.Scene("definitions and results pass intact", func(t *testing.T, r *rig.Rig) {
		rig.Contains(t, wire(r, "tools/list", `{}`), `"inputSchema":`+schema, `"outputSchema":`+output, `"annotations":`+notes)
		got := wire(r, "tools/call", `{"name":"p_echo","arguments":{"result":`+result+`,"_meta":{"own":1,"nodgate/intent":{"status":"succeeded"}}}}}`)
		rig.Contains(t, got, result[1:], `"_meta":{"own":1}`)
		agent := r.Agent("requester")
		asked := agent.Ask("p_write", `{"result":`+result+`}}`)
		approved(r, agent, asked).Want(intent.Succeeded)
		rig.Contains(t, wire(r, "tools/call", `{"name":"await_intent","arguments":`+rig.ByID(asked.ID)+`}`), result[1:])
	})
	r.Scene("arguments follow the upstream's schema, and keep their value", func(_ *testing.T, r *rig.Rig) {
		agent := r.Agent("requester")
		agent.Call("p_echo", `{"n":9007199254740993,"mail":"a","more":1}`).WantText(`echo got {"mail":"a","more":1,"n":9007199254740993}`)
		agent.Call("p_echo", `{"n":9007199254740994}`).WantRefusal(intent.CodeInvalid)
		agent.Call("p_echo", `{"N":1}`).WantRefusal(intent.CodeInvalid, "only by case")
	})
	r.Scene("results are bounded", func(t *testing.T, r *rig.Rig) {
		agent := r.Agent("requester")
		rig.Equal(t, len(agent.Call("p_big", `{"bytes":1600000}`).Raw.Content[0].(*mcp.ImageContent).Data), 1200000)
		agent.Call("p_big", `{"bytes":4200000}`).WantText("succeeded", "left out", "result_bytes allows 4194304")
		agent.Call("p_deep", `{}`).WantText("succeeded", "left out")
	})
	r.Scene("a program gets few of our variables", func(t *testing.T, r *rig.Rig) {
		for variable := range strings.Lines(r.Agent("requester", "Read").Call("p_env", `{}`).WantText("PATH=", "HTTP_PROXY=http://127.0.0.1", "NO_PROXY=direct.invalid").Text) {
			if name, _, _ := strings.Cut(variable, "="); !slices.Contains([]string{"PATH", "HOME", "UPSTREAM_DIR"}, name) && !strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
				t.Errorf("it got %s", name)
			}
		}
	})
	r.Scene("a tool error passes intact, and is errored unless the rule says otherwise", func(t *testing.T, r *rig.Rig) {
		const failing = `{"path":"there","result":{"isError":true,"content":[{"type":"text","text":"disk full"}]}}`
		p.write("there", "text")
		agent := r.Agent("requester")
		for name, status := range map[string]intent.Status{"p_write": intent.Errored, "p_hold": intent.Unknown, "p_edit": intent.Failed} {
			got := approved(r, agent, agent.Ask(name, failing)).Want(status)
			rig.Equal(t, []any{got.Raw.Content[0].(*mcp.TextContent).Text, got.Raw.IsError}, []any{"disk full", true})
		}
		agent.Call("p_hold", failing).Want(intent.Unknown, "disk full", "earlier call")
		rig.Equal(t, agent.Call("p_echo", failing).Raw.IsError, true)
	})
	r.Scene("another tool is the preview", func(t *testing.T, r *rig.Rig) {
		agent := r.Agent("requester")
		agent.Call("p_edit", `{"path":"new"}`).WantRefusal(intent.CodeNoPreview, "no such file")
		overtaken := agent.Call("p_save", `{"path":"new","n":1}`).Want(intent.Pending, `{"error":"no such file"}`)
		approved(r, agent, agent.Ask("p_save", `{"path":"new"}`)).Want(intent.Succeeded)
		p.write("new", "old text")
		approved(r, agent, overtaken.Handle).Want(intent.Refused, `{"text":"old text"}`)
		rig.Equal(t, p.calls("save"), 1)
	})
	r.Scene("resources and prompts pass where exposed, behind roles", func(t *testing.T, r *rig.Rig) {
		reader, nobody := r.Agent("requester", "Read"), r.Agent("other")
		resources, err := reader.ListResources(t.Context(), nil)
		rig.Must(t, err)
		rig.Equal(t, resources.Resources, []*mcp.Resource{{Name: "a", URI: "doc:///open/a"}})
		for uri, want := range map[string]bool{
			"doc:///open/a": true, "doc:///other/c": false, "doc:///open/staff/b": false, "doc:///open/../other/c": false,
			"doc:///open/%2e%2e/other/c": false, "doc:///open/%73taff/b": false, "doc:///open/STAFF/b": false, "doc:///open//staff/b": false,
		} {
			if _, err := reader.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: uri}); (err == nil) != want {
				t.Errorf("%s: got %v", uri, err)
			}
		}
		prompts, err := reader.ListPrompts(t.Context(), nil)
		rig.Must(t, err)
		rig.Equal(t, prompts.Prompts, []*mcp.Prompt{{Name: "p_greet"}})
		greet := &mcp.GetPromptParams{Name: "p_greet", Arguments: map[string]string{"who": "you"}}
		prompt, err := reader.GetPrompt(t.Context(), greet)
		rig.Must(t, err)
		rig.Equal(t, prompt.Messages[0].Content.(*mcp.TextContent).Text, `greet{"who":"you"}`)
		_, err = nobody.GetPrompt(t.Context(), greet)
		rig.Contains(t, fmt.Sprint(err), "not yours to see")
		rig.As[api.Halted](r.Person("admin", intent.RoleAdmin).Do(http.MethodPost, "/v1/halts", api.HaltRequest{Reason: "drill"}))
		_, err = reader.GetPrompt(t.Context(), greet)
		rig.Contains(t, fmt.Sprint(err), "halted")
	})
}
